"""Learning rates.

The functions make schedules that are part of the program, and count its updates. The classes are
Paddle 2's: they count the script's calls of `step`, which sets the rate in the global scope. That
count is in the scope too, and so is saved and loaded with the optimizer's state.
"""

# ruff: noqa: N803

import bisect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fleet._core.optimizers.schedules import *
from fleet.optimizer._scheduler import LRScheduler
from fleet.optimizer._scheduler import follow_load as _follow_load


def _positive(name: str, value: int) -> int:
    if value <= 0:
        raise ValueError(f"{name} must be above 0, not {value}")
    return value


def _one_of(name: str, value: str, *choices: str) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value


def _rising(name: str, epochs: Sequence[int]) -> Sequence[int]:
    if list(epochs) != sorted(epochs):
        raise ValueError(f"{name} must rise, but are {list(epochs)}")
    return epochs


def _linear(start: float, end: float, progress: float) -> float:
    return start + (end - start) * progress


def _cosine(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


class LambdaDecay(LRScheduler):
    def __init__(
        self,
        learning_rate: float,
        lr_lambda: Callable[[int], float],
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.lr_lambda = lr_lambda
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.lr_lambda(self.last_epoch)


class MultiplicativeDecay(LambdaDecay):
    """Each epoch from 1 on multiplies the rate by `lr_lambda(epoch)`."""

    _known: tuple[int, float] = (0, 1.0)
    """An epoch, and the product up to it."""

    def get_lr(self) -> float:
        epoch, product = self._known if self._known[0] <= self.last_epoch else (0, 1.0)
        for later in range(epoch + 1, self.last_epoch + 1):
            product *= self.lr_lambda(later)
        self._known = self.last_epoch, product
        return self.base_lr * product


class _GammaDecay(LRScheduler):
    def __init__(
        self, learning_rate: float, gamma: float, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        self.gamma = gamma
        super().__init__(learning_rate, last_epoch, verbose)


class ExponentialDecay(_GammaDecay):
    def get_lr(self) -> float:
        return self.base_lr * self.gamma**self.last_epoch


class NaturalExpDecay(_GammaDecay):
    def get_lr(self) -> float:
        return self.base_lr * math.exp(-self.gamma * self.last_epoch)


class InverseTimeDecay(_GammaDecay):
    def get_lr(self) -> float:
        return self.base_lr / (1 + self.gamma * self.last_epoch)


class StepDecay(_GammaDecay):
    def __init__(
        self,
        learning_rate: float,
        step_size: int,
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.step_size = _positive("step_size", step_size)
        super().__init__(learning_rate, gamma, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** (self.last_epoch // self.step_size)


class MultiStepDecay(_GammaDecay):
    def __init__(
        self,
        learning_rate: float,
        milestones: Sequence[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.milestones = _rising("milestones", milestones)
        super().__init__(learning_rate, gamma, last_epoch, verbose)

    def get_lr(self) -> float:
        return self.base_lr * self.gamma ** bisect.bisect(self.milestones, self.last_epoch)


class PiecewiseDecay(LRScheduler):
    def __init__(
        self,
        boundaries: Sequence[int],
        values: Sequence[float],
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        if len(values) <= len(boundaries):
            raise ValueError("there must be one more value than there are boundaries")
        self.boundaries, self.values = _rising("boundaries", boundaries), values
        super().__init__(last_epoch=last_epoch, verbose=verbose)

    def get_lr(self) -> float:
        piece = bisect.bisect(self.boundaries, self.last_epoch)
        return self.values[piece if piece < len(self.boundaries) else -1]


class PolynomialDecay(LRScheduler):
    """With `cycle`, the decay's length grows by `decay_steps` whenever it is over."""

    def __init__(
        self,
        learning_rate: float,
        decay_steps: int,
        end_lr: float = 1e-4,
        power: float = 1.0,
        cycle: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.decay_steps = _positive("decay_steps", decay_steps)
        self.end_lr, self.power, self.cycle = end_lr, power, cycle
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        cycles = max(math.ceil(self.last_epoch / self.decay_steps), 1) if self.cycle else 1
        rest = max(1 - self.last_epoch / (cycles * self.decay_steps), 0)
        return _linear(self.end_lr, self.base_lr, math.pow(rest, self.power))


class NoamDecay(LRScheduler):
    def __init__(
        self,
        d_model: int,
        warmup_steps: int,
        learning_rate: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.d_model = _positive("d_model", d_model)
        self.warmup_steps = _positive("warmup_steps", warmup_steps)
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        rising = self.last_epoch * math.pow(self.warmup_steps, -1.5)
        falling = 1 / math.sqrt(max(self.last_epoch, 1))
        return self.base_lr / math.sqrt(self.d_model) * min(rising, falling)


class LinearLR(LRScheduler):
    def __init__(
        self,
        learning_rate: float,
        total_steps: int,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.total_steps = _positive("total_steps", total_steps)
        self.start_factor, self.end_factor = start_factor, end_factor
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        progress = min(self.last_epoch / self.total_steps, 1)
        return self.base_lr * _linear(self.start_factor, self.end_factor, progress)


class LinearWarmup(LRScheduler):
    """A scheduler that follows it counts from the end of the warm-up."""

    _INNER_KEY = "LinearWarmup_LR"

    def __init__(
        self,
        learning_rate: float | LRScheduler,
        warmup_steps: int,
        start_lr: float,
        end_lr: float,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.learning_rate, self.warmup_steps = learning_rate, warmup_steps
        self.start_lr, self.end_lr = start_lr, end_lr
        super().__init__(start_lr, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch < self.warmup_steps:
            return _linear(self.start_lr, self.end_lr, self.last_epoch / self.warmup_steps)
        if not isinstance(self.learning_rate, LRScheduler):
            return self.learning_rate
        self.learning_rate.step(self.last_epoch - self.warmup_steps)
        return self.learning_rate()

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        if isinstance(self.learning_rate, LRScheduler):
            state[self._INNER_KEY] = self.learning_rate.state_dict()
        return state

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        if isinstance(self.learning_rate, LRScheduler):
            self.learning_rate.set_state_dict(state_dict.get(self._INNER_KEY, {}))
        super().set_state_dict(state_dict)


class CosineAnnealingDecay(LRScheduler):
    def __init__(
        self,
        learning_rate: float,
        T_max: int,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.T_max, self.eta_min = _positive("T_max", T_max), eta_min
        super().__init__(learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        return _cosine(self.base_lr, self.eta_min, self.last_epoch / self.T_max)


class CosineAnnealingWarmRestarts(LRScheduler):
    """Its `step` also takes a fraction of an epoch."""

    def __init__(
        self,
        learning_rate: float,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.T_0, self.T_mult = _positive("T_0", T_0), _positive("T_mult", T_mult)
        self.eta_min, self._fraction = eta_min, 0.0
        super().__init__(learning_rate, last_epoch, verbose)

    def step(self, epoch: float | None = None) -> None:
        if epoch is not None:
            self._fraction = epoch % 1
        super().step(None if epoch is None else math.floor(epoch))

    def get_lr(self) -> float:
        position, length = self.last_epoch + self._fraction, self.T_0
        while self.T_mult > 1 and position >= length:
            position, length = position - length, length * self.T_mult
        return _cosine(self.base_lr, self.eta_min, position % length / length)


class OneCycleLR(LRScheduler):
    """Rises to the maximum, with `three_phase` falls back as fast, and then falls to the end."""

    def __init__(
        self,
        max_learning_rate: float,
        total_steps: int,
        divide_factor: float = 25.0,
        end_learning_rate: float = 1e-4,
        phase_pct: float = 0.3,
        anneal_strategy: str = "cos",
        three_phase: bool = False,
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self.total_steps = _positive("total_steps", total_steps)
        if not 0 <= phase_pct * (1 + three_phase) < 1:
            raise ValueError(f"a phase_pct of {phase_pct} leaves no steps for the last phase")
        is_cosine = _one_of("anneal_strategy", anneal_strategy, "cos", "linear") == "cos"
        self.anneal_func = _cosine if is_cosine else _linear
        first, peak = max_learning_rate / divide_factor, phase_pct * total_steps - 1
        self._corners = [
            (0.0, first),
            (peak, max_learning_rate),
            *([(2 * peak, first)] if three_phase else []),
            (total_steps - 1.0, end_learning_rate),
        ]
        super().__init__(first, last_epoch, verbose)

    def get_lr(self) -> float:
        if self.last_epoch > self.total_steps:
            raise ValueError(f"step {self.last_epoch} is past the {self.total_steps} total_steps")
        phase = sum(self.last_epoch > step for step, _ in self._corners[1:-1])
        (begin, start), (finish, end) = self._corners[phase : phase + 2]
        return self.anneal_func(start, end, (self.last_epoch - begin) / (finish - begin or 1))


class CyclicLR(LRScheduler):
    """Triangles, whose height is scaled by `scale_fn` of the cycle or of the iteration."""

    def __init__(
        self,
        base_learning_rate: float,
        max_learning_rate: float,
        step_size_up: int,
        step_size_down: int | None = None,
        mode: str = "triangular",
        exp_gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        last_epoch: int = -1,
        verbose: bool = False,
    ) -> None:
        self._up = _positive("step_size_up", step_size_up)
        self._down = (
            self._up if step_size_down is None else _positive("step_size_down", step_size_down)
        )
        self.max_lr, self.gamma, self.scale_fn = max_learning_rate, exp_gamma, scale_fn
        self.scale_mode = _one_of("scale_mode", scale_mode, "cycle", "iterations")
        self.mode = (
            mode if scale_fn else _one_of("mode", mode, "triangular", "triangular2", "exp_range")
        )
        super().__init__(base_learning_rate, last_epoch, verbose)

    def get_lr(self) -> float:
        done, position = divmod(self.last_epoch, self._up + self._down)
        height = min(position / self._up, 1 - (position - self._up) / self._down)
        if self.scale_fn is not None:
            height *= self.scale_fn(done + 1 if self.scale_mode == "cycle" else self.last_epoch)
        elif self.mode != "triangular":
            height *= 0.5**done if self.mode == "triangular2" else self.gamma**self.last_epoch
        return _linear(self.base_lr, self.max_lr, height)


class ReduceOnPlateau(LRScheduler):
    """Lowers the rate when the metric that `step` gets has not improved for `patience` epochs."""

    def __init__(
        self,
        learning_rate: float,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float = 0,
        epsilon: float = 1e-8,
        verbose: bool = False,
    ) -> None:
        if not 0 <= factor < 1:
            raise ValueError(f"factor must be from 0 to below 1, not {factor}")
        self.mode = _one_of("mode", mode.lower(), "min", "max")
        self.threshold_mode = _one_of("threshold_mode", threshold_mode.lower(), "rel", "abs")
        self.factor, self.patience, self.threshold = factor, patience, threshold
        self.cooldown, self.min_lr, self.epsilon = cooldown, min_lr, epsilon
        super().__init__(learning_rate, 0, verbose)

    def _begin(self) -> None:
        self.best: float | None = None
        self.cooldown_counter = self.num_bad_epochs = 0

    def state_keys(self) -> None:
        super().state_keys()
        self.keys += ["best", "cooldown_counter", "num_bad_epochs"]

    def get_lr(self) -> float:
        return self.last_lr

    def step(self, metrics: ArrayLike, epoch: int | None = None) -> None:  # type: ignore[override]
        if np.size(metrics) != 1:
            raise ValueError(f"the metric must be one number, but has shape {np.shape(metrics)}")
        self._variables()
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        if self.cooldown_counter > 0:
            self.cooldown_counter -= 1
        elif self._improves(value := float(np.asarray(metrics).item())):
            self.best, self.num_bad_epochs = value, 0
        else:
            self.num_bad_epochs += 1
        lower = self.last_lr
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            lower = max(self.last_lr * self.factor, self.min_lr)
        falls = self.last_lr - lower > self.epsilon
        self.last_lr = lower if falls else self.last_lr
        if falls:
            self._report()

    def _improves(self, value: float) -> bool:
        if self.best is None:
            return True
        margin = self.threshold * (self.best if self.threshold_mode == "rel" else 1)
        return value < self.best - margin if self.mode == "min" else value > self.best + margin
