"""Words the errors of the package's functions in the terms of the call that the user wrote."""

import dis
import functools
import inspect
import re
import reprlib
import sys
import traceback
from collections.abc import Callable, Iterator
from types import FrameType, FunctionType, TracebackType
from typing import Any, NamedTuple

from fleet._core import Variable, functions
from fleet._wrong_arguments.kinds import MismatchError, fitted, is_integer

_Function = Callable[..., Any]
# Users of PyTorch and NumPy give these item by item.
_SPREAD = ("shape", "perm", "repeat_times")
# Packages offer the functions of these only because they import all of their modules' names.
_HELPERS = ("fleet.tensor._arguments", "fleet.tensor._promotion", "fleet.nn.functional._forms")
_signature_of = functools.cache(inspect.signature)


class _Call(NamedTuple):
    function: _Function
    arguments: tuple[Any, ...]
    options: dict[str, Any]

    @property
    def title(self) -> str:
        is_of_class = self.function.__name__ in ("__init__", "forward") and self.arguments
        return type(self.arguments[0]).__name__ if is_of_class else self.function.__name__

    @property
    def given(self) -> dict[str, Any]:
        parameters = _signature_of(self.function).parameters.values()
        names = [own.name for own in parameters if own.kind is own.POSITIONAL_OR_KEYWORD]
        return dict(zip(names, self.arguments, strict=False)) | self.options


def place() -> str:
    """The user's file and line."""
    return "{}:{}".format(*functions.line())


def _package_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__")).partition(".")[0]


def _open_calls() -> list[_Call]:
    """Those between the user's line and here, from the outermost."""
    calls = []
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if _package_of(frame) != "fleet":
            break
        if frame.f_globals is globals() and frame.f_code.co_name == "explained":
            calls.append(_Call(*(frame.f_locals[field] for field in _Call._fields)))
    return calls[::-1]


def _shown(value: Any) -> str:
    short = reprlib.Repr()
    short.maxother = 100
    return re.sub(r"<(?:\S+\.)?(\w+) object at \w+>", r"an object of type \1", short.repr(value))


def _sentence(function: str, argument: str, expected: str, given: Any, is_item: bool) -> str:
    subject = f"each item of {argument}" if is_item else argument
    return f"{place()}: {function}: {subject} must be {expected}, not {_shown(given)}"


def _holds(value: Any, item: Any) -> bool:
    return value is item or (isinstance(value, list | tuple) and any(own is item for own in value))


def complaint(function: str, argument: str, expected: str, given: Any, is_item: bool) -> str:
    """With `is_item`, `given` is an item of the argument.

    It names the outermost function and argument that had this very value.
    """
    for call in _open_calls():
        names = [name for name, value in call.given.items() if _holds(value, given)]
        if argument in names or len(names) == 1:
            name = argument if argument in names else names[0]
            return _sentence(call.title, name, expected, given, call.given[name] is not given)
    return _sentence(function, argument, expected, given, is_item)


def _spread_list(call: _Call) -> str | None:
    for position, name in enumerate(_signature_of(call.function).parameters):
        items = list(call.arguments[position:])
        are_sizes = all(is_integer(own) or isinstance(own, Variable) for own in items)
        if name in _SPREAD and len(items) > 1 and are_sizes:
            return f"{place()}: {call.title}: give {name} as one list, {_shown(items)}"
    return None


def _wrong_type(call: _Call) -> str | None:
    parameters = _signature_of(call.function).parameters
    for name, value in call.given.items():
        own = parameters.get(name)
        if own is None or own.annotation is own.empty or value is own.default:
            continue
        try:
            fitted(value, own.annotation, is_loose=True)
        except MismatchError as wrong:
            is_item = wrong.given is not value
            return _sentence(call.title, name, wrong.expected, wrong.given, is_item)
    return None


def _is_deliberate(trace: TracebackType) -> bool:
    """Whether a `raise` of the package has made the error, rather than an operation that failed."""
    while trace.tb_next is not None:
        trace = trace.tb_next
    is_raise = trace.tb_frame.f_code.co_code[trace.tb_lasti] == dis.opmap["RAISE_VARARGS"]
    return is_raise and _package_of(trace.tb_frame) == "fleet"


def _explain(error: Exception, call: _Call) -> None:
    """Raises a clearer error, or adds the user's line to this one."""
    trace = error.__traceback__
    packages = {_package_of(frame) for frame, _ in traceback.walk_tb(trace)}
    # What a function of the user's has raised stays as it is.
    if trace is None or packages - {"fleet", "numpy"} or len(_open_calls()) > 1:
        return
    if message := _spread_list(call):
        raise TypeError(message) from None
    # Without a second frame, Python has refused the number or the names of the arguments.
    if place() in str(error) or trace.tb_next is None:
        return
    is_plain = type(error) in (TypeError, ValueError)
    is_slip = (is_plain or isinstance(error, AttributeError)) and not _is_deliberate(trace)
    if is_slip and (message := _wrong_type(call)):
        raise TypeError(message) from error
    if is_plain:
        error.args = (f"{place()}: {call.title}: {error}",)


@functools.cache
def _flags_of(function: _Function) -> list[tuple[int, str]]:
    """The position and the name of each flag that is off by default."""
    parameters = enumerate(_signature_of(function).parameters.values())
    return [
        (position if own.kind is own.POSITIONAL_OR_KEYWORD else sys.maxsize, own.name)
        for position, own in parameters
        if own.annotation is bool and own.default is False
    ]


def _with_explanations(function: _Function) -> _Function:
    @functools.wraps(function)
    def explained(*arguments: Any, **options: Any) -> Any:
        # As in Paddle, None leaves a flag off.
        for position, name in _flags_of(function):
            if position < len(arguments) and arguments[position] is None:
                arguments = (*arguments[:position], False, *arguments[position + 1 :])
            elif options.get(name, False) is None:
                options[name] = False
        try:
            return function(*arguments, **options)
        except (TypeError, ValueError, AttributeError) as error:
            _explain(error, _Call(function, arguments, options))
            raise

    return explained


def _is_own(value: Any) -> bool:
    home = value.__module__ if isinstance(value, FunctionType | type) else ""
    return home.partition(".")[0] == "fleet" and home not in _HELPERS


def _public_members(modules: list[Any]) -> Iterator[Any]:
    """What a package offers, and what a public module defines."""
    for module in modules:
        if "._" in module.__name__:
            continue
        is_package = "__path__" in vars(module)
        for name, value in vars(module).items():
            is_public = _is_own(value) and not name.startswith("_")
            if is_public and (is_package or value.__module__ == module.__name__):
                yield value


def explain_all(methods: dict[str, Any]) -> None:
    """Replaces each public function and method, under all of its names."""
    modules = [own for name, own in sys.modules.items() if name.partition(".")[0] == "fleet"]
    members = set(_public_members(modules))
    wrapped = {own: _with_explanations(own) for own in members if isinstance(own, FunctionType)}
    for names in [*map(vars, modules), methods]:
        own = {name: value for name, value in names.items() if isinstance(value, FunctionType)}
        names.update({name: wrapped[value] for name, value in own.items() if value in wrapped})
    classes = {base for own in members if isinstance(own, type) for base in own.__mro__}
    for owner in filter(_is_own, classes):
        for name, method in list(vars(owner).items()):
            if isinstance(method, FunctionType) and (name == "__init__" or name[0] != "_"):
                setattr(owner, name, _with_explanations(method))
