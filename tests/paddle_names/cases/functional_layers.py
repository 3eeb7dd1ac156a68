"""The activations, products, norms and dropouts of nn.functional."""

import numpy as np
from case_registry import case

PLAIN = (
    "celu elu gelu hardshrink hardsigmoid hardswish hardtanh leaky_relu log_sigmoid mish relu "
    "relu6 selu sigmoid silu softplus softshrink softsign swish tanh tanhshrink thresholded_relu "
    "softmax log_softmax glu elu_ hardtanh_ leaky_relu_ relu_ softmax_ tanh_ thresholded_relu_"
)


@case(f"paddle.nn.functional.{PLAIN}")
def activations(paddle, t):
    x = t.floats(4, 6, low=-7, high=7)
    return [getattr(paddle.nn.functional, name)(x * 0.9) for name in PLAIN.split()]


@case("paddle.nn.functional.prelu rrelu maxout")
def activations_with_settings(paddle, t):
    f = paddle.nn.functional
    x = t.floats(2, 4, 2, 6, low=-3, high=3)
    return [
        *[f.celu(x, 0.4), f.elu(x, 0.3), f.gelu(x, True), f.selu(x, 1.5, 0.7)],
        *[f.hardshrink(x, 1.2), f.softshrink(x, 1.2), f.thresholded_relu(x, 0.3)],
        *[f.hardsigmoid(x, 0.3, 0.4), f.hardtanh(x, -0.5, 2), f.softplus(x, 2, 3)],
        *[f.softmax(x, 1), f.log_softmax(x, -3, "float32"), f.glu(x, 1), f.leaky_relu(x, 0.3)],
        *[f.maxout(x, 2), f.maxout(x, 3, axis=-1), f.rrelu(x, 0.1, 0.4, training=False)],
        *[f.prelu(x, t.floats(size, open=())) for size in (1, 4)],
        f.prelu(x, t.floats(6, open=()), data_format="NHWC"),
    ]


@case(
    "paddle.nn.functional.linear bilinear embedding one_hot label_smooth cosine_similarity "
    "pairwise_distance normalize sequence_mask"
)
def products_and_distances(paddle, t):
    f = paddle.nn.functional
    x, y, words = t.floats(3, 4), t.floats(3, 4), t.floats(3, 2, 4)
    weight, table = t.floats(4, 5, open=()), paddle.create_parameter([6, 3], "float32")
    ids = t.ints(3, 4, high=6)
    soft = t.floats(3, 4, low=0, grad=False)
    return [
        *[f.linear(x, weight), f.linear(words, weight, t.floats(5, open=()))],
        f.bilinear(x, t.floats(3, 2), t.floats(5, 4, 2, open=()), t.floats(1, 5, open=())),
        *[f.embedding(ids, table), f.embedding(t.ints(3, 1, high=6, dtype="int32"), table, -2)],
        *[f.one_hot(ids, 7), f.one_hot(t.ints(3, high=4, dtype="int32"), 4)],
        *[f.label_smooth(soft), f.label_smooth(soft, t.floats(1, 4, open=(), grad=False), 0.3)],
        *[f.cosine_similarity(x, y), f.cosine_similarity(words, t.floats(3, 1, 4), axis=-1)],
        *[f.pairwise_distance(x, y), f.pairwise_distance(x, y, 3, 0.1, keepdim=True)],
        *[f.normalize(x), f.normalize(words, p=1, axis=-1), f.normalize(x, epsilon=5.0)],
        *[f.sequence_mask(ids, 5), f.sequence_mask(t.ints(3, high=5), paddle.shape(x)[1], "bool")],
    ]


@case("paddle.nn.functional.gather_tree")
def beams(paddle, t):
    return paddle.nn.functional.gather_tree(
        t.ints(4, 2, 3, open=()), t.ints(4, 2, 3, high=3, open=())
    )


