"""A class for each optimizer that the compiler defines."""

from inspect import Parameter, Signature
from typing import Any

from fleet._core.optimizers import list_optimizers
from fleet.optimizer import rules
from fleet.optimizer.optimizer import Optimizer


def _class_for(name: str, kind: str, settings: dict[str, Any]) -> type[Optimizer]:
    """For an optimizer that Paddle 2 lacks. Its arguments are in the order of Paddle 1's."""
    common = dict.fromkeys(("parameter_list", "regularization", "grad_clip", "name"))
    defaults = {"learning_rate": 0.001, **settings, **common}
    signature = Signature(
        [Parameter(key, Parameter.POSITIONAL_OR_KEYWORD, default=d) for key, d in defaults.items()]
        + [
            Parameter(key, Parameter.KEYWORD_ONLY, default=None)
            for key in ("parameters", "weight_decay")
            if key not in settings
        ]
    )

    def initialize(self: Optimizer, *arguments: Any, **options: Any) -> None:
        try:
            given = signature.bind(*arguments, **options)
        except TypeError as error:
            raise TypeError(f"{name}(): {error}") from None
        given.apply_defaults()
        own = {key: given.arguments.pop(key) for key in settings}
        Optimizer.__init__(self, **given.arguments)
        self._follow(kind, **own)

    members = {"__init__": initialize, "__signature__": signature, "__module__": "fleet.optimizer"}
    return type(name, (Optimizer,), members)


CLASSES: dict[str, type[Optimizer]] = {"Lamb": rules.Lamb} | {
    name: vars(rules).get(name) or _class_for(name, kind, settings)
    for name, kind, settings in list_optimizers()
}
