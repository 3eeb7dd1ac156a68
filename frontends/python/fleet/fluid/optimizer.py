"""Each optimizer under both of Paddle 1's names, such as `Adam` and `AdamOptimizer`."""

import typing as _typing

from fleet.optimizer import Optimizer, _registered
from fleet.static import ExponentialMovingAverage

globals().update(_registered.CLASSES)
globals().update({f"{name}Optimizer": kind for name, kind in _registered.CLASSES.items()})

if _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _typing.Callable[..., Optimizer]: ...
