"""Losses and metrics."""

from fleet import static as _static
from fleet import tensor as _tensor
from fleet._core import Variable
from fleet._core import layers as _layers
from fleet.fluid.layers import _results
from fleet.nn import functional as _functional
from fleet.nn.functional import dice_loss, npair_loss, softmax_with_cross_entropy
from fleet.static.nn import nce
from fleet.tensor._arguments import Name as _Name


def accuracy(
    input: Variable,
    label: Variable,
    k: int = 1,
    correct: Variable | None = None,
    total: Variable | None = None,
) -> Variable:
    return _results.as_vector(_static.accuracy(input, label, k, correct, total))


def auc(
    input: Variable,
    label: Variable,
    curve: str = "ROC",
    num_thresholds: int = 2**12 - 1,
    topk: int = 1,
    slide_steps: int = 1,
) -> tuple[Variable, Variable, list[Variable]]:
    whole, recent, counts = _static.auc(input, label, curve, num_thresholds, topk, slide_steps)
    return _results.as_vector(whole), _results.as_vector(recent), counts


def sigmoid_cross_entropy_with_logits(
    x: Variable,
    label: Variable,
    ignore_index: int = -100,
    name: _Name = None,
    normalize: bool = False,
) -> Variable:
    """With `normalize`, the losses are divided by the number of labels that are not ignored."""
    each = _layers.sigmoid_cross_entropy_with_logits(x, label, ignore_index, name)
    if not normalize:
        return each
    return each / _tensor.clip(_tensor.sum((label != ignore_index).astype("float32")), 1)


def mse_loss(input: Variable, label: Variable) -> Variable:
    return _results.as_vector(_functional.mse_loss(input, label))


def huber_loss(input: Variable, label: Variable, delta: float) -> Variable:
    return _functional.smooth_l1_loss(input, label, "none", delta)


def kldiv_loss(
    x: Variable, target: Variable, reduction: str = "mean", name: _Name = None
) -> Variable:
    return _results.as_vector(_functional.kl_div(x, target, reduction, name))


def margin_rank_loss(
    label: Variable, left: Variable, right: Variable, margin: float = 0.1, name: _Name = None
) -> Variable:
    return _functional.margin_ranking_loss(left, right, label, margin, "none", name)


def rank_loss(label: Variable, left: Variable, right: Variable, name: _Name = None) -> Variable:
    return _layers.sigmoid_cross_entropy_with_logits(left - right, label, name=name)
