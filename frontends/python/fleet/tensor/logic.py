"""Comparisons, and logical and bitwise operations."""

from collections.abc import Callable
from typing import Any

from fleet._core import Variable, functions, tensors
from fleet.tensor._arguments import Name, Operand, checked, titled
from fleet.tensor._promotion import promoted
from fleet.tensor.creation import assign


def _into(out: Variable | None, result: Variable) -> Variable:
    return result if out is None else assign(result, out)


def _comparison(title: str, layer: Callable[[Any, Any], Variable]) -> Callable[..., Variable]:
    def function(x: Variable, y: Operand, name: Name = None) -> Variable:
        return layer(*promoted(x, y))

    return titled(title, function)


def _connective(title: str, layer: Callable[[Any, Any], Variable]) -> Callable[..., Variable]:
    def function(
        x: Variable, y: Variable, out: Variable | None = None, name: Name = None
    ) -> Variable:
        return _into(out, layer(x, y))

    return titled(title, function)


equal = _comparison("equal", functions.equal)
not_equal = _comparison("not_equal", functions.not_equal)
less_than = _comparison("less_than", functions.less_than)
less_equal = _comparison("less_equal", functions.less_equal)
greater_than = _comparison("greater_than", functions.greater_than)
greater_equal = _comparison("greater_equal", functions.greater_equal)
logical_and = _connective("logical_and", functions.logical_and)
logical_or = _connective("logical_or", functions.logical_or)
logical_xor = _connective("logical_xor", functions.logical_xor)
bitwise_and = _connective("bitwise_and", tensors.bitwise_and)
bitwise_or = _connective("bitwise_or", tensors.bitwise_or)
bitwise_xor = _connective("bitwise_xor", tensors.bitwise_xor)


@checked
def logical_not(x: Variable, out: Variable | None = None, name: Name = None) -> Variable:
    return _into(out, functions.logical_not(x))


@checked
def bitwise_not(x: Variable, out: Variable | None = None, name: Name = None) -> Variable:
    return _into(out, tensors.bitwise_not(x))


@checked
def isclose(
    x: Variable,
    y: Variable,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
    name: Name = None,
) -> Variable:
    return functions.is_close(x, y, rtol, atol, equal_nan)


@checked
def allclose(
    x: Variable,
    y: Variable,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
    name: Name = None,
) -> Variable:
    return functions.reduce_all(functions.is_close(x, y, rtol, atol, equal_nan), [], False)


@checked
def equal_all(x: Variable, y: Variable, name: Name = None) -> Variable:
    pairs = zip(x.shape, y.shape, strict=False)
    if x.ndim != y.ndim or any(m != n and -1 not in (m, n) for m, n in pairs):
        return tensors.full([], 0, "bool")
    return functions.reduce_all(functions.equal(x, y), [], False)
