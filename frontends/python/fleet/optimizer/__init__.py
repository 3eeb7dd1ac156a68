"""The optimizers, such as `SGD` and `Adam`, and in `lr` the schedulers of their rates."""

import typing as _typing

from fleet.optimizer import _registered, lr
from fleet.optimizer.optimizer import Optimizer
from fleet.optimizer.rules import (
    SGD,
    Adadelta,
    Adagrad,
    Adam,
    Adamax,
    AdamW,
    Lamb,
    Momentum,
    RMSProp,
)

globals().update(_registered.CLASSES)

if _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _typing.Callable[..., Optimizer]: ...
