"""Losses. A mean or a sum covers the samples of all trainers."""

from collections.abc import Callable
from functools import partial
from typing import Any

from fleet._core import Variable, layers, losses, tensors
from fleet.nn.functional._forms import Name, choice, rank, reduced
from fleet.nn.functional.common import pairwise_distance
from fleet.tensor._arguments import refuse

_Weight = Variable | None


def _target(function: str, label: Variable) -> Variable:
    """Paddle's cross-entropies and its divergence give their label no gradient."""
    rank(function, label)
    return tensors.detach(label) if "float" in label.dtype else label


def square_error_cost(input: Variable, label: Variable) -> Variable:
    return losses.mse_loss(input, label)


def mse_loss(
    input: Variable, label: Variable, reduction: str = "mean", name: Name = None
) -> Variable:
    return reduced("mse_loss", losses.mse_loss(input, label), reduction, name)


def l1_loss(
    input: Variable, label: Variable, reduction: str = "mean", name: Name = None
) -> Variable:
    return reduced("l1_loss", losses.l1_loss(input, label), reduction, name)


def smooth_l1_loss(
    input: Variable, label: Variable, reduction: str = "mean", delta: float = 1.0, name: Name = None
) -> Variable:
    """This is PyTorch's `huber_loss`."""
    return reduced("smooth_l1_loss", losses.smooth_l1_loss(input, label, delta), reduction, name)


def poisson_nll_loss(
    input: Variable,
    label: Variable,
    log_input: bool = True,
    full: bool = False,
    epsilon: float = 1e-8,
    reduction: str = "mean",
    name: Name = None,
) -> Variable:
    each = losses.poisson_nll_loss(input, label, log_input, full, epsilon)
    return reduced("poisson_nll_loss", each, reduction, name)


def gaussian_nll_loss(
    input: Variable,
    label: Variable,
    variance: Variable,
    full: bool = False,
    epsilon: float = 1e-6,
    reduction: str = "mean",
    name: Name = None,
) -> Variable:
    each = losses.gaussian_nll_loss(input, label, variance, full, epsilon)
    return reduced("gaussian_nll_loss", each, reduction, name)


def log_loss(
    input: Variable, label: Variable, epsilon: float = 1e-4, name: Name = None
) -> Variable:
    return losses.log_loss(input, _target("log_loss", label), epsilon, name)


def binary_cross_entropy(
    input: Variable,
    label: Variable,
    weight: _Weight = None,
    reduction: str = "mean",
    name: Name = None,
) -> Variable:
    function = "binary_cross_entropy"
    each = losses.binary_cross_entropy(input, _target(function, label))
    return reduced(function, each if weight is None else each * weight, reduction, name)


def binary_cross_entropy_with_logits(
    logit: Variable,
    label: Variable,
    weight: _Weight = None,
    reduction: str = "mean",
    pos_weight: _Weight = None,
    name: Name = None,
) -> Variable:
    function = "binary_cross_entropy_with_logits"
    target = _target(function, label)
    each = losses.binary_cross_entropy_with_logits(logit, target, weight, pos_weight)
    return reduced(function, each, reduction, name)


def sigmoid_focal_loss(
    logit: Variable,
    label: Variable,
    normalizer: _Weight = None,
    alpha: float = 0.25,
    gamma: float = 2.0,
    reduction: str = "sum",
    name: Name = None,
) -> Variable:
    function = "sigmoid_focal_loss"
    each = losses.sigmoid_focal_loss(logit, _target(function, label), alpha, gamma)
    return reduced(function, each if normalizer is None else each / normalizer, reduction, name)


def multi_label_soft_margin_loss(
    input: Variable,
    label: Variable,
    weight: _Weight = None,
    reduction: str = "mean",
    name: Name = None,
) -> Variable:
    each = losses.binary_cross_entropy_with_logits(input, label, weight, None)
    return reduced("multi_label_soft_margin_loss", layers.reduce_mean(each, -1), reduction, name)


