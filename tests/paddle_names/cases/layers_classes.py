"""The classes of nn that stand for one function, with or without parameters."""

import numpy as np
from case_registry import case


@case(
    "paddle.nn.CELU ELU GELU GLU Hardshrink Hardsigmoid Hardswish Hardtanh LeakyReLU LogSigmoid",
    "LogSoftmax Maxout Mish PReLU ReLU ReLU6 RReLU SELU Sigmoid Silu Softmax Softmax2D Softplus",
    "Softshrink Softsign Swish Tanh Tanhshrink ThresholdedReLU",
)
def activations(paddle, t):
    nn = paddle.nn
    layers = [
        *(nn.CELU(0.7), nn.ELU(0.7), nn.GELU(), nn.GELU(True), nn.GLU(1), nn.Hardshrink(1.5)),
        *(nn.Hardsigmoid(), nn.Hardswish(), nn.Hardtanh(-2, 3), nn.LeakyReLU(), nn.LogSigmoid()),
        *(nn.LogSoftmax(1), nn.Maxout(2), nn.Mish(), nn.PReLU(), nn.PReLU(4), nn.ReLU()),
        *(nn.ReLU6(), nn.RReLU(), nn.SELU(), nn.Sigmoid(), nn.Silu(), nn.Softmax()),
        *(nn.Softmax2D(), nn.Softplus(2, 3), nn.Softshrink(), nn.Softsign(), nn.Swish()),
        *(nn.Tanh(), nn.Tanhshrink(), nn.ThresholdedReLU()),
    ]
    nn.LayerList(layers).eval()
    x = t.floats(2, 4, 1, 2, low=-7, high=7)
    return [layer(x) for layer in layers]


@case("paddle.nn.Embedding Bilinear CosineSimilarity PairwiseDistance")
def products(paddle, t):
    nn, x, y, ids = paddle.nn, t.floats(3, 4), t.floats(3, 4), t.input([[1, 4], [0, 1], [3, 4]])
    return [
        nn.Embedding(5, 3)(ids),
        nn.Embedding(5, 3, padding_idx=-1)(ids),
        nn.Bilinear(4, 2, 3)(x, t.floats(3, 2)),
        nn.CosineSimilarity()(x, y),
        nn.PairwiseDistance(3, keepdim=True)(x, y),
    ]


@case("paddle.nn.Dropout Dropout2D Dropout3D AlphaDropout RReLU", random=True)
def dropouts(paddle, t):
    nn, x = paddle.nn, t.floats(50, 60, low=1, high=2, open=())
    tested = nn.Dropout(0.3, mode="downscale_in_infer")
    tested.eval()
    return [
        nn.Dropout(0.3)(x),
        tested(x),
        nn.Dropout2D(0.3)(x.unsqueeze([2, 3])),
        nn.Dropout3D(0.6)(x.unsqueeze([2, 3, 4])),
        nn.AlphaDropout(0.2)(x),
        nn.RReLU()(-x),
    ]


@case(
    "paddle.nn.Pad1D Pad2D Pad3D ZeroPad2D Flatten Unflatten Unfold Fold PixelShuffle",
    "PixelUnshuffle ChannelShuffle Upsample UpsamplingNearest2D UpsamplingBilinear2D",
)
def shapes(paddle, t):
    nn, x = paddle.nn, t.floats(2, 4, 2, 2)
    layers = [
        *(nn.Pad2D([1, 0, 0, 1], "reflect"), nn.ZeroPad2D(1), nn.Flatten(), nn.Flatten(2, 3)),
        *(nn.Unflatten(1, [2, 2]), nn.Unfold([2, 1], 1, 1, 2), nn.PixelShuffle(2)),
        *(nn.PixelUnshuffle(2), nn.ChannelShuffle(2), nn.Upsample([3, 4], mode="BILINEAR")),
        *(nn.UpsamplingNearest2D(3), nn.UpsamplingBilinear2D(scale_factor=2)),
    ]
    return [
        *(layer(x) for layer in layers),
        nn.Pad1D(2, value=3.0)(t.floats(2, 1, 3)),
        nn.Pad3D(1, "replicate")(t.floats(2, 1, 1, 2, 2)),
        nn.Fold([3, 3], 2)(t.floats(2, 4, 4)),
    ]


