"""Gradients that a program computes for itself."""

from collections.abc import Iterable, Sequence
from typing import Any

from fleet._core import Variable
from fleet._core import gradients as _core
from fleet._core.optimizers import program_of
from fleet._names import names_of


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def gradients(
    targets: Variable | Sequence[Variable],
    inputs: Variable | Sequence[Variable],
    target_gradients: Variable | Sequence[Variable | None] | None = None,
    no_grad_set: Iterable[Variable | str] | None = None,
) -> list[Variable | None]:
    """The gradient of the targets' sum for each input, or None if they do not depend on it."""
    seeds = [] if target_gradients is None else _listed(target_gradients)
    sources = [x if isinstance(x, Variable) else getattr(x, "name", x) for x in _listed(inputs)]
    return _core.gradients(_listed(targets), sources, seeds, names_of(no_grad_set))


def append_backward(
    loss: Variable,
    parameter_list: Iterable[Any] | None = None,
    no_grad_set: Iterable[Variable | str] | None = None,
    callbacks: None = None,
    checkpoints: None = None,
    distop_context: None = None,
) -> list[tuple[Any, Variable]]:
    """Each parameter that `loss` depends on, with its gradient."""
    if callbacks or checkpoints or distop_context:
        raise ValueError(
            "Fleet's append_backward takes no callbacks, checkpoints or distop_context; "
            "for checkpoints, see the strategy's recompute"
        )
    chosen = None if parameter_list is None else names_of(parameter_list)
    pairs = _core.append_backward(loss, chosen, names_of(no_grad_set))
    parameters = {each.name: each for each in program_of(loss).all_parameters()}
    return [(parameters.get(name, name), gradient) for name, gradient in pairs]
