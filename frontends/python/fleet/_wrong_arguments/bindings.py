"""The calls that fit no signature of a binding.

A value that Paddle takes, such as 1 for True, is converted, and the call is made again.
"""

import ast
import functools
import inspect
import re
import reprlib
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NoReturn

from fleet import _core
from fleet._wrong_arguments.calls import complaint, place
from fleet._wrong_arguments.kinds import MismatchError, describe, fitted, is_integer, is_list

_Parameter = inspect.Parameter


def signature_of(text: str, values: tuple[Any, ...] | None) -> inspect.Signature:
    """Reads one of nanobind's signatures, which gives its defaults as places among `values`."""
    names = {**sys.modules, "values": values}

    def evaluated(node: ast.expr | None) -> Any:
        return _Parameter.empty if node is None else eval(ast.unparse(node), names)

    listed = text[text.index("(") : text.rindex(" -> ")]
    listed = re.sub(r"\\=?(\d+)", r"values[\1]", listed).replace("typing.DTypeLike", "dtype")
    definition: Any = ast.parse(f"def f{listed}: ...").body[0]
    own = definition.args
    by_position: list[tuple[Any, Any]] = [
        (each, _Parameter.POSITIONAL_ONLY) for each in own.posonlyargs
    ]
    by_position += [(each, _Parameter.POSITIONAL_OR_KEYWORD) for each in own.args]
    defaults = [None] * (len(by_position) - len(own.defaults)) + own.defaults
    rows = [(*each, default) for each, default in zip(by_position, defaults, strict=True)]
    rows.append((own.vararg, _Parameter.VAR_POSITIONAL, None))
    for each, default in zip(own.kwonlyargs, own.kw_defaults, strict=True):
        rows.append((each, _Parameter.KEYWORD_ONLY, default))
    rows.append((own.kwarg, _Parameter.VAR_KEYWORD, None))
    parameters = [
        _Parameter(
            each.arg, kind, default=evaluated(default), annotation=evaluated(each.annotation)
        )
        for each, kind, default in rows
        if each is not None
    ]
    # Unlike Python, a binding may need an argument after one that has a default.
    return inspect.Signature(parameters, __validate_parameters__=False)


def _bind(title: str, function: Any, arguments: Any, options: Any) -> inspect.BoundArguments:
    """To the first signature that has these arguments, whatever their types."""
    whys = []
    for text, _, defaults in function.__nb_signature__:
        signature = signature_of(text, defaults)
        try:
            return signature.bind(*arguments, **options)
        except TypeError as error:
            names = [name for name in signature.parameters if name != "self"]
            takes = f"it takes {', '.join(names)}" if names else "it takes no arguments"
            whys.append(f"{error}; {takes}")
    raise TypeError(f"{place()}: {title}: {max(whys, key=len)}")


def _refuse_range(title: str, values: dict[str, Any]) -> NoReturn:
    """All types are right, but a signature does not tell how wide an integer is."""
    numbers = [
        (name, item, item is not value)
        for name, value in values.items()
        for item in (value if is_list(value) else [value])
        if is_integer(item)
    ]
    for name, number, is_item in numbers:
        if not -(2**31) <= number < 2**31:
            raise TypeError(complaint(title, name, "an integer of fewer digits", number, is_item))
    for name, number, is_item in numbers:
        if number < 0:
            raise TypeError(complaint(title, name, "0 or more", number, is_item))
    shown = ", ".join(f"{name}={reprlib.repr(value)}" for name, value in values.items())
    raise TypeError(f"{place()}: {title}: it cannot take {shown}")


def _recover(
    owner: Any, name: str, function: Any, is_setter: bool, /, *arguments: Any, **options: Any
) -> Any:
    title = owner.__name__ if is_setter or name in ("__init__", "__call__") else name
    call = _bind(title, function, arguments, options)
    values = {}
    is_changed = False
    for key, given in call.arguments.items():
        kind = call.signature.parameters[key].annotation
        if key == "self" and not isinstance(given, owner):
            raise TypeError(complaint(title, key, describe(owner), given, False))
        if kind is _Parameter.empty:
            continue
        argument = name if is_setter else re.sub(r"^arg\d*$", "its argument", key)
        values[argument] = given
        # Paddle reads None as False in some places, and as the default in others.
        if given is None and call.signature.parameters[key].default is True:
            raise TypeError(complaint(title, argument, "a bool", given, False))
        try:
            call.arguments[key] = fitted(given, kind)
        except MismatchError as wrong:
            is_item = wrong.given is not given
            message = complaint(title, argument, wrong.expected, wrong.given, is_item)
            raise TypeError(message) from None
        is_changed |= call.arguments[key] is not given
    if not is_changed:
        _refuse_range(title, values)
    return function(*call.args, **call.kwargs)


def bindings(owner: Any = _core) -> Iterator[tuple[Any, str, Callable[..., Any], bool]]:
    """Each binding with its module or class and its name, and whether it sets a property."""
    for name, member in vars(owner).items():
        function: Any = member.fset if isinstance(member, property) else member
        if isinstance(member, ModuleType) or (isinstance(member, type) and name[0] != "_"):
            yield from bindings(member)
        elif type(function).__module__ == "nanobind":
            yield owner, name, function, function is not member


def watch_all() -> None:
    for binding in list(bindings()):
        _core.arguments.watch(binding[2], functools.partial(_recover, *binding))
