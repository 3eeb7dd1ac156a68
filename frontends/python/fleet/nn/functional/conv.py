"""Convolutions with given weights."""

from typing import Any

from fleet._core import Variable, images
from fleet.nn.functional._forms import (
    Layout,
    Name,
    Padding,
    Sides,
    is_same,
    margins,
    per_side,
    rank,
)


def _sliding(
    function: str,
    layout: Layout,
    weight: Variable,
    stride: Sides,
    padding: Padding,
    dilation: Sides,
) -> tuple[list[int], list[Any], list[int]]:
    count = len(layout.sides)
    rank(function, weight)
    strides = per_side(function, "stride", stride, count)
    # Paddle drops the dilation under "SAME".
    dilations = per_side(function, "dilation", 1 if is_same(padding) else dilation, count)
    return strides, margins(function, padding, layout, weight.shape[2:], strides), dilations


def _conv(
    count: int,
    x: Variable,
    weight: Variable,
    bias: Variable | None,
    stride: Sides,
    padding: Padding,
    dilation: Sides,
    groups: int,
    data_format: str,
    name: Name,
) -> Variable:
    function = f"conv{count}d"
    layout = Layout(function, x, data_format, count)
    sliding = _sliding(function, layout, weight, stride, padding, dilation)
    return layout.apply(images.conv, weight, bias, *sliding, groups, name=name)


def _conv_transpose(
    count: int,
    x: Variable,
    weight: Variable,
    bias: Variable | None,
    stride: Sides,
    padding: Padding,
    output_padding: Sides,
    groups: int,
    dilation: Sides,
    output_size: Sides | Variable | None,
    data_format: str,
    name: Name,
) -> Variable:
    function = f"conv{count}d_transpose"
    layout = Layout(function, x, data_format, count)
    sliding = _sliding(function, layout, weight, stride, padding, dilation)
    more = per_side(function, "output_padding", output_padding, count)
    sides = [] if output_size is None else per_side(function, "output_size", output_size, count)
    return layout.apply(
        images.conv_transpose,
        weight,
        bias,
        *sliding,
        groups,
        more if any(more) else [],
        sides,
        name=name,
    )


def conv1d(
    x: Variable,
    weight: Variable,
    bias: Variable | None = None,
    stride: Sides = 1,
    padding: Padding = 0,
    dilation: Sides = 1,
    groups: int = 1,
    data_format: str = "NCL",
    name: Name = None,
) -> Variable:
    return _conv(1, x, weight, bias, stride, padding, dilation, groups, data_format, name)


def conv2d(
    x: Variable,
    weight: Variable,
    bias: Variable | None = None,
    stride: Sides = 1,
    padding: Padding = 0,
    dilation: Sides = 1,
    groups: int = 1,
    data_format: str = "NCHW",
    name: Name = None,
) -> Variable:
    return _conv(2, x, weight, bias, stride, padding, dilation, groups, data_format, name)


def conv3d(
    x: Variable,
    weight: Variable,
    bias: Variable | None = None,
    stride: Sides = 1,
    padding: Padding = 0,
    dilation: Sides = 1,
    groups: int = 1,
    data_format: str = "NCDHW",
    name: Name = None,
) -> Variable:
    return _conv(3, x, weight, bias, stride, padding, dilation, groups, data_format, name)


def conv1d_transpose(
    x: Variable,
    weight: Variable,
    bias: Variable | None = None,
    stride: Sides = 1,
    padding: Padding = 0,
    output_padding: Sides = 0,
    groups: int = 1,
    dilation: Sides = 1,
    output_size: Sides | Variable | None = None,
    data_format: str = "NCL",
    name: Name = None,
) -> Variable:
    settings = stride, padding, output_padding, groups, dilation, output_size
    return _conv_transpose(1, x, weight, bias, *settings, data_format, name)


def conv2d_transpose(
    x: Variable,
    weight: Variable,
    bias: Variable | None = None,
    stride: Sides = 1,
    padding: Padding = 0,
    output_padding: Sides = 0,
    dilation: Sides = 1,
    groups: int = 1,
    output_size: Sides | Variable | None = None,
    data_format: str = "NCHW",
    name: Name = None,
) -> Variable:
    settings = stride, padding, output_padding, groups, dilation, output_size
    return _conv_transpose(2, x, weight, bias, *settings, data_format, name)


def conv3d_transpose(
    x: Variable,
    weight: Variable,
    bias: Variable | None = None,
    stride: Sides = 1,
    padding: Padding = 0,
    output_padding: Sides = 0,
    groups: int = 1,
    dilation: Sides = 1,
    output_size: Sides | Variable | None = None,
    data_format: str = "NCDHW",
    name: Name = None,
) -> Variable:
    settings = stride, padding, output_padding, groups, dilation, output_size
    return _conv_transpose(3, x, weight, bias, *settings, data_format, name)
