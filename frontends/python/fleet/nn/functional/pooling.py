"""Pools. With `return_mask`, a pool also gives the int32 positions of its maxima."""

import math
from collections.abc import Sequence
from typing import Any

from fleet._core import Variable, images, layers, tensors
from fleet.nn.functional._forms import Layout, Name, Padding, Sides, margins, per_side
from fleet.tensor._arguments import refuse, sizes_of

# None keeps a side as it is.
_Cells = int | Sequence[int | None]


def _windows(
    function: str, layout: Layout, kernel_size: Sides, stride: Sides | None, padding: Padding
) -> tuple[list[int], list[int], list[Any]]:
    count = len(layout.sides)
    window = per_side(function, "kernel_size", kernel_size, count)
    strides = window if stride is None else per_side(function, "stride", stride, count)
    return window, strides, margins(function, padding, layout, window, strides)


def _avg_pool(
    count: int,
    x: Variable,
    kernel_size: Sides,
    stride: Sides | None,
    padding: Padding,
    ceil_mode: bool,
    exclusive: bool,
    divisor: float | None,
    data_format: str,
    name: Name,
) -> Variable:
    function = f"avg_pool{count}d"
    layout = Layout(function, x, data_format, count)
    windows = _windows(function, layout, kernel_size, stride, padding)
    if divisor is None:
        return layout.apply(images.pool, "avg", *windows, ceil_mode, exclusive, name=name)
    if not isinstance(divisor, int | float) or divisor == 0:
        refuse(function, f"divisor_override must be a number other than 0, not {divisor!r}")
    means = layout.apply(images.pool, "avg", *windows, ceil_mode, exclusive, name=None)
    return layers.scale(means, math.prod(windows[0]) / divisor, name=name)


def _max_pool(
    count: int,
    x: Variable,
    kernel_size: Sides,
    stride: Sides | None,
    padding: Padding,
    return_mask: bool,
    ceil_mode: bool,
    data_format: str,
    name: Name,
) -> Any:
    function = f"max_pool{count}d"
    layout = Layout(function, x, data_format, count)
    windows = _windows(function, layout, kernel_size, stride, padding)
    if return_mask and layout.is_last:
        refuse(function, "return_mask needs the channels first")
    y = layout.apply(images.pool, "max", *windows, ceil_mode, True, name=name)
    return (y, images.pool_positions(x, tensors.sizes(y)[2:], *windows)) if return_mask else y


def _adaptive_pool(
    kind: str,
    count: int,
    x: Variable,
    output_size: _Cells,
    return_mask: bool,
    data_format: str,
    name: Name,
) -> Any:
    function = f"adaptive_{kind}_pool{count}d"
    layout = Layout(function, x, data_format, count)
    given = per_side(function, "output_size", output_size, count)
    sides = [old if new is None else new for old, new in zip(layout.sides, given, strict=True)]
    y = layout.apply(images.adaptive_pool, kind, sides, name=name)
    return (y, images.pool_positions(x, sides, [], [], [])) if return_mask else y


def _unpool(
    count: int,
    x: Variable,
    indices: Variable,
    kernel_size: Sides,
    stride: Sides | None,
    padding: Padding,
    data_format: str,
    output_size: Sequence[int] | Variable | None,
    name: Name,
) -> Variable:
    function = f"max_unpool{count}d"
    layout = Layout(function, x, data_format, count)
    if layout.is_last:
        refuse(function, "it needs the channels first")
    if output_size is not None:
        return images.unpool(x, indices, sizes_of(output_size, function)[-count:], name)
    window, strides, pads = _windows(function, layout, kernel_size, stride, padding)
    sides = [
        (side - 1) * strides[i] + window[i] - pads[2 * i] - pads[2 * i + 1]
        for i, side in enumerate(layout.sides)
    ]
    return images.unpool(x, indices, sides, name)


def avg_pool1d(
    x: Variable,
    kernel_size: Sides,
    stride: Sides | None = None,
    padding: Padding = 0,
    exclusive: bool = True,
    ceil_mode: bool = False,
    name: Name = None,
) -> Variable:
    return _avg_pool(1, x, kernel_size, stride, padding, ceil_mode, exclusive, None, "NCL", name)


