"""Other forms of a layer's weight, which the layer computes before each call."""

import math
from typing import Any, TypeVar

from fleet import _core
from fleet._core import ParamAttr, Parameter, networks
from fleet.nn import initializer
from fleet.nn.layer.common import Linear
from fleet.nn.layer.conv import Conv1DTranspose, Conv2DTranspose, Conv3DTranspose
from fleet.nn.layer.layers import Layer, wrong
from fleet.utils import unique_name

_Layer = TypeVar("_Layer", bound=Layer)


def _parameter_of(layer: Layer, name: str) -> Parameter:
    if (parameter := layer._parameters.get(name)) is None:
        raise wrong(f"{layer.full_name()} has no parameter '{name}', or already computes it")
    return parameter


def weight_norm(layer: _Layer, name: str = "weight", dim: int | None = 0) -> _Layer:
    """Trains the weight as a direction `NAME_v` and its lengths `NAME_g`.

    Each position along `dim` has a length. With None or -1, the whole weight has one.
    """
    direction, dim = _parameter_of(layer, name), None if dim == -1 else dim
    label = unique_name.generate(layer.full_name() + ".w")
    lengths = Parameter(_core.create_lengths(direction, dim, label))
    delattr(layer, name)
    layer.add_parameter(name + "_v", direction)
    layer.add_parameter(name + "_g", lengths)

    def compute(own: Layer, _: Any) -> None:
        parts = getattr(own, name + "_v"), getattr(own, name + "_g")
        setattr(own, name, _core.with_lengths(*parts, dim))

    compute(layer, ())
    layer.register_forward_pre_hook(compute)
    return layer


def spectral_norm(
    layer: _Layer,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> _Layer:
    """Divides the weight `NAME_orig` by an estimate of its largest singular value.

    Each call in training improves the estimate, which the buffers `NAME_u` and `NAME_v` hold.
    """
    if n_power_iterations < 1:
        raise wrong(f"n_power_iterations must be 1 or more, not {n_power_iterations}")
    weight = _parameter_of(layer, name)
    if dim is None:  # That of the outputs.
        dim = int(isinstance(layer, Linear | Conv1DTranspose | Conv2DTranspose | Conv3DTranspose))
    rows = weight.shape[dim]
    delattr(layer, name)
    layer.add_parameter(name + "_orig", weight)
    for suffix, size in (("_u", rows), ("_v", math.prod(weight.shape) // rows)):
        attr = ParamAttr(initializer=initializer.Normal(0, size**-0.5), trainable=False)
        layer.register_buffer(name + suffix, layer.create_parameter([size], attr))

    def compute(own: Layer, _: Any, steps: int = n_power_iterations) -> None:
        whole, u, v = (getattr(own, name + suffix) for suffix in ("_orig", "_u", "_v"))
        steps = steps if own.training else 0
        setattr(own, name, networks.track_spectrum(whole, u, v, dim, steps, eps))

    compute(layer, (), 0)
    layer.register_forward_pre_hook(compute)
    return layer
