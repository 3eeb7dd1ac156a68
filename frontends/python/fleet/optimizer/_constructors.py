"""A function for each optimizer that the compiler defines, with its settings as arguments."""

from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Any

from fleet._core.optimizers import Optimizer, list_optimizers, make_optimizer
from fleet._keywords import settled

Constructor = Callable[..., Optimizer]


def _signature(settings: dict[str, Any]) -> Signature:
    """Arguments from `weight_decay` on need their keywords: Paddle has `parameters` before them.

    An optimizer that decays the weights itself takes no regularizer.
    """
    regularizer = (
        {} if "weight_decay" in settings else {"weight_decay": None, "regularization": None}
    )
    defaults = {"learning_rate": 0.001, **settings, **regularizer, "grad_clip": None}
    positional = list(defaults).index("weight_decay")
    return Signature(
        [
            Parameter(
                name,
                Parameter.POSITIONAL_OR_KEYWORD if index < positional else Parameter.KEYWORD_ONLY,
                default=default,
            )
            for index, (name, default) in enumerate(defaults.items())
        ],
        return_annotation=Optimizer,
    )


def _constructor(name: str, kind: str, settings: dict[str, Any]) -> Constructor:
    signature = _signature(settings)

    def construct(*arguments: Any, **options: Any) -> Optimizer:
        try:
            given = signature.bind(*arguments, **options)
        except TypeError as error:
            raise TypeError(f"{name}(): {error}") from None
        given.apply_defaults()
        own = {key: given.arguments.pop(key) for key in settings}
        return make_optimizer(kind, own, **given.arguments)

    construct.__name__ = construct.__qualname__ = name
    construct.__module__ = "fleet.optimizer"
    vars(construct)["__signature__"] = signature
    return settled(construct)


CONSTRUCTORS = {
    name: _constructor(name, kind, settings) for name, kind, settings in list_optimizers()
}
