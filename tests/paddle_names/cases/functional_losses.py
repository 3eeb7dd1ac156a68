"""The losses of nn.functional."""

import numpy as np
from case_registry import case

REDUCTIONS = ("mean", "sum", "none")


def given(t, *shape, low=0.2, high=1):
    """Weights, or another input that all samples share."""
    return t.floats(*shape, low=low, high=high, open=(), grad=False)


def signs(t, *shape):
    return t.input(t.rng.choice(np.float32([-1, 1]), shape), grad=False)


@case(
    "paddle.nn.functional.l1_loss mse_loss smooth_l1_loss square_error_cost poisson_nll_loss "
    "gaussian_nll_loss kl_div"
)
def errors(paddle, t):
    f = paddle.nn.functional
    x, y = t.floats(3, 4), t.floats(3, 4)
    counts, positive = t.floats(3, 4, low=0.1, high=3, grad=False), t.floats(3, 4, low=0.3)
    shares = f.relu(t.floats(3, 4, low=-0.3))
    return [
        *[f.l1_loss(x, y, each) for each in REDUCTIONS],
        *[f.mse_loss(x, y), f.mse_loss(x, t.floats(3, 1), "none"), f.square_error_cost(x, y)],
        *[f.smooth_l1_loss(x, y), f.smooth_l1_loss(x, y, "none", delta=0.4)],
        *[
            f.poisson_nll_loss(x, counts),
            f.poisson_nll_loss(positive, counts, False, True, 0.1, "none"),
        ],
        f.gaussian_nll_loss(x, y, t.floats(3, 4, low=0.3, grad=False), full=True, epsilon=0.5),
        f.gaussian_nll_loss(x, y, t.floats(3, low=0.3, grad=False), reduction="none"),
        *[f.kl_div(x, shares, each) for each in (*REDUCTIONS, "batchmean")],
    ]


@case(
    "paddle.nn.functional.log_loss binary_cross_entropy binary_cross_entropy_with_logits "
    "sigmoid_focal_loss multi_label_soft_margin_loss soft_margin_loss margin_ranking_loss "
    "hinge_embedding_loss"
)
def two_classes(paddle, t):
    f = paddle.nn.functional
    x, p = t.floats(3, 4, low=-3, high=3), t.floats(3, 4, low=0.1, high=0.9)
    y, weight, sign = t.floats(3, 4, low=0, grad=False), given(t, 4), signs(t, 3, 4)
    return [
        f.log_loss(t.floats(3, 1, low=0.1, high=0.9), t.floats(3, 1, low=0), 0.01),
        *[
            f.binary_cross_entropy(p, t.floats(3, 4, low=0)),
            f.binary_cross_entropy(p, y, weight, "none"),
        ],
        f.binary_cross_entropy_with_logits(x, t.floats(3, 4, low=0)),
        f.binary_cross_entropy_with_logits(x, y, weight, "none"),
        *[f.sigmoid_focal_loss(x, y), f.sigmoid_focal_loss(x, y, given(t, 1), 0.4, 1.5, "none")],
        *[
            f.multi_label_soft_margin_loss(x, y),
            f.multi_label_soft_margin_loss(x, y, weight, "none"),
        ],
        *[f.soft_margin_loss(x, sign), f.soft_margin_loss(x, sign.astype("int64"), "none")],
        *[f.margin_ranking_loss(x, p, sign), f.margin_ranking_loss(x, p, sign, 0.5, "none")],
        *[f.hinge_embedding_loss(x, sign), f.hinge_embedding_loss(x, sign, 0.5, "none")],
    ]


@case("paddle.nn.functional.cross_entropy softmax_with_cross_entropy")
def cross_entropies(paddle, t):
    f = paddle.nn.functional
    x, y, weight = t.floats(5, 4), t.input([0, 3, 2, 2, 1]), given(t, 4)
    soft = f.softmax(t.floats(5, 4))
    image, pixels = t.floats(5, 4, 3, 2), t.ints(5, 3, 2, high=4)
    return [
        *[f.cross_entropy(x, y, reduction=each) for each in REDUCTIONS],
        *[f.cross_entropy(x, y, weight), f.cross_entropy(x, y.astype("int32"), ignore_index=2)],
        f.cross_entropy(x, y.unsqueeze(1), weight, 2, "none"),
        *[f.cross_entropy(x, soft, soft_label=True), f.cross_entropy(soft, y, use_softmax=False)],
        f.cross_entropy(x, f.softmax(t.floats(5, 4, grad=False)), weight, soft_label=True),
        *[
            f.cross_entropy(x, y, label_smoothing=0.2),
            f.cross_entropy(x, y, weight, label_smoothing=0.2),
        ],
        f.cross_entropy(x, soft * 1, soft_label=True, reduction="none", label_smoothing=0.1),
        f.cross_entropy(image, pixels, weight, 1, axis=1),
        f.cross_entropy(image, pixels, reduction="none", axis=1),
        f.softmax_with_cross_entropy(image, pixels, ignore_index=0, axis=1),
        f.softmax_with_cross_entropy(x, soft, soft_label=True),
    ]


