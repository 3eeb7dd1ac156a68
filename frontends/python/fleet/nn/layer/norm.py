"""The norms."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from numpy.typing import DTypeLike

from fleet._core import ParamAttr, Variable, layers, networks
from fleet._param_attr import Attr
from fleet.nn import functional, initializer
from fleet.nn.layer.applied import Applied, Name
from fleet.nn.layer.layers import Layer, wrong


class _Norm(Layer):
    _RANKS: ClassVar[tuple[int, ...]] = ()  # Those that the input may have. Empty means any.

    def _create_scale(self, size: int, attr: Attr, dtype: DTypeLike | None = None) -> Any:
        return self.create_parameter([size], attr, dtype, False, initializer.Constant(1))

    def _create_fixed(
        self, size: int, value: float, name: Name = None, is_bias: bool = False
    ) -> Any:
        attr = ParamAttr(name, initializer.Constant(value), trainable=False)
        return self.create_parameter([size], attr, "float32", is_bias)

    def _require_rank(self, x: Variable) -> None:
        if self._RANKS and len(x.shape) not in self._RANKS:
            ranks = " or ".join(map(str, self._RANKS))
            raise wrong(
                f"{type(self).__name__} needs {ranks} dimensions, not the shape {list(x.shape)}"
            )


class _BatchNormBase(_Norm):
    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCHW",
        use_global_stats: bool | None = None,
        name: Name = None,
    ) -> None:
        super().__init__()
        self._num_features, self._momentum, self._epsilon = num_features, momentum, epsilon
        self._data_format, self._use_global_stats = data_format, use_global_stats
        self.weight = self._create_scale(num_features, weight_attr, "float32")
        self.bias = self.create_parameter([num_features], bias_attr, "float32", is_bias=True)
        mean, variance = self._names_of_statistics(name)
        self._mean = self._create_fixed(num_features, 0, mean)
        self._variance = self._create_fixed(num_features, 1, variance)

    def _names_of_statistics(self, name: Name) -> tuple[Name, Name]:
        return (f"{name}_mean", f"{name}_variance") if name else (None, None)

    def _normalize(self, x: Variable, training: bool) -> Variable:
        self._require_rank(x)
        return functional.batch_norm(
            x,
            self._mean,
            self._variance,
            self.weight,
            self.bias,
            training,
            self._momentum,
            self._epsilon,
            self._data_format,
            self._use_global_stats,
        )

    def forward(self, input: Variable) -> Variable:
        return self._normalize(input, self.training)

    def extra_repr(self) -> str:
        return (
            f"num_features={self._num_features}, momentum={self._momentum}, epsilon={self._epsilon}"
        )


class BatchNorm1D(_BatchNormBase):
    _RANKS = (2, 3)

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCL",
        use_global_stats: bool | None = None,
        name: Name = None,
    ) -> None:
        super().__init__(
            num_features,
            momentum,
            epsilon,
            weight_attr,
            bias_attr,
            data_format,
            use_global_stats,
            name,
        )


class BatchNorm2D(_BatchNormBase):
    _RANKS = (4,)


class BatchNorm3D(_BatchNormBase):
    _RANKS = (5,)

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCDHW",
        use_global_stats: bool | None = None,
        name: Name = None,
    ) -> None:
        super().__init__(
            num_features,
            momentum,
            epsilon,
            weight_attr,
            bias_attr,
            data_format,
            use_global_stats,
            name,
        )


class SyncBatchNorm(_BatchNormBase):
    """In a synchronous job, every batch norm of Fleet's covers the samples of all trainers."""

    def __init__(
        self,
        num_features: int,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCHW",
        name: Name = None,
    ) -> None:
        super().__init__(
            num_features, momentum, epsilon, weight_attr, bias_attr, data_format, None, name
        )

    @classmethod
    def convert_sync_batchnorm(cls, layer: Layer) -> Layer:
        """There is nothing to convert."""
        return layer


class BatchNorm(_BatchNormBase):
    """Paddle 1's batch norm, for any rank and with an activation."""

    def __init__(
        self,
        num_channels: int,
        act: str | None = None,
        is_test: bool = False,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        param_attr: Attr = None,
        bias_attr: Attr = None,
        dtype: DTypeLike = "float32",
        data_layout: str = "NCHW",
        in_place: bool = False,
        moving_mean_name: Name = None,
        moving_variance_name: Name = None,
        do_model_average_for_mean_and_var: bool = True,
        use_global_stats: bool = False,
        trainable_statistics: bool = False,
    ) -> None:
        if in_place or trainable_statistics:
            raise wrong("Fleet's BatchNorm lacks in_place and trainable_statistics")
        if str(dtype) == "float64":
            raise TypeError("Fleet has no float64")
        self._names = moving_mean_name, moving_variance_name
        super().__init__(
            num_channels,
            momentum,
            epsilon,
            param_attr,
            bias_attr,
            data_layout,
            use_global_stats or None,
        )
        self._act, self._is_test = act, is_test

    def _names_of_statistics(self, name: Name) -> tuple[Name, Name]:
        return self._names

    def forward(self, input: Variable) -> Variable:
        y = self._normalize(input, self.training and not self._is_test)
        return y if self._act is None else layers.elementwise_add(y, 0.0, act=self._act)


