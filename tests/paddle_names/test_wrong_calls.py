"""Each call of the cases is made again with wrong values for each of its arguments.

FLEET_ALL_WRONG_VALUES=1 tries many more values, which takes about a minute.
"""

import contextlib
import functools
import inspect
import os
import re
from types import ModuleType

import pytest
from case_inputs import StaticInputs
from case_registry import all_cases
from test_paddle_names import fleet  # noqa: F401

# These use files or processes, change settings, or take long to build.
LEFT_OUT = re.compile(
    r"dataset|distributed|vision|\.io\.|reader|save|load|serial|guard|Executor|Transformer$|"
    r"_static|\.set_|\.seed|switch|\.(Variable|Tensor|Layer|LRScheduler|Program)$"
)
INTERNAL = re.compile(
    r"incompatible function|bad_cast|' op |tensor<|std::|fleet\._core|another type"
)


class Noting:
    """A module that notes the first call of each of its functions and classes."""

    def __init__(self, module, path, calls):
        self._module, self._path, self._calls = module, path, calls

    def __getattr__(self, name):
        value, path = getattr(self._module, name), f"{self._path}.{name}"
        if isinstance(value, ModuleType):
            return Noting(value, path, self._calls)
        if not callable(value) or LEFT_OUT.search(path):
            return value

        def call(*arguments, **options):
            self._calls.setdefault(path, functools.partial(value, *arguments, **options))
            return value(*arguments, **options)

        return call


class Built(BaseException):
    pass


def stop(*arguments, **options):
    raise Built


def wrong_values(static):
    values = [object(), -7]
    if os.environ.get("FLEET_ALL_WRONG_VALUES"):
        forms = ([], "float32"), ([None, 3], "bool"), ([None, 2, 1, 3, 5, 2], "int64")
        values += [None, "text", 0, 1.5, [], [1.5], [None]]
        values += [static.data(f"wrong_{k}", *form) for k, form in enumerate(forms)]
    return values


def variants(call, value):
    """The name of each argument, and the call with `value` in its place."""
    try:
        signature = inspect.signature(call.func)
    except ValueError:
        for k in range(len(call.args)):
            yield k, (*call.args[:k], value, *call.args[k + 1 :]), call.keywords
        return
    for name, parameter in signature.parameters.items():
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            bound = signature.bind(*call.args, **call.keywords)
            bound.apply_defaults()
            bound.arguments[name] = value
            yield name, bound.args, bound.kwargs


def faults_of(path, call, values):
    for value in values:
        for name, arguments, options in variants(call, value):
            try:
                call.func(*arguments, **options)
            except Exception as error:
                is_placed = f"{__file__}:" in str(error)
                if INTERNAL.search(str(error)) or (type(value) is object and not is_placed):
                    yield f"{path}({name}={value!r}): {error!r}"


@pytest.mark.filterwarnings("ignore:in a static program")
def test_wrong_values_are_refused_in_the_users_terms(fleet, monkeypatch):  # noqa: F811
    static, tried, faults = fleet.static, set(), []
    monkeypatch.setattr(static.Executor, "run", stop)
    for case in all_cases():
        if all(name in tried or LEFT_OUT.search(name) for name in case.names):
            continue
        with static.program_guard(static.Program(), static.Program()):
            calls = {}
            # A case that derives from a class of Paddle's ends early too, as it gets a function.
            with contextlib.suppress(Built, TypeError, AttributeError):
                case.function(Noting(fleet, "paddle", calls), StaticInputs(case, fleet))
            values = wrong_values(static)
            for path in sorted(calls.keys() - tried):
                faults += faults_of(path, calls[path], values)
            tried |= calls.keys()
    assert len(tried) > 600
    assert not faults, "\n".join(faults)