@case("paddle.nn.functional.softmax_with_cross_entropy", gradients=False)
def returned_softmax(paddle, t):
    layer = paddle.nn.functional.softmax_with_cross_entropy
    return list(layer(t.floats(3, 4), t.ints(3, 1, high=4), return_softmax=True))


@case("paddle.nn.functional.nll_loss dice_loss multi_margin_loss hsigmoid_loss")
def many_classes(paddle, t):
    f = paddle.nn.functional
    x, y, weight = t.floats(5, 4), t.input([0, 3, 2, 2, 1]), given(t, 4)
    nodes, bias = (paddle.create_parameter([5, width], "float32") for width in (4, 1))
    paths = t.input([[0, 1, -1], [0, 2, 4], [0, 2, 3], [0, -1, -1], [0, 1, 3]])
    return [
        *[f.nll_loss(x, y), f.nll_loss(x, y, weight, 2), f.nll_loss(x, y, weight, 3, "none")],
        f.nll_loss(t.floats(5, 4, 3, 2), t.ints(5, 3, 2, high=4), weight, reduction="sum"),
        f.dice_loss(t.floats(5, 3, 4, low=0), t.ints(5, 3, 1, high=4), 0.1),
        *[f.multi_margin_loss(x, y), f.multi_margin_loss(x, y, 2, 0.5, reduction="none")],
        f.hsigmoid_loss(x, t.input([[0], [5], [2], [1], [3]]), 6, nodes, bias),
        f.hsigmoid_loss(x, y, 5, nodes, None, paths, t.ints(5, 3, high=2)),
    ]


@case(
    "paddle.nn.functional.cosine_embedding_loss triplet_margin_loss npair_loss "
    "triplet_margin_with_distance_loss"
)
def pairs(paddle, t):
    f = paddle.nn.functional
    x, y, z = (t.floats(6, 4, open=()) for _ in range(3))
    sign = t.input([1, -1, -1, 1, -1, -1], open=())
    return [
        *[f.cosine_embedding_loss(x, y, sign), f.cosine_embedding_loss(x, y, sign, -0.3, "none")],
        *[
            f.triplet_margin_loss(x, y, z),
            f.triplet_margin_loss(x, y, z, 0.5, 1, 0.1, True, "none"),
        ],
        f.triplet_margin_with_distance_loss(x, y, z, swap=True),
        f.triplet_margin_with_distance_loss(x, y, z, f.cosine_similarity, 0.3, reduction="none"),
        f.npair_loss(x, y, t.input([0, 1, 0, 2, 1, 0], open=()), 0.1),
    ]


def aligned(t, dtype):
    labels = t.input(np.array([[1, 2, 2], [3, 1, 0]], dtype), open=())
    return labels, *(t.input(np.array(each, dtype), open=()) for each in ([5, 4], [3, 2]))


@case("paddle.nn.functional.ctc_loss")
def ctc(paddle, t):
    x, (labels, *lengths) = t.floats(5, 2, 4, open=()), aligned(t, "int32")
    arguments = x, labels, *(each.astype("int64") for each in lengths)
    layer = paddle.nn.functional.ctc_loss
    return [layer(*arguments, reduction="none"), layer(*arguments, 0, "sum", norm_by_times=True)]


@case("paddle.nn.functional.rnnt_loss")
def transducer(paddle, t):
    x = paddle.nn.functional.log_softmax(t.floats(2, 5, 4, 4, open=()))
    arguments = x, *aligned(t, "int32")
    layer = paddle.nn.functional.rnnt_loss
    return [layer(*arguments, 0, 0.0, "none"), layer(*arguments, fastemit_lambda=0.3)]


def weighted(f, t):
    x, y = t.floats(5, 4, low=-3, high=3), t.floats(5, 4, low=0, grad=False)
    return [
        f.binary_cross_entropy_with_logits(x, y, reduction="none", pos_weight=given(t, 4, high=3)),
        f.multi_margin_loss(x, t.ints(5, high=4), 2, weight=given(t, 4), reduction="none"),
    ]


@case(
    "paddle.nn.functional.binary_cross_entropy_with_logits multi_margin_loss",
    deviation="`pos_weight` and the `weight` of `multi_margin_loss` do not follow their formulas",
    torch=lambda torch, t: weighted(torch.nn.functional, t),
)
def weights_as_documented(paddle, t):
    return weighted(paddle.nn.functional, t)


def arcface(torch, t):
    cosines, label = t.floats(5, 4, low=-0.9, high=0.9), t.ints(5, high=4)
    moved = torch.cos(1.2 * torch.acos(cosines) + 0.4) - 0.1
    logits = 3 * torch.where(torch.nn.functional.one_hot(label, 4) == 1, moved, cosines)
    return [torch.nn.functional.cross_entropy(logits, label), logits.softmax(1)]


@case(
    "paddle.nn.functional.margin_cross_entropy",
    deviation="`scaled_dot_product_attention` and `margin_cross_entropy` run only on a GPU",
    torch=arcface,
)
def angular_margin(paddle, t):
    cosines, label = t.floats(5, 4, low=-0.9, high=0.9), t.ints(5, high=4)
    layer = paddle.nn.functional.margin_cross_entropy
    return list(layer(cosines, label, 1.2, 0.4, 0.1, 3, return_softmax=True))