def soft_margin_loss(
    input: Variable, label: Variable, reduction: str = "mean", name: Name = None
) -> Variable:
    return reduced("soft_margin_loss", losses.soft_margin_loss(input, label), reduction, name)


def margin_ranking_loss(
    input: Variable,
    other: Variable,
    label: Variable,
    margin: float = 0.0,
    reduction: str = "mean",
    name: Name = None,
) -> Variable:
    each = losses.margin_ranking_loss(input, other, label, margin)
    return reduced("margin_ranking_loss", each, reduction, name)


def hinge_embedding_loss(
    input: Variable,
    label: Variable,
    margin: float = 1.0,
    reduction: str = "mean",
    name: Name = None,
) -> Variable:
    each = losses.hinge_embedding_loss(input, label, margin)
    return reduced("hinge_embedding_loss", each, reduction, name)


def cosine_embedding_loss(
    input1: Variable,
    input2: Variable,
    label: Variable,
    margin: float = 0,
    reduction: str = "mean",
    name: Name = None,
) -> Variable:
    each = losses.cosine_embedding_loss(input1, input2, label, margin)
    return reduced("cosine_embedding_loss", each, reduction, name)


def _class_loss(function: str, reduction: str, name: Name, *arguments: Any) -> Variable:
    layer: Callable[..., Variable] = losses.cross_entropy
    if reduction == "mean":
        return layer(*arguments, True, name)
    return reduced(function, layer(*arguments, False), reduction, name)


def _classes(function: str, label: Variable, is_soft: bool) -> Variable:
    target = _target(function, label)
    if is_soft != ("float" in label.dtype):
        wanted = "floats with soft_label" if is_soft else "integers unless soft_label is true"
        refuse(function, f"the label must hold {wanted}, but is {label.dtype}", TypeError)
    return target


def cross_entropy(
    input: Variable,
    label: Variable,
    weight: _Weight = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_label: bool = False,
    axis: int = -1,
    use_softmax: bool = True,
    label_smoothing: float = 0.0,
    name: Name = None,
) -> Variable:
    """The mean is over the labels that are not `ignore_index`, and is 0 if there is none."""
    function = "cross_entropy"
    target = _target(function, label) if label_smoothing else _classes(function, label, soft_label)
    scores = "logits" if use_softmax else "probabilities"
    settings = scores, axis, weight, ignore_index, label_smoothing
    return _class_loss(function, reduction, name, input, target, *settings)


def nll_loss(
    input: Variable,
    label: Variable,
    weight: _Weight = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    name: Name = None,
) -> Variable:
    settings = "logarithms", 1, weight, ignore_index, 0
    return _class_loss("nll_loss", reduction, name, input, label, *settings)


def softmax_with_cross_entropy(
    logits: Variable,
    label: Variable,
    soft_label: bool = False,
    ignore_index: int = -100,
    numeric_stable_mode: bool = True,
    return_softmax: bool = False,
    axis: int = -1,
) -> Any:
    """It is always computed in the stable way, as Paddle's is on the CPU."""
    function = "softmax_with_cross_entropy"
    target = _classes(function, label, soft_label)
    if rank(function, label) < rank(function, logits):
        target = layers.unsqueeze(target, axis)
    loss = losses.cross_entropy(logits, target, "logits", axis, None, ignore_index, 0, False)
    return (loss, layers.softmax(logits, axis=axis)) if return_softmax else loss


def margin_cross_entropy(
    logits: Variable,
    label: Variable,
    margin1: float = 1.0,
    margin2: float = 0.5,
    margin3: float = 0.0,
    scale: float = 64.0,
    group: bool | None = None,
    return_softmax: bool = False,
    reduction: str | None = "mean",
) -> Any:
    """`logits` has the cosines of all classes."""
    if group not in (None, False):
        refuse("margin_cross_entropy", "Fleet does not divide the classes among a group")
    scores = losses.margin_cross_entropy(logits, label, margin1, margin2, margin3, scale)
    each = softmax_with_cross_entropy(scores, label)
    loss = reduced("margin_cross_entropy", each, reduction or "none")
    return (loss, layers.softmax(scores)) if return_softmax else loss


