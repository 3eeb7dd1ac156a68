"""Each optimizer under both of Paddle 1's names, such as `Adam` and `AdamOptimizer`."""

import typing as _typing

from fleet.optimizer import _constructors

globals().update(_constructors.CONSTRUCTORS)
globals().update({f"{name}Optimizer": make for name, make in _constructors.CONSTRUCTORS.items()})

if _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _constructors.Constructor: ...