@case("paddle.nn.functional.batch_norm layer_norm instance_norm local_response_norm")
def norms(paddle, t):
    f = paddle.nn.functional
    x = t.floats(3, 4, 2, 4, low=-2, high=2)
    scale, bias = t.floats(4, open=()), t.floats(4, open=())

    def running():
        ones = paddle.nn.initializer.Constant(1)
        attrs = [paddle.ParamAttr(initializer=ones, trainable=False) for _ in range(2)]
        return [paddle.create_parameter([4], "float32", attr=attr) for attr in attrs]

    return [
        f.batch_norm(x, *running(), scale, bias, training=True),
        f.batch_norm(x, *running(), scale, bias, True, epsilon=1e-3, data_format="NHWC"),
        f.batch_norm(t.floats(3, 4, 2), *running(), scale, bias, True, use_global_stats=True),
        *[f.layer_norm(x, 4, scale, bias), f.layer_norm(x, [2, 4], epsilon=1e-3)],
        f.layer_norm(x, (2, 4), t.floats(8, open=())),
        f.instance_norm(t.floats(3, 4, 3, 2, open=(0, 2, 3)), weight=scale, bias=bias),
        f.instance_norm(t.floats(3, 4, 5), eps=1e-3),
        f.local_response_norm(t.floats(2, 5, 2, 3, open=()), 3, alpha=0.5),
        f.local_response_norm(t.floats(2, 3, 5, open=()), 4, 0.7, 0.5, 2, data_format="NLC"),
    ]


@case("paddle.nn.functional.dropout dropout2d dropout3d alpha_dropout")
def dropouts_in_tests(paddle, t):
    f = paddle.nn.functional
    x = t.floats(2, 3, 2, 2)
    return [
        f.dropout(x, 0.3, training=False, mode="downscale_in_infer"),
        f.dropout(x, 0.3, axis=1, training=False, mode="downscale_in_infer"),
        *[f.dropout(x, 0), f.dropout(x, 1), f.dropout2d(x, training=False)],
        *[f.dropout3d(t.floats(2, 3, 1, 2, 2), training=False), f.alpha_dropout(x, training=False)],
    ]


@case(
    "paddle.nn.functional.dropout dropout2d dropout3d alpha_dropout rrelu gumbel_softmax",
    random=True,
)
def random_layers(paddle, t):
    f = paddle.nn.functional
    x = t.input(np.ones((60, 50, 3, 2), "float32"), open=())
    logits = t.input(np.tile(np.float32([0, 1, 2]), (3000, 1)))
    hard = f.gumbel_softmax(logits, hard=True)
    return [
        paddle.mean(f.dropout(x, 0.3, axis=[1, 0], mode="downscale_in_infer"), [2, 3]),
        paddle.mean(f.dropout2d(x, 0.75), [2, 3]),
        paddle.mean(f.dropout3d(paddle.reshape(x, [60, 3, 2, 1, 50]), data_format="NDHWC"), [1, 2]),
        *[
            f.alpha_dropout(t.floats(60, 50, open=()), 0.3),
            f.rrelu(t.floats(60, 50, open=()), 0.2, 0.7),
        ],
        *[f.gumbel_softmax(logits, 0.7)[:, 1], paddle.argmax(hard, 1), paddle.round(hard)[:, 2]],
    ]


def attended(t, attend, transpose):
    def heads(length):
        return transpose(t.floats(2, length, 2, 4))

    queries, keys, values = heads(3), heads(3), heads(3)
    return [
        transpose(attend(queries, keys, values, is_causal=True)),
        transpose(attend(queries, heads(5), heads(5), t.floats(2, 1, 3, 5))),
    ]


@case(
    "paddle.nn.functional.scaled_dot_product_attention",
    deviation="`scaled_dot_product_attention` and `margin_cross_entropy` run only on a GPU",
    torch=lambda torch, t: attended(
        t, torch.nn.functional.scaled_dot_product_attention, lambda x: x.transpose(1, 2)
    ),
)
def attention(paddle, t):
    return attended(t, paddle.nn.functional.scaled_dot_product_attention, lambda x: x)
