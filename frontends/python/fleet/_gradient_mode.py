"""`no_grad` and its kin. As in Paddle, they do not stop the gradients of a static program."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from fleet._core import functions

_WARNING = (
    "no_grad does not stop the gradients of a static program, here as in Paddle; "
    "use detach() or stop_gradient"
)
_is_enabled = True
_warned: dict[Any, Any] = {}


@contextlib.contextmanager
def _gradients(mode: bool) -> Iterator[None]:
    global _is_enabled
    before, _is_enabled = _is_enabled, mode
    try:
        yield
    finally:
        _is_enabled = before


def is_grad_enabled() -> bool:
    return _is_enabled


def set_grad_enabled(mode: bool) -> Any:
    """A context or a decorator."""
    if not mode:
        warnings.warn_explicit(_WARNING, UserWarning, *functions.line(), registry=_warned)
    return _gradients(mode)


def no_grad(func: Callable[..., Any] | None = None) -> Any:
    return set_grad_enabled(False) if func is None else set_grad_enabled(False)(func)


def enable_grad() -> Any:
    return set_grad_enabled(True)
