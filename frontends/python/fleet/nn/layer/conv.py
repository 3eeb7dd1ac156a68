"""The convolutions."""

import math
from collections.abc import Callable
from typing import Any

from fleet._core import Variable
from fleet._param_attr import Attr
from fleet.nn import functional, initializer
from fleet.nn.layer.applied import Ints, Padding
from fleet.nn.layer.layers import Layer, wrong

_Function = Callable[..., Variable]


class _ConvNd(Layer):
    """`given` has the arguments of a subclass's constructor."""

    def __init__(self, function: _Function, dimensions: int, given: dict[str, Any]) -> None:
        super().__init__()
        self._function = function
        self._in_channels, self._out_channels = given["in_channels"], given["out_channels"]
        self._stride, self._padding = given["stride"], given["padding"]
        self._dilation, self._groups = given["dilation"], given["groups"]
        self._data_format = given["data_format"]
        size = given["kernel_size"]
        self._kernel_size = list(size) if hasattr(size, "__len__") else [size] * dimensions
        title = type(self).__name__
        if len(self._kernel_size) != dimensions:
            raise wrong(f"{title} needs one kernel_size or {dimensions}, not {size}")
        if (
            self._groups < 1
            or self._in_channels % self._groups
            or self._out_channels % self._groups
        ):
            raise wrong(
                f"{title} cannot divide {self._in_channels} and {self._out_channels} channels "
                f"into {self._groups} groups"
            )
        if given["weight_attr"] is False:
            raise wrong(f"{title} cannot leave out its weight")
        self.weight = self._create_weight(given["weight_attr"])
        self.bias = self.create_parameter([self._out_channels], given["bias_attr"], is_bias=True)

    def _create_weight(self, attr: Attr) -> Any:
        raise NotImplementedError

    def _convolve(self, x: Variable, **options: Any) -> Variable:
        return self._function(
            x,
            self.weight,
            self.bias,
            self._stride,
            dilation=self._dilation,
            groups=self._groups,
            data_format=self._data_format,
            **options,
        )

    def extra_repr(self) -> str:
        return (
            f"{self._in_channels}, {self._out_channels}, kernel_size={self._kernel_size}, "
            f"stride={self._stride}, padding={self._padding}"
        )


class _Conv(_ConvNd):
    def __init__(self, function: _Function, dimensions: int, given: dict[str, Any]) -> None:
        mode = given["padding_mode"]
        if mode not in ("zeros", "reflect", "replicate", "circular"):
            raise wrong(f"padding_mode is zeros, reflect, replicate or circular, not {mode!r}")
        if mode != "zeros" and not isinstance(given["padding"], int):
            raise TypeError(f"padding_mode {mode} needs one integer, not {given['padding']!r}")
        super().__init__(function, dimensions, given)
        self._padding_mode = mode

    def _create_weight(self, attr: Attr) -> Any:
        shape = [self._out_channels, self._in_channels // self._groups, *self._kernel_size]
        # Paddle's fan counts the channels of all groups.
        first = initializer.KaimingNormal(self._in_channels * math.prod(self._kernel_size))
        return self.create_parameter(shape, attr, default_initializer=first)

    def forward(self, x: Variable) -> Variable:
        if self._padding_mode == "zeros":
            return self._convolve(x, padding=self._padding)
        amounts = [self._padding] * (2 * len(self._kernel_size))
        return self._convolve(functional.pad(x, amounts, self._padding_mode, 0, self._data_format))


class _ConvTranspose(_ConvNd):
    def __init__(self, function: _Function, dimensions: int, given: dict[str, Any]) -> None:
        super().__init__(function, dimensions, given)
        self.output_padding = given["output_padding"]

    def _create_weight(self, attr: Attr) -> Any:
        shape = [self._in_channels, self._out_channels // self._groups, *self._kernel_size]
        return self.create_parameter(shape, attr)

    def forward(self, x: Variable, output_size: Any = None) -> Variable:
        """An `output_size` takes the place of `output_padding`."""
        extra = self.output_padding if output_size is None else 0
        return self._convolve(
            x, padding=self._padding, output_padding=extra, output_size=output_size
        )


class Conv1D(_Conv):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Padding = 0,
        dilation: Ints = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCL",
    ) -> None:
        super().__init__(functional.conv1d, 1, locals())


class Conv1DTranspose(_ConvTranspose):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Padding = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        dilation: Ints = 1,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCL",
    ) -> None:
        super().__init__(functional.conv1d_transpose, 1, locals())


class Conv2D(_Conv):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Padding = 0,
        dilation: Ints = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__(functional.conv2d, 2, locals())


class Conv2DTranspose(_ConvTranspose):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Padding = 0,
        output_padding: Ints = 0,
        dilation: Ints = 1,
        groups: int = 1,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__(functional.conv2d_transpose, 2, locals())


class Conv3D(_Conv):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Padding = 0,
        dilation: Ints = 1,
        groups: int = 1,
        padding_mode: str = "zeros",
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCDHW",
    ) -> None:
        super().__init__(functional.conv3d, 3, locals())


class Conv3DTranspose(_ConvTranspose):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Padding = 0,
        output_padding: Ints = 0,
        dilation: Ints = 1,
        groups: int = 1,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCDHW",
    ) -> None:
        super().__init__(functional.conv3d_transpose, 3, locals())
