"""Learning rates.

The functions make schedules that are part of the program, and count its updates. The classes are
Paddle 2's: they count the script's calls of `step`, which sets the rate in the global scope.
"""

import bisect
import math
from collections.abc import Callable, Sequence

from fleet._core import Error, global_scope
from fleet._core.optimizers.schedules import *


class LRScheduler:
    def __init__(self, learning_rate: float = 0.1, last_epoch: int = -1) -> None:
        self.base_lr, self.last_epoch = learning_rate, last_epoch + 1

    def get_lr(self) -> float:
        raise NotImplementedError

    def __call__(self) -> float:
        return self.get_lr()

    def __float__(self) -> float:
        return float(self.get_lr())

    def step(self, epoch: int | None = None) -> None:
        rate = global_scope().find_var("learning_rate_0")
        if rate is None:
            raise Error(
                "the global scope has no learning_rate_0: run the startup program first or, where "
                "servers update the parameters, use a schedule such as lr.exponential_decay"
            )
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        rate.set(float(self))


class LambdaDecay(LRScheduler):
    def __init__(self, learning_rate: float, lr_lambda: Callable[[int], float]) -> None:
        super().__init__(learning_rate)
        self.lr_lambda = lr_lambda

    def get_lr(self) -> float:
        return self.base_lr * self.lr_lambda(self.last_epoch)


class ExponentialDecay(LambdaDecay):
    def __init__(self, learning_rate: float, gamma: float) -> None:
        super().__init__(learning_rate, lambda epoch: gamma**epoch)


class StepDecay(LambdaDecay):
    def __init__(self, learning_rate: float, step_size: int, gamma: float = 0.1) -> None:
        super().__init__(learning_rate, lambda epoch: gamma ** (epoch // step_size))


class PiecewiseDecay(LambdaDecay):
    def __init__(self, boundaries: Sequence[int], values: Sequence[float]) -> None:
        if len(values) <= len(boundaries):
            raise ValueError("there must be one more value than there are boundaries")
        super().__init__(1, lambda epoch: values[bisect.bisect(boundaries, epoch)])


class CosineAnnealingDecay(LambdaDecay):
    def __init__(self, learning_rate: float, T_max: int, eta_min: float = 0) -> None:  # noqa: N803
        def rate(epoch: int) -> float:
            return eta_min + (learning_rate - eta_min) * (1 + math.cos(math.pi * epoch / T_max)) / 2

        super().__init__(1, rate)
