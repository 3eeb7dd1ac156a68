"""Norms that make their own parameters."""

import math
from collections.abc import Mapping

from fleet._core import ParamAttr, Variable, initializers, networks
from fleet._param_attr import Attr
from fleet.nn import functional
from fleet.nn.functional._forms import Layout, Name, rank
from fleet.static.nn._owner import Owner
from fleet.tensor._arguments import refuse


def _affine(
    owner: Owner, size: int, param_attr: Attr, bias_attr: Attr
) -> tuple[Variable | None, Variable | None]:
    ones = initializers.Constant(1)
    scale = None if param_attr is False else owner.weight(param_attr, [size], ones)
    return scale, owner.bias(bias_attr, [size])


def _statistic(owner: Owner, name: Name, size: int, first: float, is_averaged: bool) -> Variable:
    attr = ParamAttr(name=name, trainable=False, do_model_average=is_averaged)
    return owner.weight(attr, [size], initializers.Constant(first))


def _fixed_channels(function: str, x: Variable, data_layout: str, in_place: bool = False) -> int:
    if in_place:
        refuse(function, "Fleet supports only in_place=False")
    return x.shape[-1 if Layout(function, x, data_layout).is_last else 1]


def batch_norm(
    input: Variable,
    act: Name = None,
    is_test: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    param_attr: Attr = None,
    bias_attr: Attr = None,
    data_layout: str = "NCHW",
    in_place: bool = False,
    name: Name = None,
    moving_mean_name: Name = None,
    moving_variance_name: Name = None,
    do_model_average_for_mean_and_var: bool = True,
    use_global_stats: bool = False,
) -> Variable:
    size = _fixed_channels("batch_norm", input, data_layout, in_place)
    owner = Owner("batch_norm", name)
    scale, bias = _affine(owner, size, param_attr, bias_attr)
    mean = _statistic(owner, moving_mean_name, size, 0, do_model_average_for_mean_and_var)
    variance = _statistic(owner, moving_variance_name, size, 1, do_model_average_for_mean_and_var)
    settings = not (is_test or use_global_stats), momentum, epsilon, data_layout
    return owner.result(functional.batch_norm(input, mean, variance, scale, bias, *settings), act)


def layer_norm(
    input: Variable,
    scale: bool = True,
    shift: bool = True,
    begin_norm_axis: int = 1,
    epsilon: float = 1e-5,
    param_attr: Attr = None,
    bias_attr: Attr = None,
    act: Name = None,
    name: Name = None,
) -> Variable:
    rank("layer_norm", input)
    shape = input.shape[begin_norm_axis:]
    if not shape or -1 in shape:
        why = f"{list(input.shape)} has no fixed sizes from dimension {begin_norm_axis} on"
        refuse("layer_norm", why)
    owner = Owner("layer_norm", name)
    attrs = param_attr if scale else False, bias_attr if shift else False
    weight, bias = _affine(owner, math.prod(shape), *attrs)
    return owner.result(networks.layer_norm(input, len(shape), weight, bias, epsilon), act)


def group_norm(
    input: Variable,
    groups: int,
    epsilon: float = 1e-5,
    param_attr: Attr = None,
    bias_attr: Attr = None,
    act: Name = None,
    data_layout: str = "NCHW",
    name: Name = None,
) -> Variable:
    """As in Paddle, it has only the parameters whose settings are given."""
    size = _fixed_channels("group_norm", input, data_layout)
    owner = Owner("group_norm", name)
    scale, bias = _affine(owner, size, param_attr or False, bias_attr or False)
    return owner.result(
        functional.group_norm(input, groups, epsilon, scale, bias, data_layout), act
    )


def instance_norm(
    input: Variable,
    epsilon: float = 1e-5,
    param_attr: Attr = None,
    bias_attr: Attr = None,
    name: Name = None,
) -> Variable:
    """As in Paddle, it has parameters only if the settings of both are given."""
    size = _fixed_channels("instance_norm", input, "NCHW")
    if bool(param_attr) != bool(bias_attr):
        refuse("instance_norm", "give both param_attr and bias_attr, or neither")
    owner = Owner("instance_norm", name)
    scale, bias = _affine(owner, size, param_attr or False, bias_attr or False)
    return networks.group_norm(input, size, scale, bias, epsilon, owner.name)


def data_norm(
    input: Variable,
    act: Name = None,
    epsilon: float = 1e-5,
    param_attr: Mapping[str, float] | None = None,
    data_layout: str = "NCHW",
    in_place: bool = False,
    name: Name = None,
    moving_mean_name: Name = None,
    moving_variance_name: Name = None,
    do_model_average_for_mean_and_var: bool = True,
    slot_dim: int = -1,
    sync_stats: bool = False,
    summary_decay_rate: float = 0.9999999,
    enable_scale_and_shift: bool = False,
) -> Variable:
    """`param_attr` holds first values. The sums cover all trainers, whatever `sync_stats` says."""
    size = _fixed_channels("data_norm", input, data_layout, in_place)
    if slot_dim > 0 or moving_mean_name or moving_variance_name:
        refuse("data_norm", "Fleet lacks slot_dim, moving_mean_name and moving_variance_name")
    if not isinstance(param_attr, Mapping | None):
        refuse("data_norm", f"param_attr is a dict of first values, not {param_attr!r}", TypeError)
    first = {"batch_size": 1e4, "batch_sum": 0, "batch_square": 1e4, "scale_w": 1, "bias": 0}
    first |= param_attr or {}
    owner, prefix = Owner("data_norm", name), name or "dn"
    affine = [
        owner.weight(f"{prefix}.{own}", [size], initializers.Constant(first[own]))
        for own in ("scale_w", "bias")
        if enable_scale_and_shift
    ]
    steps, means, variances = (
        _statistic(owner, f"{prefix}.{own}", size, first[key], do_model_average_for_mean_and_var)
        for own, key in [
            ("batch_size",) * 2,
            ("batch_sum",) * 2,
            ("batch_square_sum", "batch_square"),
        ]
    )
    y = networks.data_norm(input, steps, means, variances, summary_decay_rate, epsilon)
    return owner.result(y * affine[0] + affine[1] if affine else y, act)


def spectral_norm(
    weight: Variable, dim: int = 0, power_iters: int = 1, eps: float = 1e-12, name: Name = None
) -> Variable:
    if dim not in range(rank("spectral_norm", weight)) or -1 in weight.shape:
        refuse("spectral_norm", f"cannot take the rows of {list(weight.shape)} along {dim!r}")
    owner = Owner("spectral_norm", name)
    u, v = (
        owner.weight(ParamAttr(trainable=False), [size], initializers.Normal(0, 1))
        for size in (weight.shape[dim], math.prod(weight.shape) // weight.shape[dim])
    )
    return networks.spectral_norm(weight, u, v, dim, power_iters, eps, owner.name)
