"""Paddle's keywords for choices that Fleet does not have."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

_Result = TypeVar("_Result")

# The values under which a call means what Fleet does.
_SETTLED: dict[str, tuple[Any, ...]] = {
    "data_format": ("NCHW",),
    "data_layout": ("NCHW",),
    "in_place": (False,),
    "parameter_list": (None,),
    "parameters": (None,),
    "use_cudnn": (True, False),  # The compiler picks the library.
    "use_global_stats": (None, False),
    "weight": (None,),
}


def settled(function: Callable[..., _Result]) -> Callable[..., _Result]:
    @wraps(function)
    def call(*arguments: Any, **options: Any) -> _Result:
        for name in _SETTLED.keys() & options.keys():
            if not any(options[name] is own or options[name] == own for own in _SETTLED[name]):
                raise ValueError(f"Fleet supports only {name}={_SETTLED[name][0]!r}")
            del options[name]
        return function(*arguments, **options)

    return call