@case("paddle.nn.Conv1D Conv2D Conv3D Conv1DTranspose Conv2DTranspose Conv3DTranspose")
def convolutions(paddle, t):
    nn = paddle.nn
    line, image, volume = t.floats(2, 2, 5), t.floats(2, 2, 4, 4), t.floats(2, 2, 3, 3, 3)
    return [
        nn.Conv1D(2, 3, 2, 2, 1, padding_mode="circular")(line),
        nn.Conv1D(5, 2, 1, data_format="NLC")(line),
        nn.Conv2D(2, 4, (3, 2), 1, "SAME", groups=2, bias_attr=False)(image),
        nn.Conv2D(2, 1, 2, 2, 1, 2, padding_mode="reflect")(image),
        nn.Conv3D(2, 2, 2, padding=[0, 1, 0])(volume),
        nn.Conv1DTranspose(2, 2, 3, 2, 1, 1, 2)(line),
        nn.Conv2DTranspose(2, 1, 2, 2, 1, 1)(image),
        nn.Conv2DTranspose(2, 1, 3, 2, 1)(image, output_size=[8, 7]),
        nn.Conv3DTranspose(2, 1, 2)(volume),
    ]


@case(
    "paddle.nn.AvgPool1D AvgPool2D AvgPool3D MaxPool1D MaxPool2D MaxPool3D AdaptiveAvgPool1D",
    "AdaptiveAvgPool2D AdaptiveAvgPool3D AdaptiveMaxPool1D AdaptiveMaxPool2D AdaptiveMaxPool3D",
)
def pools(paddle, t):
    nn = paddle.nn
    line, image, volume = t.floats(2, 2, 5), t.floats(2, 1, 5, 4), t.floats(2, 1, 4, 3, 4)
    for_lines = nn.AvgPool1D(3, 2, 1, False), nn.MaxPool1D(2, ceil_mode=True)
    for_lines += nn.AdaptiveAvgPool1D(3), nn.AdaptiveMaxPool1D(2)
    for_images = nn.AvgPool2D(2, 2, 1), nn.MaxPool2D(3, 2, 1)
    for_images += nn.AdaptiveAvgPool2D((2, 3)), nn.AdaptiveMaxPool2D(2)
    for_volumes = nn.AvgPool3D(2), nn.MaxPool3D(2, 1)
    for_volumes += nn.AdaptiveAvgPool3D(2), nn.AdaptiveMaxPool3D((2, 1, 3))
    groups = (line, for_lines), (image, for_images), (volume, for_volumes)
    return [layer(x) for x, layers in groups for layer in layers]


@case("paddle.nn.MaxUnPool1D MaxUnPool2D MaxUnPool3D")
def unpools(paddle, t):
    nn = paddle.nn
    return [
        nn.MaxUnPool1D(2)(*nn.MaxPool1D(2, return_mask=True)(t.floats(2, 2, 4))),
        nn.MaxUnPool2D(2)(*nn.MaxPool2D(2, return_mask=True)(t.floats(2, 1, 4, 4))),
        nn.MaxUnPool3D(2)(*nn.MaxPool3D(2, return_mask=True)(t.floats(2, 1, 2, 2, 4))),
    ]


@case("paddle.nn.BatchNorm BatchNorm1D BatchNorm2D BatchNorm3D SyncBatchNorm")
def batch_norms(paddle, t):
    nn, image = paddle.nn, t.floats(3, 2, 2, 2)
    tested = nn.BatchNorm2D(2, epsilon=1e-3)
    tested.eval()
    # Paddle has SyncBatchNorm's kernel only for GPUs. In one process, it is a plain batch norm.
    kinds = nn.BatchNorm2D, nn.SyncBatchNorm
    return [
        nn.BatchNorm(2, "relu")(image),
        nn.BatchNorm1D(2)(t.floats(3, 2)),
        nn.BatchNorm1D(2, data_format="NLC")(t.floats(3, 3, 2)),
        nn.BatchNorm2D(2, use_global_stats=True)(image),
        tested(image),
        nn.BatchNorm3D(2)(t.floats(3, 2, 1, 2, 2)),
        kinds[t.on_fleet](2)(image),
    ]


@case("paddle.nn.BatchNorm2D")
def running_statistics(paddle, t):
    norm, x = paddle.nn.BatchNorm2D(2, 0.6, name="n"), t.floats(3, 2, 2, 2)
    outputs = [norm(x), norm(x * 2)]
    executor = t.start()
    for _ in range(2):
        executor.run(feed=t.feed, fetch_list=outputs)
    return {name: t.value(name) for name in t.parameter_names()}


