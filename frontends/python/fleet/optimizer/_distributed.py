"""An optimizer for all the processes of a job."""

from collections.abc import Sequence
from typing import Any

from fleet._core import Program, Variable, job, optimizers
from fleet.optimizer.optimizer import Named, Optimizer, Pairs, Parameters


class DistributedOptimizer:
    """It has the other methods of its optimizer too, such as `backward` and `get_lr`."""

    def __init__(self, optimizer: Optimizer, strategy: Any, has_d2sum: bool = False) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"distributed_optimizer needs an optimizer, not {optimizer!r}")
        self.user_defined_optimizer = optimizer
        if has_d2sum and optimizer._kind == "adam":
            optimizer._follow("adam_d2sum", **optimizer._settings)
        # This checks the strategy, and keeps it as it is now.
        self._distributed = job.distributed_optimizer(optimizer._native(None, []), strategy)

    def _add(self, native: optimizers.Optimizer, loss: Variable, startup: Program | None) -> None:
        self._distributed.optimizer = native
        self._distributed.minimize(loss, startup)

    def minimize(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameter_list: Parameters = None,
        no_grad_set: Named = None,
        *,
        parameters: Parameters = None,
    ) -> tuple[list[Any], Pairs]:
        own, chosen = self.user_defined_optimizer, parameter_list or parameters
        return [], own._minimize(self._add, loss, startup_program, chosen, no_grad_set)

    def apply_gradients(self, params_grads: Sequence[tuple[Any, Any]]) -> list[Any]:
        self.user_defined_optimizer._apply(self._add, params_grads)
        return []

    def apply_optimize(
        self, loss: Variable, startup_program: Program | None, params_grads: Pairs
    ) -> list[Any]:
        return self.apply_gradients(params_grads)

    def __getattr__(self, name: str) -> Any:
        if name == "user_defined_optimizer":
            raise AttributeError(name)
        return getattr(self.user_defined_optimizer, name)
