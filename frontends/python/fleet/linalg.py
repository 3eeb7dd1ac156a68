"""Paddle's `linalg`, without the decompositions and solvers."""

import functools
from collections.abc import Sequence

from fleet._core import Variable, functions, layers
from fleet.tensor._arguments import Name, checked, refuse, variables_of
from fleet.tensor.linalg import norm


@checked
def multi_dot(x: Sequence[Variable], name: Name = None) -> Variable:
    """Multiplies from left to right."""
    return functools.reduce(layers.matmul, variables_of(x, "multi_dot"))


@checked
def matrix_power(x: Variable, n: int, name: Name = None) -> Variable:
    return functions.matrix_power(x, n)


def _as_rows(x: Variable, rowvar: bool, function: str) -> Variable:
    if x.ndim not in (1, 2):
        refuse(function, f"x must be a vector or a matrix, but has shape {list(x.shape)}")
    if x.ndim == 1:
        return layers.unsqueeze(x, 0)
    return x if rowvar or x.shape[0] == 1 else layers.transpose(x, [1, 0])


@checked
def cov(
    x: Variable,
    rowvar: bool = True,
    ddof: bool = True,
    fweights: Variable | None = None,
    aweights: Variable | None = None,
    name: Name = None,
) -> Variable:
    if fweights is not None or aweights is not None:
        refuse("cov", "Fleet lacks fweights and aweights")
    return layers.squeeze(functions.covariance(_as_rows(x, rowvar, "cov"), int(ddof)), None)


@checked
def corrcoef(x: Variable, rowvar: bool = True, name: Name = None) -> Variable:
    return layers.squeeze(functions.correlation(_as_rows(x, rowvar, "corrcoef")), None)