def avg_pool2d(
    x: Variable,
    kernel_size: Sides,
    stride: Sides | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCHW",
    name: Name = None,
) -> Variable:
    settings = kernel_size, stride, padding, ceil_mode, exclusive, divisor_override
    return _avg_pool(2, x, *settings, data_format, name)


def avg_pool3d(
    x: Variable,
    kernel_size: Sides,
    stride: Sides | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCDHW",
    name: Name = None,
) -> Variable:
    settings = kernel_size, stride, padding, ceil_mode, exclusive, divisor_override
    return _avg_pool(3, x, *settings, data_format, name)


def max_pool1d(
    x: Variable,
    kernel_size: Sides,
    stride: Sides | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    name: Name = None,
) -> Any:
    return _max_pool(1, x, kernel_size, stride, padding, return_mask, ceil_mode, "NCL", name)


def max_pool2d(
    x: Variable,
    kernel_size: Sides,
    stride: Sides | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: Name = None,
) -> Any:
    return _max_pool(2, x, kernel_size, stride, padding, return_mask, ceil_mode, data_format, name)


def max_pool3d(
    x: Variable,
    kernel_size: Sides,
    stride: Sides | None = None,
    padding: Padding = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCDHW",
    name: Name = None,
) -> Any:
    return _max_pool(3, x, kernel_size, stride, padding, return_mask, ceil_mode, data_format, name)


def adaptive_avg_pool1d(x: Variable, output_size: _Cells, name: Name = None) -> Any:
    return _adaptive_pool("avg", 1, x, output_size, False, "NCL", name)


def adaptive_avg_pool2d(
    x: Variable, output_size: _Cells, data_format: str = "NCHW", name: Name = None
) -> Any:
    return _adaptive_pool("avg", 2, x, output_size, False, data_format, name)


def adaptive_avg_pool3d(
    x: Variable, output_size: _Cells, data_format: str = "NCDHW", name: Name = None
) -> Any:
    return _adaptive_pool("avg", 3, x, output_size, False, data_format, name)


def adaptive_max_pool1d(
    x: Variable, output_size: _Cells, return_mask: bool = False, name: Name = None
) -> Any:
    return _adaptive_pool("max", 1, x, output_size, return_mask, "NCL", name)


def adaptive_max_pool2d(
    x: Variable, output_size: _Cells, return_mask: bool = False, name: Name = None
) -> Any:
    return _adaptive_pool("max", 2, x, output_size, return_mask, "NCHW", name)


def adaptive_max_pool3d(
    x: Variable, output_size: _Cells, return_mask: bool = False, name: Name = None
) -> Any:
    return _adaptive_pool("max", 3, x, output_size, return_mask, "NCDHW", name)


def max_unpool1d(
    x: Variable,
    indices: Variable,
    kernel_size: Sides,
    stride: Sides | None = None,
    padding: Padding = 0,
    data_format: str = "NCL",
    output_size: Sequence[int] | Variable | None = None,
    name: Name = None,
) -> Variable:
    return _unpool(1, x, indices, kernel_size, stride, padding, data_format, output_size, name)


def max_unpool2d(
    x: Variable,
    indices: Variable,
    kernel_size: Sides,
    stride: Sides | None = None,
    padding: Padding = 0,
    data_format: str = "NCHW",
    output_size: Sequence[int] | Variable | None = None,
    name: Name = None,
) -> Variable:
    return _unpool(2, x, indices, kernel_size, stride, padding, data_format, output_size, name)


def max_unpool3d(
    x: Variable,
    indices: Variable,
    kernel_size: Sides,
    stride: Sides | None = None,
    padding: Padding = 0,
    data_format: str = "NCDHW",
    output_size: Sequence[int] | Variable | None = None,
    name: Name = None,
) -> Variable:
    return _unpool(3, x, indices, kernel_size, stride, padding, data_format, output_size, name)