@case(
    "paddle.nn.LayerNorm GroupNorm InstanceNorm1D InstanceNorm2D InstanceNorm3D LocalResponseNorm",
)
def norms(paddle, t):
    nn, image = paddle.nn, t.floats(2, 4, 2, 3)
    return [
        nn.LayerNorm(3)(image),
        nn.LayerNorm([2, 3], bias_attr=False)(image),
        nn.GroupNorm(2, 4)(image),
        nn.GroupNorm(1, 4, weight_attr=False)(image),
        nn.InstanceNorm1D(2)(t.floats(2, 2, 4)),
        nn.InstanceNorm2D(4, weight_attr=False, bias_attr=False)(image),
        nn.InstanceNorm3D(1)(t.floats(2, 1, 2, 2, 2)),
        nn.LocalResponseNorm(3, 0.5)(image),
    ]


@case("paddle.nn.SpectralNorm", gradients=False)
def spectral_norm(paddle, t):
    return paddle.nn.SpectralNorm([3, 2, 2], 1, 2)(t.floats(3, 2, 2, open=()))


def by_singular_value(torch, t):
    weight = t.floats(3, 4, open=())
    return weight / torch.linalg.matrix_norm(weight, 2)


@case(
    "paddle.nn.SpectralNorm",
    deviation="The gradient of `spectral_norm` is not that of its value",
    torch=by_singular_value,
)
def spectral_norm_gradient(paddle, t):
    return paddle.nn.SpectralNorm([3, 4], power_iters=30)(t.floats(3, 4, open=()))


@case(
    "paddle.nn.BCELoss BCEWithLogitsLoss GaussianNLLLoss HingeEmbeddingLoss KLDivLoss L1Loss",
    "MarginRankingLoss MSELoss MultiLabelSoftMarginLoss PoissonNLLLoss SmoothL1Loss SoftMarginLoss",
)
def losses_of_elements(paddle, t):
    nn, x, y = paddle.nn, t.floats(3, 4), t.floats(3, 4)
    shares, wanted = t.floats(3, 4, low=0.1, high=0.9), t.floats(3, 4, low=0.1, grad=False)
    signs = t.input(t.rng.choice([-1.0, 1.0], (3, 4)), grad=False)
    weights = paddle.assign(np.float32([1, 2, 3, 4]))
    return [
        nn.BCELoss(weights, "sum")(shares, wanted),
        nn.BCEWithLogitsLoss(reduction="none")(logit=x, label=wanted),
        nn.GaussianNLLLoss(True)(x, y, shares),
        nn.HingeEmbeddingLoss(0.5)(x, signs),
        nn.KLDivLoss("batchmean")(x, wanted),
        nn.L1Loss("none")(x, y),
        nn.MarginRankingLoss(0.2)(x, y, signs),
        nn.MSELoss()(input=x, label=y),
        nn.MultiLabelSoftMarginLoss(weights)(x, wanted),
        nn.PoissonNLLLoss(False)(shares, wanted),
        nn.SmoothL1Loss(delta=0.5)(x, y),
        nn.SoftMarginLoss("sum")(x, signs),
    ]


@case(
    "paddle.nn.CrossEntropyLoss NLLLoss MultiMarginLoss CosineEmbeddingLoss TripletMarginLoss",
    "TripletMarginWithDistanceLoss HSigmoidLoss",
)
def losses_of_samples(paddle, t):
    nn, x, y, z = paddle.nn, t.floats(3, 4), t.floats(3, 4), t.floats(3, 4)
    labels = t.input([1, 3, 0])
    return [
        nn.CrossEntropyLoss()(x, labels),
        nn.CrossEntropyLoss(ignore_index=3, reduction="none")(x, labels),
        nn.NLLLoss(paddle.assign(np.float32([1, 2, 3, 4])))(x, labels),
        nn.MultiMarginLoss(2, 0.5)(t.floats(3, 4, open=()), t.input([1, 3, 0], open=())),
        nn.CosineEmbeddingLoss(-0.5)(x, y, t.input([1, -1, -1])),
        nn.TripletMarginLoss(0.5, 3, swap=True)(x, y, z),
        nn.TripletMarginWithDistanceLoss(margin=2.0)(x, y, z),
        nn.HSigmoidLoss(4, 5)(x, labels.unsqueeze(1)),
    ]


@case("paddle.nn.CTCLoss RNNTLoss")
def losses_of_sequences(paddle, t):
    labels = t.input(np.int32([[1, 2], [2, 1]]))
    frames, tokens = np.array([4, 3]), np.array([2, 1])
    logits = t.floats(2, 4, 3).transpose([1, 0, 2])
    return [
        paddle.nn.CTCLoss()(logits, labels, t.input(frames), t.input(tokens)),
        paddle.nn.RNNTLoss(fastemit_lambda=0.0, reduction="sum")(
            t.floats(2, 4, 3, 3), labels, t.input(np.int32(frames)), t.input(np.int32(tokens))
        ),
    ]
