"""The optimizers, such as `SGD` and `Adam`, and in `lr` the schedulers of their rates."""

import typing as _typing

from fleet._core.optimizers import Optimizer
from fleet.optimizer import _constructors, lr

globals().update(_constructors.CONSTRUCTORS)

if _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _constructors.Constructor: ...
