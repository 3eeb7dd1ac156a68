from functools import partial

from fleet._core import Initializer, initializers
from fleet._core.initializers import Constant, Uniform

XavierUniform, XavierNormal = (
    partial(initializers.Xavier, True),
    partial(initializers.Xavier, False),
)
KaimingUniform, KaimingNormal = partial(initializers.MSRA, True), partial(initializers.MSRA, False)


def Normal(mean: float = 0, std: float = 1) -> Initializer:  # noqa: N802
    return initializers.Normal(mean, std)
