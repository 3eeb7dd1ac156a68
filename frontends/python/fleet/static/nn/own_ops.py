"""Ops that a script defines: by their gradient, or by a function that NumPy computes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleet._core import Variable, control
from fleet.tensor._arguments import refuse

_Variables = Variable | Sequence[Variable] | None


def _listed(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if isinstance(given, list | tuple) else [given]


def static_pylayer(
    forward_fn: Callable[..., Any],
    inputs: Sequence[Variable],
    backward_fn: Callable[..., Any] | None = None,
    name: str | None = None,
) -> Any:
    """The results of `forward_fn`. `backward_fn` makes the inputs' gradients of the results'.

    Without `backward_fn`, no gradient flows through the results.
    """
    if not callable(forward_fn) or not (backward_fn is None or callable(backward_fn)):
        refuse("static_pylayer", "forward_fn and backward_fn must be callable", TypeError)
    if not isinstance(inputs, list | tuple):
        refuse("static_pylayer", f"inputs must be a list of Variables, not {inputs!r}", TypeError)

    def backward(gradients: list[Variable | None]) -> list[Variable | None]:
        found = [] if backward_fn is None else _listed(backward_fn(*gradients))
        if not all(isinstance(each, Variable | None) for each in found):
            refuse(
                "static_pylayer",
                "backward_fn must give a Variable or None for each input",
                TypeError,
            )
        return found

    given = forward_fn(*inputs)
    if given is None:
        return None
    results = control.custom_gradient(_listed(given), inputs if backward_fn else [], backward)
    return type(given)(results) if isinstance(given, list | tuple) else results[0]


def _call(
    function: Callable[..., Any], inputs: Sequence[Variable | None], like: Sequence[Variable]
) -> list[Variable]:
    """`function` gets None for each input that is None, and may give None for zeros."""
    title = getattr(function, "__name__", "py_func")
    is_given = [each is not None for each in inputs]

    def run(arrays: list[NDArray[Any]], results: list[NDArray[Any]]) -> None:
        rest = iter(arrays)
        returned = function(*(next(rest) if given else None for given in is_given))
        if not results:
            return
        values = list(returned) if isinstance(returned, list | tuple) else [returned]
        if len(values) != len(results):
            raise ValueError(
                f"py_func: {title} must give {len(results)} results, not {len(values)}"
            )
        for value, result in zip(values, results, strict=True):
            if value is None:
                continue
            array = np.asarray(value)
            fits = np.can_cast(array.dtype, result.dtype, "same_kind")
            if not fits or array.squeeze().shape != result.squeeze().shape:
                raise ValueError(
                    f"py_func: {title} must give {result.dtype} {list(result.shape)}, "
                    f"not {array.dtype} {list(array.shape)}"
                )
            result[...] = array.reshape(result.shape)

    return control.py_func(title, run, [each for each in inputs if each is not None], like)


def py_func(
    func: Callable[..., Any],
    x: _Variables,
    out: _Variables,
    backward_func: Callable[..., Any] | None = None,
    skip_vars_in_backward_input: _Variables = None,
) -> _Variables:
    """Calls `func` with the arrays of `x` while a step runs. `out` then stands for its results.

    `out` gives their types and shapes. `backward_func` gets the inputs and the results that are not
    skipped and then the results' gradients, and returns the inputs' gradients.
    """
    if not callable(func) or not (backward_func is None or callable(backward_func)):
        refuse("py_func", "func and backward_func must be callable", TypeError)
    inputs, outputs, skipped = _listed(x), _listed(out), _listed(skip_vars_in_backward_input)
    if not all(isinstance(each, Variable) for each in inputs + outputs + skipped):
        refuse("py_func", "x, out and skip_vars_in_backward_input must be Variables", TypeError)
    names = [each.name for each in inputs + outputs]
    left_out = {each.name for each in skipped}
    for name in sorted(left_out - set(names)):
        refuse("py_func", f"'{name}' is to be skipped, but is neither in x nor in out")
    results = _call(func, inputs, outputs)
    if backward_func is not None and results:
        kept = [v for v, name in zip(inputs + results, names, strict=True) if name not in left_out]
        results = control.custom_gradient(
            results, inputs, lambda gradients: _call(backward_func, kept + gradients, inputs)
        )
    for output, result in zip(outputs, results, strict=True):
        output._become(result)
    return out


def Print(  # noqa: N802
    input: Variable,
    first_n: int = -1,
    message: str | None = None,
    summarize: int = 20,
    print_tensor_name: bool = True,
    print_tensor_type: bool = True,
    print_tensor_shape: bool = True,
    print_tensor_layout: bool = True,
    print_tensor_lod: bool = True,
    print_phase: str = "both",
) -> Variable:
    """Returns `input`, and prints it or its gradient in each step. It has no layout and no LoD."""
    phase = str(print_phase).lower()
    if phase not in ("forward", "backward", "both"):
        refuse("Print", f"print_phase must be forward, backward or both, not {print_phase!r}")
    shown = print_tensor_name, print_tensor_type, print_tensor_shape
    phases = phase != "backward", phase != "forward"
    return control.Print(input, message or "", first_n, summarize, *shown, *phases)
