"""How parameters get their first values."""

from numpy.typing import ArrayLike

from fleet._core import Initializer
from fleet._core import initializers as _rules
from fleet._core.initializers import set_global_initializer


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a deviation that makes up for an activation. `param` is a leaky slope."""
    return _rules.calculate_gain(nonlinearity, 0.01 if param is None else param)


class Constant(Initializer):
    def __init__(self, value: float = 0.0) -> None:
        super().__init__(_rules.Constant(value))


class Uniform(Initializer):
    def __init__(self, low: float = -1.0, high: float = 1.0, name: str | None = None) -> None:
        super().__init__(_rules.Uniform(low, high))


class Normal(Initializer):
    def __init__(self, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> None:
        super().__init__(_rules.Normal(mean, std))


class TruncatedNormal(Initializer):
    """The part of Normal that lies within two `std` of the mean."""

    def __init__(self, mean: float = 0.0, std: float = 1.0, name: str | None = None) -> None:
        super().__init__(_rules.TruncatedNormal(mean, std))


class XavierUniform(Initializer):
    def __init__(
        self, fan_in: float | None = None, fan_out: float | None = None, name: str | None = None
    ) -> None:
        super().__init__(_rules.Xavier(True, fan_in, fan_out))


class XavierNormal(Initializer):
    def __init__(
        self, fan_in: float | None = None, fan_out: float | None = None, name: str | None = None
    ) -> None:
        super().__init__(_rules.Xavier(False, fan_in, fan_out))


class KaimingUniform(Initializer):
    def __init__(
        self, fan_in: float | None = None, negative_slope: float = 0.0, nonlinearity: str = "relu"
    ) -> None:
        super().__init__(_rules.MSRA(True, fan_in, calculate_gain(nonlinearity, negative_slope)))


class KaimingNormal(Initializer):
    def __init__(
        self, fan_in: float | None = None, negative_slope: float = 0.0, nonlinearity: str = "relu"
    ) -> None:
        super().__init__(_rules.MSRA(False, fan_in, calculate_gain(nonlinearity, negative_slope)))


class Assign(Initializer):
    def __init__(self, value: ArrayLike, name: str | None = None) -> None:
        super().__init__(_rules.Assign(value))


class Bilinear(Initializer):
    """Square filters with which a transposed convolution interpolates."""

    def __init__(self) -> None:
        super().__init__(_rules.Bilinear())


class Dirac(Initializer):
    """Filters with which a convolution passes on as many of its channels as it can."""

    def __init__(self, groups: int = 1, name: str | None = None) -> None:
        super().__init__(_rules.Dirac(groups))


class Orthogonal(Initializer):
    def __init__(self, gain: float = 1.0, name: str | None = None) -> None:
        super().__init__(_rules.Orthogonal(gain))


# Paddle 1's classes. A `seed` other than 0 chooses the numbers in place of the parameter's name.


class ConstantInitializer(Initializer):
    def __init__(self, value: float = 0.0, force_cpu: bool = False) -> None:
        """A startup program always runs on the CPU."""
        super().__init__(_rules.Constant(value))


class UniformInitializer(Initializer):
    def __init__(self, low: float = -1.0, high: float = 1.0, seed: int = 0) -> None:
        super().__init__(_rules.Uniform(low, high), seed)


class NormalInitializer(Initializer):
    def __init__(self, loc: float = 0.0, scale: float = 1.0, seed: int = 0) -> None:
        super().__init__(_rules.Normal(loc, scale), seed)


class TruncatedNormalInitializer(Initializer):
    def __init__(self, loc: float = 0.0, scale: float = 1.0, seed: int = 0) -> None:
        super().__init__(_rules.TruncatedNormal(loc, scale), seed)


class XavierInitializer(Initializer):
    def __init__(
        self,
        uniform: bool = True,
        fan_in: float | None = None,
        fan_out: float | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(_rules.Xavier(uniform, fan_in, fan_out), seed)


class MSRAInitializer(Initializer):
    def __init__(
        self,
        uniform: bool = True,
        fan_in: float | None = None,
        seed: int = 0,
        negative_slope: float = 0.0,
        nonlinearity: str = "relu",
    ) -> None:
        gain = calculate_gain(nonlinearity, negative_slope)
        super().__init__(_rules.MSRA(uniform, fan_in, gain), seed)


NumpyArrayInitializer = Assign
