"""Layers that reshape, pad, resize or rearrange their input."""

from functools import partial
from typing import Any

from fleet import tensor
from fleet._core import Variable
from fleet.nn import functional
from fleet.nn.layer.applied import Applied, Ints, Name


def _pad(x: Variable, padding: Ints, dimensions: int, **options: Any) -> Variable:
    """One number pads both ends of each of the image's `dimensions`."""
    amounts = [padding] * (2 * dimensions) if isinstance(padding, int) else padding
    return functional.pad(x, amounts, **options)


class Pad1D(Applied):
    def __init__(
        self,
        padding: Ints,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCL",
        name: Name = None,
    ) -> None:
        super().__init__(partial(_pad, dimensions=1), locals())


class Pad2D(Applied):
    def __init__(
        self,
        padding: Ints,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCHW",
        name: Name = None,
    ) -> None:
        super().__init__(partial(_pad, dimensions=2), locals())


class Pad3D(Applied):
    def __init__(
        self,
        padding: Ints,
        mode: str = "constant",
        value: float = 0.0,
        data_format: str = "NCDHW",
        name: Name = None,
    ) -> None:
        super().__init__(partial(_pad, dimensions=3), locals())


class ZeroPad2D(Applied):
    def __init__(self, padding: Ints, data_format: str = "NCHW", name: Name = None) -> None:
        super().__init__(partial(_pad, dimensions=2), locals())


class Flatten(Applied):
    def __init__(self, start_axis: int = 1, stop_axis: int = -1) -> None:
        super().__init__(tensor.flatten, locals())


class Unflatten(Applied):
    def __init__(self, axis: int, shape: Any, name: Name = None) -> None:
        super().__init__(tensor.unflatten, locals())


class Unfold(Applied):
    def __init__(
        self,
        kernel_sizes: Ints,
        dilations: Ints = 1,
        paddings: Ints = 0,
        strides: Ints = 1,
        name: Name = None,
    ) -> None:
        super().__init__(functional.unfold, locals())


class Fold(Applied):
    def __init__(
        self,
        output_sizes: Ints,
        kernel_sizes: Ints,
        dilations: Ints = 1,
        paddings: Ints = 0,
        strides: Ints = 1,
        name: Name = None,
    ) -> None:
        super().__init__(functional.fold, locals())


class PixelShuffle(Applied):
    def __init__(self, upscale_factor: int, data_format: str = "NCHW", name: Name = None) -> None:
        super().__init__(functional.pixel_shuffle, locals())


class PixelUnshuffle(Applied):
    def __init__(self, downscale_factor: int, data_format: str = "NCHW", name: Name = None) -> None:
        super().__init__(functional.pixel_unshuffle, locals())


class ChannelShuffle(Applied):
    def __init__(self, groups: int, data_format: str = "NCHW", name: Name = None) -> None:
        super().__init__(functional.channel_shuffle, locals())


class Upsample(Applied):
    def __init__(
        self,
        size: Any = None,
        scale_factor: Any = None,
        mode: str = "nearest",
        align_corners: bool = False,
        align_mode: int = 0,
        data_format: str = "NCHW",
        name: Name = None,
    ) -> None:
        super().__init__(functional.interpolate, locals())


class UpsamplingNearest2D(Applied):
    def __init__(
        self,
        size: Any = None,
        scale_factor: Any = None,
        data_format: str = "NCHW",
        name: Name = None,
    ) -> None:
        size = [size, size] if isinstance(size, int) else size
        super().__init__(partial(functional.interpolate, mode="nearest"), locals())


class UpsamplingBilinear2D(Applied):
    def __init__(
        self,
        size: Any = None,
        scale_factor: Any = None,
        data_format: str = "NCHW",
        name: Name = None,
    ) -> None:
        size = [size, size] if isinstance(size, int) else size
        super().__init__(
            partial(functional.interpolate, mode="bilinear", align_corners=True), locals()
        )
