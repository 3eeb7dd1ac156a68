"""A Variable's operators, properties and methods, to which its binding turns."""

import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fleet import _missing, linalg, tensor
from fleet._core import Variable, functions, layers, tensors
from fleet.tensor import _subscripts
from fleet.tensor._arguments import INTEGERS, is_number, refuse
from fleet.tensor._promotion import as_floats, promoted


def _takes_variable_first(function: Callable[..., Any]) -> bool:
    parameters = list(inspect.signature(function).parameters.values())
    return len(parameters) > 0 and parameters[0].annotation is Variable


def _item(x: Variable) -> Variable:
    if any(size != 1 for size in x.shape):
        refuse("item", f"the Variable must have one element, but has shape {list(x.shape)}")
    return x


def _detached(x: Variable) -> Variable:
    result = tensors.detach(x)
    result.stop_gradient = True
    return result


# Other modules add theirs.
METHODS: dict[str, Callable[..., Any]] = {
    name: function
    for name, function in (vars(tensor) | vars(linalg)).items()
    if inspect.isfunction(function) and not name.startswith("_") and _takes_variable_first(function)
} | {
    "astype": tensor.cast,
    "cpu": tensor.clone,
    "detach": _detached,
    "dim": lambda x: x.ndim,
    "element_size": lambda x: 2 if x.dtype == "bfloat16" else np.dtype(x.dtype).itemsize,
    "item": _item,
    "ndimension": lambda x: x.ndim,
    "sigmoid": layers.sigmoid,
    "size": tensor.numel,
    "to_string": lambda x, throw_on_error=True, with_details=False: repr(x),
}
PROPERTIES: dict[str, Callable[[Variable], Any]] = {
    "T": lambda x: layers.transpose(x, list(range(x.ndim))[::-1]),
    "grad_name": lambda x: x.name + "@GRAD",
    "persistable": lambda x: x._is_stored(),
}


def attribute(x: Variable, name: str) -> Any:
    if name in PROPERTIES:
        return PROPERTIES[name](x)
    if name not in METHODS:
        raise _missing.attribute_error("Variable", name, [*METHODS, *PROPERTIES, *dir(x)])
    return functools.partial(METHODS[name], x)


def _quotient(x: Any, y: Any) -> Variable:
    return functions.divide(
        *(as_floats(own) if isinstance(own, Variable) else own for own in (x, y))
    )


_OPERATORS: dict[str, Callable[[Any, Any], Variable]] = {
    "add": functions.add,
    "sub": functions.subtract,
    "mul": functions.multiply,
    "truediv": _quotient,
    "floordiv": tensors.floor_divide,
    "mod": tensors.remainder,
    "pow": functions.power,
    "matmul": tensor.matmul,
    "and": tensors.bitwise_and,
    "or": tensors.bitwise_or,
    "xor": tensors.bitwise_xor,
    "eq": functions.equal,
    "ne": functions.not_equal,
    "lt": functions.less_than,
    "le": functions.less_equal,
    "gt": functions.greater_than,
    "ge": functions.greater_equal,
}


def operate(name: str, x: Variable, other: Any, is_reflected: bool) -> Any:
    if not is_number(other) and not isinstance(other, Variable | np.ndarray | tensors.Size):
        return NotImplemented
    first, second = promoted(x, other, mixes_kinds=True)
    result = _OPERATORS[name](*((second, first) if is_reflected else (first, second)))
    is_step = name == "add" or (name == "sub" and not is_reflected)
    if is_step and type(other) is int and x.dtype in INTEGERS:
        _subscripts.note_sum(result, x, other if name == "add" else -other)
    return result


def iterate(x: Variable) -> Iterator[Variable]:
    if x.ndim == 0 or x._stated_shape[0] < 0:
        refuse("iter", f"the first size of {list(x.shape)} is not fixed", TypeError)
    return (x[k] for k in range(x._stated_shape[0]))


def set_item(x: Variable, index: Any, values: Any) -> None:
    tensor.assign(_subscripts.write(x, index, values), x)


get_item = _subscripts.read
negate, invert, magnitude = tensor.neg, tensor.bitwise_not, tensor.abs
