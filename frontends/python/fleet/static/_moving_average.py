"""Moving averages of the parameters."""

from collections.abc import Iterator
from contextlib import contextmanager

from fleet._core import Executor, Variable
from fleet._core.optimizers import MovingAverage


class ExponentialMovingAverage:
    """If servers hold the model, or trainers divide it, all trainers apply and restore at once."""

    def __init__(
        self, decay: float = 0.999, thres_steps: Variable | None = None, name: str | None = None
    ) -> None:
        self._averages = MovingAverage(decay, thres_steps)

    def update(self) -> None:
        """Makes each step of the minimized main program end by updating the averages."""
        self._averages.update()

    @contextmanager
    def apply(self, executor: Executor, need_restore: bool = True) -> Iterator[None]:
        """Gives each parameter the value of its average."""
        self._averages.apply(executor)
        try:
            yield
        finally:
            if need_restore:
                self.restore(executor)

    def restore(self, executor: Executor) -> None:
        self._averages.restore(executor)
