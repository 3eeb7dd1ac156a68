"""What Paddle 1's layers do with their results."""

from fleet._core import Variable
from fleet._core import programs as _programs
from fleet.static.nn._owner import activated
from fleet.tensor import assign
from fleet.tensor._arguments import Name


def as_vector(x: Variable) -> Variable:
    """A scalar is fetched with the shape [1], and so is a scalar that is computed from it."""
    if not x.shape:
        _programs.fetch_as_vector(x)
    return x


def with_act(function: str, x: Variable, act: Name) -> Variable:
    return x if act is None else activated(function, x, act, None)


def into(out: Variable | None, x: Variable) -> Variable:
    return x if out is None else assign(x, out)
