from collections.abc import Sequence

from fleet._core import Variable
from fleet._core.layers import *
from fleet._core.optimizers.schedules import *


def flatten(x: Variable, axis: int = 1, name: str | None = None) -> Variable:
    """A matrix, whose columns begin at `axis`."""
    return flatten_range(flatten_range(x, axis, -1), 0, -2, name)


def expand(x: Variable, expand_times: Sequence[int], name: str | None = None) -> Variable:
    return tile(x, expand_times, name)