def kl_div(
    input: Variable, label: Variable, reduction: str = "mean", name: Name = None
) -> Variable:
    choice("kl_div", "the reduction", reduction, "mean", "batchmean", "sum", "none")
    each = losses.kl_div(input, _target("kl_div", label))
    if reduction != "batchmean":
        return reduced("kl_div", each, reduction, name)
    others = list(range(1, len(each.shape)))
    return layers.mean(layers.reduce_sum(each, others) if others else each, name)


def dice_loss(
    input: Variable, label: Variable, epsilon: float = 1e-5, name: Name = None
) -> Variable:
    return layers.mean(losses.dice_loss(input, label, epsilon), name)


def multi_margin_loss(
    input: Variable,
    label: Variable,
    p: int = 1,
    margin: float = 1.0,
    weight: _Weight = None,
    reduction: str = "mean",
    name: Name = None,
) -> Variable:
    each = losses.multi_margin_loss(input, label, p, margin, weight)
    return reduced("multi_margin_loss", each, reduction, name)


def hsigmoid_loss(
    input: Variable,
    label: Variable,
    num_classes: int,
    weight: Variable,
    bias: _Weight = None,
    path_table: _Weight = None,
    path_code: _Weight = None,
    is_sparse: bool = False,
    name: Name = None,
) -> Variable:
    if path_table is None and path_code is None:
        path_table, path_code = losses.tree_paths(label, num_classes)
    if path_table is None or path_code is None:
        refuse("hsigmoid_loss", "a tree of your own needs both path_table and path_code")
    return losses.hsigmoid_loss(input, path_table, path_code, weight, bias, is_sparse, name)


def triplet_margin_with_distance_loss(
    input: Variable,
    positive: Variable,
    negative: Variable,
    distance_function: Callable[[Variable, Variable], Variable] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
    name: Name = None,
) -> Variable:
    distance = pairwise_distance if distance_function is None else distance_function
    near, far = distance(input, positive), distance(input, negative)
    other_far = distance(positive, negative) if swap else None
    each = losses.triplet_margin_loss(near, far, other_far, margin)
    return reduced("triplet_margin_loss", each, reduction, name)


def triplet_margin_loss(
    input: Variable,
    positive: Variable,
    negative: Variable,
    margin: float = 1.0,
    p: float = 2,
    epsilon: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
    name: Name = None,
) -> Variable:
    distance = partial(pairwise_distance, p=p, epsilon=epsilon)
    return triplet_margin_with_distance_loss(
        input, positive, negative, distance, margin, swap, reduction, name
    )


def npair_loss(
    anchor: Variable, positive: Variable, labels: Variable, l2_reg: float = 0.002
) -> Variable:
    return losses.npair_loss(anchor, positive, labels, l2_reg)


def ctc_loss(
    log_probs: Variable,
    labels: Variable,
    input_lengths: Variable,
    label_lengths: Variable,
    blank: int = 0,
    reduction: str = "mean",
    norm_by_times: bool = False,
) -> Variable:
    """`log_probs` holds logits [frames, batch, classes]. The mean is of each loss per label."""
    rank("ctc_loss", log_probs, sides=1)
    logits = layers.transpose(log_probs, [1, 0, 2])
    each = losses.ctc_loss(logits, labels, input_lengths, label_lengths, blank, norm_by_times)
    if reduction == "mean":
        each = each / layers.elementwise_max(layers.cast(label_lengths, "float32"), 1)
    return reduced("ctc_loss", each, reduction)


def rnnt_loss(
    input: Variable,
    label: Variable,
    input_lengths: Variable,
    label_lengths: Variable,
    blank: int = 0,
    fastemit_lambda: float = 0.001,
    reduction: str = "mean",
    name: Name = None,
) -> Variable:
    """`input` holds the logarithms of probabilities."""
    each = losses.rnnt_loss(input, label, input_lengths, label_lengths, blank, fastemit_lambda)
    return reduced("rnnt_loss", each, reduction, name)
