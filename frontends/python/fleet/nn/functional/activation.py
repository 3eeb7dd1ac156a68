"""Activations."""

from numpy.typing import DTypeLike

from fleet._core import Variable, activations, layers
from fleet.nn.functional._forms import Layout, Name, rank


def celu(x: Variable, alpha: float = 1.0, name: Name = None) -> Variable:
    return activations.celu(x, alpha, name)


def elu(x: Variable, alpha: float = 1.0, name: Name = None) -> Variable:
    return activations.elu(x, alpha, name)


def gelu(x: Variable, approximate: bool = False, name: Name = None) -> Variable:
    return activations.gelu(x, approximate, name)


def glu(x: Variable, axis: int = -1, name: Name = None) -> Variable:
    return activations.glu(x, axis, name)


def gumbel_softmax(
    x: Variable, temperature: float = 1.0, hard: bool = False, axis: int = -1, name: Name = None
) -> Variable:
    return activations.gumbel_softmax(x, temperature, hard, axis, name)


def hardshrink(x: Variable, threshold: float = 0.5, name: Name = None) -> Variable:
    return activations.hardshrink(x, threshold, name)


def hardsigmoid(
    x: Variable, slope: float = 0.1666667, offset: float = 0.5, name: Name = None
) -> Variable:
    return activations.hardsigmoid(x, slope, offset, name)


def hardswish(x: Variable, name: Name = None) -> Variable:
    return activations.hardswish(x, 6, 6, 3, name)


def hardtanh(x: Variable, min: float = -1.0, max: float = 1.0, name: Name = None) -> Variable:
    return activations.hardtanh(x, min, max, name)


def leaky_relu(x: Variable, negative_slope: float = 0.01, name: Name = None) -> Variable:
    return activations.leaky_relu(x, negative_slope, name)


def log_sigmoid(x: Variable, name: Name = None) -> Variable:
    return activations.log_sigmoid(x, name)


def maxout(x: Variable, groups: int, axis: int = 1, name: Name = None) -> Variable:
    return activations.maxout(x, groups, axis, name)


def mish(x: Variable, name: Name = None) -> Variable:
    return activations.mish(x, 20, name)


def relu(x: Variable, name: Name = None) -> Variable:
    return activations.relu(x, name)


def relu6(x: Variable, name: Name = None) -> Variable:
    return activations.hardtanh(x, 0, 6, name)


def rrelu(
    x: Variable,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = True,
    name: Name = None,
) -> Variable:
    return activations.rrelu(x, lower, upper, not training, name)


def selu(
    x: Variable,
    scale: float = 1.0507009873554805,
    alpha: float = 1.6732632423543772,
    name: Name = None,
) -> Variable:
    return activations.selu(x, scale, alpha, name)


def sigmoid(x: Variable, name: Name = None) -> Variable:
    return activations.sigmoid(x, name)


def silu(x: Variable, name: Name = None) -> Variable:
    return activations.swish(x, 1, name)


def softplus(x: Variable, beta: float = 1, threshold: float = 20, name: Name = None) -> Variable:
    return activations.softplus(x, beta, threshold, name)


def softshrink(x: Variable, threshold: float = 0.5, name: Name = None) -> Variable:
    return activations.softshrink(x, threshold, name)


def softsign(x: Variable, name: Name = None) -> Variable:
    return activations.softsign(x, name)


def swish(x: Variable, name: Name = None) -> Variable:
    return activations.swish(x, 1, name)


def tanh(x: Variable, name: Name = None) -> Variable:
    return activations.tanh(x, name)


def tanhshrink(x: Variable, name: Name = None) -> Variable:
    return activations.tanhshrink(x, name)


def thresholded_relu(x: Variable, threshold: float = 1.0, name: Name = None) -> Variable:
    return activations.thresholded_relu(x, threshold, name)


def prelu(x: Variable, weight: Variable, data_format: str = "NCHW", name: Name = None) -> Variable:
    """`weight` has one slope, or one for each channel."""
    if rank("prelu", weight) == 0 or weight.shape == (1,):
        return activations.prelu(x, weight, None, name)
    return activations.prelu(x, weight, -1 if Layout("prelu", x, data_format).is_last else 1, name)


def softmax(
    x: Variable, axis: int = -1, dtype: DTypeLike | None = None, name: Name = None
) -> Variable:
    rank("softmax", x)
    return layers.softmax(x if dtype is None else x.astype(dtype), axis=axis, name=name)


def log_softmax(
    x: Variable, axis: int = -1, dtype: DTypeLike | None = None, name: Name = None
) -> Variable:
    rank("log_softmax", x)
    return layers.log_softmax(x if dtype is None else x.astype(dtype), axis=axis, name=name)


# In a static program, nothing is changed in place.
elu_, hardtanh_, leaky_relu_, relu_ = elu, hardtanh, leaky_relu, relu
softmax_, tanh_, thresholded_relu_ = softmax, tanh, thresholded_relu
