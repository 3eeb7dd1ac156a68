"""Pooling, and its inverse."""

from typing import Any

from fleet.nn import functional
from fleet.nn.layer.applied import Applied, Ints, Name, Padding


class AvgPool1D(Applied):
    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        exclusive: bool = True,
        ceil_mode: bool = False,
        name: Name = None,
    ) -> None:
        super().__init__(functional.avg_pool1d, locals())


class AvgPool2D(Applied):
    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCHW",
        name: Name = None,
    ) -> None:
        super().__init__(functional.avg_pool2d, locals())


class AvgPool3D(Applied):
    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        ceil_mode: bool = False,
        exclusive: bool = True,
        divisor_override: float | None = None,
        data_format: str = "NCDHW",
        name: Name = None,
    ) -> None:
        super().__init__(functional.avg_pool3d, locals())


class MaxPool1D(Applied):
    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        name: Name = None,
    ) -> None:
        super().__init__(functional.max_pool1d, locals())


class MaxPool2D(Applied):
    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
        name: Name = None,
    ) -> None:
        super().__init__(functional.max_pool2d, locals())


class MaxPool3D(Applied):
    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        return_mask: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCDHW",
        name: Name = None,
    ) -> None:
        super().__init__(functional.max_pool3d, locals())


class AdaptiveAvgPool1D(Applied):
    def __init__(self, output_size: Any, name: Name = None) -> None:
        super().__init__(functional.adaptive_avg_pool1d, locals())


class AdaptiveAvgPool2D(Applied):
    def __init__(self, output_size: Any, data_format: str = "NCHW", name: Name = None) -> None:
        super().__init__(functional.adaptive_avg_pool2d, locals())


class AdaptiveAvgPool3D(Applied):
    def __init__(self, output_size: Any, data_format: str = "NCDHW", name: Name = None) -> None:
        super().__init__(functional.adaptive_avg_pool3d, locals())


class AdaptiveMaxPool1D(Applied):
    def __init__(self, output_size: Any, return_mask: bool = False, name: Name = None) -> None:
        super().__init__(functional.adaptive_max_pool1d, locals())


class AdaptiveMaxPool2D(Applied):
    def __init__(self, output_size: Any, return_mask: bool = False, name: Name = None) -> None:
        super().__init__(functional.adaptive_max_pool2d, locals())


class AdaptiveMaxPool3D(Applied):
    def __init__(self, output_size: Any, return_mask: bool = False, name: Name = None) -> None:
        super().__init__(functional.adaptive_max_pool3d, locals())


class MaxUnPool1D(Applied):
    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        data_format: str = "NCL",
        output_size: Any = None,
        name: Name = None,
    ) -> None:
        super().__init__(functional.max_unpool1d, locals())


class MaxUnPool2D(Applied):
    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        data_format: str = "NCHW",
        output_size: Any = None,
        name: Name = None,
    ) -> None:
        super().__init__(functional.max_unpool2d, locals())


class MaxUnPool3D(Applied):
    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Padding = 0,
        data_format: str = "NCDHW",
        output_size: Any = None,
        name: Name = None,
    ) -> None:
        super().__init__(functional.max_unpool3d, locals())
