"""Padding, resampling and rearranging images."""

from collections.abc import Sequence
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np

from fleet._core import Variable, images
from fleet.nn.functional._forms import Layout, Name, Sides, choice, per_side, rank
from fleet.tensor._arguments import refuse, sizes_of

_Sizes = int | Sequence[int | Variable] | Variable
_Scales = float | Sequence[float]

# Each mode's interpolation, and its number of sides.
_MODES = {
    "nearest": ("nearest", None),
    "linear": ("linear", 1),
    "bilinear": ("linear", 2),
    "trilinear": ("linear", 3),
    "bicubic": ("cubic", 2),
    "area": ("area", None),
}


def pad(
    x: Variable,
    pad: _Sizes,
    mode: str = "constant",
    value: float = 0.0,
    data_format: str = "NCHW",
    name: Name = None,
) -> Variable:
    """Pairs for all dimensions begin with the first. Pairs for the sides begin with the last."""
    sizes = sizes_of(pad, "pad")
    if len(sizes) == 2 * rank("pad", x):
        return images.pad(x, sizes, mode, value, name)
    layout = Layout("pad", x, data_format)
    if len(sizes) != 2 * len(layout.sides):
        why = f"an input of {list(x.shape)} needs two paddings for each side or each dimension"
        refuse("pad", f"{why}, not {len(sizes)}")
    sides = [size for i in reversed(range(0, len(sizes), 2)) for size in sizes[i : i + 2]]
    whole = [0, 0, *sides, 0, 0] if layout.is_last else [0, 0, 0, 0, *sides]
    return images.pad(x, whole, mode, value, name)


def zeropad2d(
    x: Variable, padding: _Sizes, data_format: str = "NCHW", name: Name = None
) -> Variable:
    return pad(x, per_side("zeropad2d", "padding", padding, 4), data_format=data_format, name=name)


def _scaled(side: Any, scale: Any) -> Any:
    if not isinstance(scale, Real) or not 0 < float(scale) < 2**20:
        refuse("interpolate", f"a scale_factor must be a positive number, not {scale!r}")
    if isinstance(side, int):
        return int(np.float32(side) * np.float32(float(scale)))
    ratio = Fraction(float(scale)).limit_denominator(4096)
    return side * ratio.numerator // ratio.denominator


def interpolate(
    x: Variable,
    size: _Sizes | None = None,
    scale_factor: _Scales | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str = "NCHW",
    name: Name = None,
) -> Variable:
    choice("interpolate", "the mode", str(mode).lower(), *_MODES)
    choice("interpolate", "align_mode", align_mode, 0, 1)
    kind, count = _MODES[mode.lower()]
    rank("interpolate", x, count)
    layout = Layout("interpolate", x, data_format)
    count = len(layout.sides)
    if (size is None) == (scale_factor is None):
        refuse("interpolate", "it needs either a size or a scale_factor")
    if align_corners and kind in ("nearest", "area"):
        refuse("interpolate", f"the mode {mode!r} cannot align corners")
    steps: list[float | None] = [None] * count
    if size is not None:
        sides = per_side("interpolate", "size", size, count)
    else:
        scales = per_side("interpolate", "scale_factor", scale_factor, count)
        sides = [_scaled(*each) for each in zip(layout.sides, scales, strict=True)]
        steps = steps if align_corners else [1 / scale for scale in scales]
    if kind == "area":
        return layout.apply(images.adaptive_pool, "avg", sides, name=name)
    # For a single pixel Paddle takes the first, and not the centre.
    steps = [0 if side == 1 else step for side, step in zip(sides, steps, strict=True)]
    half_pixel = align_mode == 0 or kind == "cubic"
    return layout.apply(
        images.interpolate, sides, kind, align_corners, half_pixel, steps, name=name
    )


upsample = interpolate


def grid_sample(
    x: Variable,
    grid: Variable,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
    name: Name = None,
) -> Variable:
    choice("grid_sample", "the mode", mode, "bilinear", "nearest")
    return images.grid_sample(x, grid, mode == "nearest", padding_mode, align_corners, name)


def affine_grid(
    theta: Variable, out_shape: _Sizes, align_corners: bool = True, name: Name = None
) -> Variable:
    """`out_shape` is that of the images that grid_sample will give."""
    return images.affine_grid(theta, sizes_of(out_shape, "affine_grid")[2:], align_corners, name)


def _patches(
    function: str, kernel_sizes: Sides, strides: Sides, paddings: Sides, dilations: Sides
) -> list[list[int]]:
    given = sizes_of(paddings, function)
    top, left, bottom, right = (
        given if len(given) == 4 else per_side(function, "paddings", paddings, 2) * 2
    )
    return [
        per_side(function, "kernel_sizes", kernel_sizes, 2),
        per_side(function, "strides", strides, 2),
        [top, bottom, left, right],
        per_side(function, "dilations", dilations, 2),
    ]


def unfold(
    x: Variable,
    kernel_sizes: Sides,
    strides: Sides = 1,
    paddings: Sides = 0,
    dilations: Sides = 1,
    name: Name = None,
) -> Variable:
    window, steps, margins, gaps = _patches("unfold", kernel_sizes, strides, paddings, dilations)
    return images.unfold(x, window, steps, margins, gaps, name)


def fold(
    x: Variable,
    output_sizes: _Sizes,
    kernel_sizes: Sides,
    strides: Sides = 1,
    paddings: Sides = 0,
    dilations: Sides = 1,
    name: Name = None,
) -> Variable:
    sides = per_side("fold", "output_sizes", output_sizes, 2)
    window, steps, margins, gaps = _patches("fold", kernel_sizes, strides, paddings, dilations)
    return images.fold(x, sides, window, steps, margins, gaps, name)


def pixel_shuffle(
    x: Variable, upscale_factor: int, data_format: str = "NCHW", name: Name = None
) -> Variable:
    layout = Layout("pixel_shuffle", x, data_format, 2)
    return layout.apply(images.pixel_shuffle, upscale_factor, name=name)


def pixel_unshuffle(
    x: Variable, downscale_factor: int, data_format: str = "NCHW", name: Name = None
) -> Variable:
    layout = Layout("pixel_unshuffle", x, data_format, 2)
    return layout.apply(images.pixel_unshuffle, downscale_factor, name=name)


def channel_shuffle(
    x: Variable, groups: int, data_format: str = "NCHW", name: Name = None
) -> Variable:
    layout = Layout("channel_shuffle", x, data_format, 2)
    return layout.apply(images.channel_shuffle, groups, name=name)


def temporal_shift(
    x: Variable,
    seg_num: int,
    shift_ratio: float = 0.25,
    name: Name = None,
    data_format: str = "NCHW",
) -> Variable:
    layout = Layout("temporal_shift", x, data_format, 2)
    return layout.apply(images.temporal_shift, seg_num, shift_ratio, name=name)