class _InstanceNormBase(_Norm):
    """As in Paddle, it keeps no running statistics, and so `momentum` has nothing to act on."""

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-5,
        momentum: float = 0.9,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCHW",
        name: Name = None,
    ) -> None:
        super().__init__()
        self._epsilon, self._data_format, self._name = epsilon, data_format, name
        self.scale = self._create_scale(num_features, weight_attr)
        self.bias = self.create_parameter([num_features], bias_attr, is_bias=True)

    def forward(self, input: Variable) -> Variable:
        self._require_rank(input)
        return functional.instance_norm(
            input,
            weight=self.scale,
            bias=self.bias,
            eps=self._epsilon,
            data_format=self._data_format,
            name=self._name,
        )


class InstanceNorm1D(_InstanceNormBase):
    _RANKS = (2, 3)

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-5,
        momentum: float = 0.9,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCL",
        name: Name = None,
    ) -> None:
        super().__init__(num_features, epsilon, momentum, weight_attr, bias_attr, data_format, name)


class InstanceNorm2D(_InstanceNormBase):
    _RANKS = (4,)


class InstanceNorm3D(_InstanceNormBase):
    _RANKS = (5,)

    def __init__(
        self,
        num_features: int,
        epsilon: float = 1e-5,
        momentum: float = 0.9,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCDHW",
        name: Name = None,
    ) -> None:
        super().__init__(num_features, epsilon, momentum, weight_attr, bias_attr, data_format, name)


class GroupNorm(_Norm):
    """A weight or a bias that is left out is a frozen parameter, as in Paddle."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        epsilon: float = 1e-5,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        data_format: str = "NCHW",
        name: Name = None,
    ) -> None:
        super().__init__()
        self._num_groups, self._epsilon = num_groups, epsilon
        self._data_format, self._name = data_format, name
        size = num_channels
        self.weight = (
            self._create_fixed(size, 1)
            if weight_attr is False
            else self._create_scale(size, weight_attr)
        )
        self.bias = (
            self._create_fixed(size, 0, is_bias=True)
            if bias_attr is False
            else self.create_parameter([size], bias_attr, is_bias=True)
        )

    def forward(self, input: Variable) -> Variable:
        return functional.group_norm(
            input,
            self._num_groups,
            epsilon=self._epsilon,
            weight=self.weight,
            bias=self.bias,
            data_format=self._data_format,
            name=self._name,
        )


class _TrailingNorm(_Norm):
    """Normalises over the last dimensions. The weight is a vector of all their elements."""

    def __init__(
        self, shape: int | Sequence[int], epsilon: float, weight_attr: Attr, name: Name
    ) -> None:
        super().__init__()
        self._normalized_shape = list(shape) if isinstance(shape, Sequence) else [shape]
        self._epsilon, self._name = epsilon, name
        self.weight = self._create_scale(math.prod(self._normalized_shape), weight_attr)

    def extra_repr(self) -> str:
        return f"normalized_shape={self._normalized_shape}, epsilon={self._epsilon}"


class LayerNorm(_TrailingNorm):
    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        epsilon: float = 1e-5,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        name: Name = None,
    ) -> None:
        super().__init__(normalized_shape, epsilon, weight_attr, name)
        size = math.prod(self._normalized_shape)
        self.bias = self.create_parameter([size], bias_attr, is_bias=True)

    def forward(self, input: Variable) -> Variable:
        return functional.layer_norm(
            input, self._normalized_shape, self.weight, self.bias, self._epsilon, self._name
        )


class RMSNorm(_TrailingNorm):
    """Divides by the root of the mean square. Paddle 2.6 lacks it."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        epsilon: float = 1e-5,
        weight_attr: Attr = None,
        name: Name = None,
    ) -> None:
        super().__init__(normalized_shape, epsilon, weight_attr, name)

    def forward(self, input: Variable) -> Variable:
        return functional.rms_norm(
            input, self._normalized_shape, self.weight, self._epsilon, self._name
        )


class LocalResponseNorm(Applied):
    def __init__(
        self,
        size: int,
        alpha: float = 1e-4,
        beta: float = 0.75,
        k: float = 1.0,
        data_format: str = "NCHW",
        name: Name = None,
    ) -> None:
        super().__init__(functional.local_response_norm, locals())


class SpectralNorm(Layer):
    """Divides a weight by an estimate of its largest singular value.

    Each step starts from the same two vectors. `nn.utils.spectral_norm` keeps improving them.
    """

    def __init__(
        self,
        weight_shape: Sequence[int],
        dim: int = 0,
        power_iters: int = 1,
        eps: float = 1e-12,
        dtype: DTypeLike = "float32",
    ) -> None:
        super().__init__()
        if not 0 <= dim < len(weight_shape):
            raise wrong(f"a weight of shape {list(weight_shape)} has no dimension {dim}")
        self._dim, self._power_iters, self._eps = dim, power_iters, eps
        rows, attr = weight_shape[dim], ParamAttr(trainable=False)
        self.weight_u, self.weight_v = (
            self.create_parameter([size], attr, dtype, default_initializer=initializer.Normal())
            for size in (rows, math.prod(weight_shape) // rows)
        )

    def forward(self, x: Variable) -> Variable:
        return networks.spectral_norm(
            x, self.weight_u, self.weight_v, self._dim, self._power_iters, self._eps
        )
