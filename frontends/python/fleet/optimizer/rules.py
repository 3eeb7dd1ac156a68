"""Paddle 2's optimizers.

Each also takes Paddle 1's keywords `parameter_list` and `regularization`. Parameters are always
float32, and the compiler always fuses their updates, so `multi_precision` and `use_multi_tensor`
hold whether they are set or not.
"""

from collections.abc import Callable
from typing import Any

from fleet._core import Variable
from fleet._core.optimizers import GradientClip
from fleet.optimizer.optimizer import Optimizer, Parameters, Penalty, Rate


class SGD(Optimizer):
    """Plain gradient descent."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        parameters: Parameters = None,
        weight_decay: Penalty = None,
        grad_clip: GradientClip | None = None,
        multi_precision: bool = False,
        name: str | None = None,
        **older: Any,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **older)
        self._follow("sgd")


class Momentum(Optimizer):
    """Gradient descent with Polyak's momentum, or with Nesterov's."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        momentum: float = 0.9,
        parameters: Parameters = None,
        use_nesterov: bool = False,
        weight_decay: Penalty = None,
        grad_clip: GradientClip | None = None,
        multi_precision: bool = False,
        rescale_grad: float = 1.0,
        use_multi_tensor: bool = False,
        name: str | None = None,
        **older: Any,
    ) -> None:
        if rescale_grad != 1:
            raise ValueError("Fleet's Momentum has no rescale_grad; scale the loss instead")
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **older)
        self._follow("momentum", momentum=momentum, use_nesterov=use_nesterov)


class Adam(Optimizer):
    """With `lazy_mode`, a sparse gradient updates only the rows that it has."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: Penalty = None,
        grad_clip: GradientClip | None = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        use_multi_tensor: bool = False,
        name: str | None = None,
        **older: Any,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **older)
        self._follow("adam", beta1=beta1, beta2=beta2, epsilon=epsilon, lazy_mode=lazy_mode)


class AdamW(Optimizer):
    """Adam, which also shrinks each parameter whose name `apply_decay_param_fun` accepts."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: float = 0.01,
        lr_ratio: Callable[[Variable], float] | None = None,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: GradientClip | None = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        name: str | None = None,
        **older: Any,
    ) -> None:
        super().__init__(learning_rate, parameters, None, grad_clip, name, **older)
        self._follow(
            "adamw",
            beta1=beta1,
            beta2=beta2,
            epsilon=epsilon,
            weight_decay=weight_decay,
            lazy_mode=lazy_mode,
        )
        self._ratio, self._decays = lr_ratio, apply_decay_param_fun

    def _changes_for(self, parameter: Variable) -> dict[str, float]:
        changes = {} if self._ratio is None else {"learning_rate": self._ratio(parameter)}
        if self._decays is not None and not self._decays(parameter.name):
            changes["weight_decay"] = 0.0
        return changes


class Adamax(Optimizer):
    """Adam with the largest recent gradient in place of the root of the mean square."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Parameters = None,
        weight_decay: Penalty = None,
        grad_clip: GradientClip | None = None,
        name: str | None = None,
        **older: Any,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **older)
        self._follow("adamax", beta1=beta1, beta2=beta2, epsilon=epsilon)


class Adagrad(Optimizer):
    """Divides each step by the root of the sum of the squared gradients so far."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        epsilon: float = 1e-6,
        parameters: Parameters = None,
        weight_decay: Penalty = None,
        grad_clip: GradientClip | None = None,
        name: str | None = None,
        initial_accumulator_value: float = 0.0,
        **older: Any,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **older)
        self._follow(
            "adagrad", epsilon=epsilon, initial_accumulator_value=initial_accumulator_value
        )


class Adadelta(Optimizer):
    """Scales each step by the ratio of the recent steps to the recent gradients."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        epsilon: float = 1e-6,
        rho: float = 0.95,
        parameters: Parameters = None,
        weight_decay: Penalty = None,
        grad_clip: GradientClip | None = None,
        name: str | None = None,
        **older: Any,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **older)
        self._follow("adadelta", epsilon=epsilon, rho=rho)


class RMSProp(Optimizer):
    """Divides each step by the root of the moving mean of the squared gradients."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        rho: float = 0.95,
        epsilon: float = 1e-6,
        momentum: float = 0.0,
        centered: bool = False,
        parameters: Parameters = None,
        weight_decay: Penalty = None,
        grad_clip: GradientClip | None = None,
        name: str | None = None,
        **older: Any,
    ) -> None:
        super().__init__(learning_rate, parameters, weight_decay, grad_clip, name, **older)
        self._follow("rmsprop", rho=rho, epsilon=epsilon, momentum=momentum, centered=centered)


class Lamb(Optimizer):
    """Adam, with each step scaled to the parameter's norm."""

    def __init__(
        self,
        learning_rate: Rate = 0.001,
        lamb_weight_decay: float = 0.01,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        parameters: Parameters = None,
        grad_clip: GradientClip | None = None,
        exclude_from_weight_decay_fn: Callable[[Variable], bool] | None = None,
        multi_precision: bool = False,
        always_adapt: bool = False,
        name: str | None = None,
        **older: Any,
    ) -> None:
        super().__init__(learning_rate, parameters, None, grad_clip, name, **older)
        self._follow(
            "lamb",
            beta1=beta1,
            beta2=beta2,
            epsilon=epsilon,
            weight_decay=lamb_weight_decay,
            adapts_only_decayed=not always_adapt,
        )
        self._is_excluded = exclude_from_weight_decay_fn

    def _changes_for(self, parameter: Variable) -> dict[str, float]:
        is_excluded = self._is_excluded is not None and self._is_excluded(parameter)
        return {"weight_decay": 0.0} if is_excluded else {}
