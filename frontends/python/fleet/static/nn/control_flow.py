"""Branches and loops. Their functions take and give Variables, alone or in lists and dicts."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from fleet import tensor
from fleet._core import Variable, control
from fleet.tensor._arguments import refuse

Branch = Callable[[], Any]


def _flatten(layer: str, nested: Any) -> tuple[list[Variable], Any]:
    """The Variables, and the structure with `...` in their places. A number becomes a Variable."""
    leaves: list[Variable] = []

    def outline(item: Any) -> Any:
        if isinstance(item, list | tuple):
            parts = [outline(each) for each in item]
            return parts if isinstance(item, list) else tuple(parts)
        if isinstance(item, dict):
            return {key: outline(item[key]) for key in sorted(item)}
        if item is None:
            return None
        if not isinstance(item, Variable | int | float) and not hasattr(item, "__array__"):
            refuse(
                layer, f"expected Variables, alone or in lists and dicts, not {item!r}", TypeError
            )
        leaves.append(item if isinstance(item, Variable) else tensor.to_tensor(item))
        return ...

    return leaves, outline(nested)


def _fill(outline: Any, leaves: Iterator[Variable]) -> Any:
    if isinstance(outline, list | tuple):
        return type(outline)(_fill(each, leaves) for each in outline)
    if isinstance(outline, dict):
        return {key: _fill(each, leaves) for key, each in outline.items()}
    return None if outline is None else next(leaves)


def _shown(outline: Any) -> str:
    """Lists and tuples count as alike."""
    text = repr(outline).replace("Ellipsis", "Variable").replace(",)", ")")
    return text.replace("(", "[").replace(")", "]")


def _require_callable(layer: str, **functions: Any) -> None:
    for name, function in functions.items():
        if not callable(function):
            refuse(layer, f"{name} must be callable, not {function!r}", TypeError)


def cond(
    pred: Variable,
    true_fn: Branch | None = None,
    false_fn: Branch | None = None,
    name: str | None = None,
    return_names: Sequence[str] | None = None,
) -> Any:
    """Runs the layers of only one of the two functions in each step."""
    outlines = []

    def build(function: Branch | None) -> list[Variable]:
        leaves, outline = _flatten("cond", None if function is None else function())
        outlines.append(outline)
        first, last = _shown(outlines[0]), _shown(outline)
        if first != last:
            what = ", ".join(return_names or ["results"])
            refuse("cond", f"the branches must give their {what} alike, not as {first} and {last}")
        return leaves

    _require_callable("cond", true_fn=true_fn or list, false_fn=false_fn or list)
    results = control.cond(pred, partial(build, true_fn), partial(build, false_fn))
    return _fill(outlines[0], iter(results))


def _first_of(pairs: Sequence[tuple[Variable, Branch]], default: Branch) -> Any:
    return cond(*pairs[0], partial(_first_of, pairs[1:], default)) if pairs else default()


def case(
    pred_fn_pairs: Sequence[tuple[Variable, Branch]],
    default: Branch | None = None,
    name: str | None = None,
) -> Any:
    """Runs the function of the first true predicate, or else `default`, or else the last one."""
    pairs = list(pred_fn_pairs) if isinstance(pred_fn_pairs, list | tuple) else []
    if not pairs or any(not isinstance(pair, tuple) or len(pair) != 2 for pair in pairs):
        refuse("case", "pred_fn_pairs must be a list of (predicate, function) tuples", TypeError)
    fallback = pairs.pop()[1] if default is None else default
    _require_callable("case", default=fallback)
    return _first_of(pairs, fallback)


def switch_case(
    branch_index: Variable,
    branch_fns: dict[int, Branch] | Sequence[Branch] | Sequence[tuple[int, Branch]],
    default: Branch | None = None,
    name: str | None = None,
) -> Any:
    """Runs the function with that number, or else `default`, or else that of the largest number."""
    if not isinstance(branch_index, Variable) or "int" not in str(branch_index.dtype):
        refuse("switch_case", f"branch_index must hold an integer, not {branch_index!r}", TypeError)
    given: list[Any] = list(branch_fns.items() if isinstance(branch_fns, dict) else branch_fns)
    pairs = list(enumerate(given)) if all(map(callable, given)) else given
    if not pairs or any(
        not isinstance(pair, tuple) or len(pair) != 2 or not isinstance(pair[0], int)
        for pair in pairs
    ):
        refuse(
            "switch_case", "branch_fns must list functions or (integer, function) tuples", TypeError
        )
    functions = dict(pairs)
    if len(functions) < len(pairs):
        refuse("switch_case", "two of branch_fns have the same number")
    return case([(branch_index == key, functions[key]) for key in sorted(functions)], default)


def while_loop(
    cond: Callable[..., Variable],
    body: Callable[..., Any],
    loop_vars: Sequence[Any],
    is_test: bool = False,
    name: str | None = None,
) -> Any:
    """Replaces `loop_vars` with what `body` makes of them, while `cond` gives true.

    The loop keeps nothing for a backward pass, so `is_test` holds whether it is set or not.
    """
    _require_callable("while_loop", cond=cond, body=body)
    if not isinstance(loop_vars, list | tuple):
        refuse("while_loop", f"loop_vars must be a list, not {loop_vars!r}", TypeError)
    leaves, outline = _flatten("while_loop", loop_vars)

    def test(values: list[Variable]) -> Variable:
        result = cond(*_fill(outline, iter(values)))
        if not isinstance(result, Variable):
            refuse("while_loop", f"cond must give a Variable, not {result!r}", TypeError)
        return result

    def advance(values: list[Variable]) -> list[Variable]:
        result = body(*_fill(outline, iter(values)))
        after, own = _flatten(
            "while_loop", result if isinstance(result, list | tuple) else [result]
        )
        if _shown(own) != _shown(outline):
            refuse("while_loop", f"the body must give {_shown(outline)}, not {_shown(own)}")
        return after

    return _fill(outline, iter(control.while_loop(test, advance, leaves)))
