"""Paddle 2's layers without parameters."""

from typing import Literal

from fleet._core import CompileError, Variable, layers
from fleet._core.layers import (
    elu,
    log_loss,
    softmax_with_cross_entropy,
    softplus,
    square_error_cost,
    swish,
)
from fleet._core.layers import hard_swish as hardswish
from fleet._core.layers import swish as silu
from fleet._core.layers.elementwise import *
from fleet._keywords import settled

_Pair = int | tuple[int, int]
_Reduction = Literal["mean", "sum", "none"]


def _reduced(losses: Variable, reduction: _Reduction) -> Variable:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"the reduction is 'mean', 'sum' or 'none', not {reduction!r}")
    if reduction == "none":
        return losses
    return layers.mean(losses) if reduction == "mean" else layers.reduce_sum(losses)


def softmax(x: Variable, axis: int = -1, *, name: str | None = None) -> Variable:
    return layers.softmax(x, axis=axis, name=name)


def log_softmax(x: Variable, axis: int = -1) -> Variable:
    return layers.log_softmax(x, axis=axis)


def leaky_relu(x: Variable, negative_slope: float = 0.01) -> Variable:
    return layers.leaky_relu(x, negative_slope)


def relu6(x: Variable) -> Variable:
    return layers.clip(x, 0, 6)


def hardsigmoid(x: Variable, slope: float = 1 / 6, offset: float = 0.5) -> Variable:
    return layers.hard_sigmoid(x, slope, offset)


def one_hot(x: Variable, num_classes: int) -> Variable:
    return layers.one_hot(x, num_classes)


def dropout(
    x: Variable, p: float = 0.5, *, training: bool = True, mode: str = "upscale_in_train"
) -> Variable:
    return layers.dropout(x, p, not training, dropout_implementation=mode)


@settled
def max_pool2d(
    x: Variable,
    kernel_size: _Pair,
    stride: _Pair | None = None,
    padding: _Pair = 0,
    *,
    ceil_mode: bool = False,
) -> Variable:
    return layers.pool2d(x, kernel_size, "max", stride or kernel_size, padding, ceil_mode=ceil_mode)


@settled
def avg_pool2d(
    x: Variable,
    kernel_size: _Pair,
    stride: _Pair | None = None,
    padding: _Pair = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
) -> Variable:
    return layers.pool2d(
        x,
        kernel_size,
        "avg",
        stride or kernel_size,
        padding,
        ceil_mode=ceil_mode,
        exclusive=exclusive,
    )


def adaptive_avg_pool2d(x: Variable, output_size: _Pair) -> Variable:
    return layers.adaptive_pool2d(x, output_size, "avg")


def adaptive_max_pool2d(x: Variable, output_size: _Pair) -> Variable:
    return layers.adaptive_pool2d(x, output_size, "max")


def normalize(x: Variable, *, axis: int = 1, epsilon: float = 1e-12) -> Variable:
    return x / layers.elementwise_max(layers.sqrt(layers.reduce_sum(x * x, axis, True)), epsilon)


@settled
def cross_entropy(
    input: Variable,
    label: Variable,
    *,
    ignore_index: int = -100,
    reduction: _Reduction = "mean",
    soft_label: bool = False,
    use_softmax: bool = True,
) -> Variable:
    """The mean is over the labels that are not `ignore_index`, and is 0 if there is none."""
    column = layers.unsqueeze(label, -1) if len(label.shape) < len(input.shape) else label
    layer = layers.softmax_with_cross_entropy if use_softmax else layers.cross_entropy
    losses = layer(input, column, soft_label, ignore_index)
    if reduction == "mean" and not soft_label:
        count = layers.reduce_sum((label != ignore_index).astype("float32"))
        return layers.reduce_sum(losses) / layers.elementwise_max(count, 1)
    return _reduced(losses if column is label else layers.squeeze(losses, -1), reduction)


def mse_loss(input: Variable, label: Variable, reduction: _Reduction = "mean") -> Variable:
    return _reduced(square_error_cost(input, label), reduction)


def binary_cross_entropy_with_logits(
    logit: Variable, label: Variable, *, reduction: _Reduction = "mean"
) -> Variable:
    return _reduced(layers.sigmoid_cross_entropy_with_logits(logit, label), reduction)


def binary_cross_entropy(
    input: Variable, label: Variable, *, reduction: _Reduction = "mean"
) -> Variable:
    return _reduced(layers.binary_cross_entropy(input, label), reduction)


def l1_loss(input: Variable, label: Variable, reduction: _Reduction = "mean") -> Variable:
    """One of the two may be broadcast to the other's shape, but not both."""
    errors = input - label
    if errors.shape not in (input.shape, label.shape):
        raise CompileError(
            f"l1_loss: predictions of shape {list(input.shape)} need labels of that shape, "
            f"not {list(label.shape)}"
        )
    return _reduced(layers.abs(errors), reduction)
