"""What all optimizers share: their parameters and groups, their rate, and `minimize`."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from fleet._core import Error, L2Decay, Program, Regularizer, Variable, global_scope
from fleet._core import gradients as _gradients
from fleet._core import optimizers as _core
from fleet._names import names_of
from fleet.optimizer.lr import LRScheduler
from fleet.tensor._arguments import is_number

Rate = float | _core.LearningRate | LRScheduler | Variable
Penalty = float | Regularizer | None
Named = Iterable[Variable | str] | None
Parameters = Iterable[Variable | str | dict[str, Any]] | None


class Gradient(str):
    """The name by which the gradient that an optimizer takes can be fetched."""

    shape: tuple[int, ...] = ()
    dtype = "float32"

    @property
    def name(self) -> str:
        return str(self)


Pairs = list[tuple[Variable, Variable | Gradient]]
Minimizer = Callable[[_core.Optimizer, Variable, Program | None], None]
"""Adds an optimizer to the program of a loss, whose startup program it checks."""


def _gradient_of(parameter: Variable) -> Gradient:
    gradient = Gradient(parameter.name + "@GRAD")
    gradient.shape = tuple(parameter.shape)
    return gradient


def _penalty(given: Penalty) -> Regularizer | None:
    if isinstance(given, Regularizer | None):
        return given
    if not is_number(given):
        raise TypeError(f"weight_decay must be a number, an L1Decay or an L2Decay, not {given!r}")
    return L2Decay(given)


def _clip(given: _core.GradientClip | None) -> _core.GradientClip | None:
    if not isinstance(given, _core.GradientClip | None):
        raise TypeError(f"grad_clip must be a clip such as ClipGradByNorm, not {given!r}")
    return given


def _as_groups(parameters: Parameters) -> list[dict[str, Any]] | None:
    """Each group has the names of its parameters under "params"."""
    if isinstance(parameters, str | Variable | dict):
        raise TypeError("parameters must be a list of parameters, or of dicts for their groups")
    if parameters is None:
        return None
    listed = list(parameters)
    if not listed:
        raise ValueError("parameters is empty; to train all parameters, leave it out")
    groups = [dict(each) for each in listed if isinstance(each, dict)]
    if not groups:
        return [{"params": names_of(listed)}]
    if len(groups) < len(listed) or any("params" not in group for group in groups):
        raise TypeError('each group of parameters must be a dict with the key "params"')
    for group in groups:
        own = group["params"]
        group["params"] = names_of([own] if isinstance(own, str | Variable) else own)
    names = [name for group in groups for name in set(group["params"])]
    if len(set(names)) < len(names):
        raise ValueError("some parameters appear in more than one group")
    return groups


class Optimizer:
    """The base of the optimizers. Each is defined in the compiler, which builds its update."""

    def __init__(
        self,
        learning_rate: Rate,
        parameters: Parameters = None,
        weight_decay: Penalty = None,
        grad_clip: _core.GradientClip | None = None,
        name: str | None = None,
        **older: Any,
    ) -> None:
        for key in older.keys() - {"parameter_list", "regularization"}:
            raise TypeError(f"{type(self).__name__}(): got an unexpected keyword argument '{key}'")

        def either(key: str, value: Any, other: str) -> Any:
            if value is not None and older.get(other) is not None:
                raise ValueError(f"give {key} or {other}, not both")
            return older.get(other) if value is None else value

        self._groups = _as_groups(either("parameters", parameters, "parameter_list"))
        self.regularization = _penalty(either("weight_decay", weight_decay, "regularization"))
        self._grad_clip = _clip(grad_clip)
        self._learning_rate = learning_rate
        self._rate, self._rate_name = _core.own_rate(learning_rate)
        self._kind = ""
        self._settings: dict[str, Any] = {}
        self._has_minimized = False
        # The arguments and the result of the last call of `backward`.
        self._backward: tuple[Variable, list[str], Pairs] | None = None

    def _follow(self, kind: str, **settings: Any) -> None:
        """Chooses the compiler's definition, and checks the types of its settings."""
        _core.Rule(kind, settings)
        self._kind, self._settings = kind, settings

    def _changes_for(self, parameter: Variable) -> dict[str, float]:
        """What differs for one parameter, with the keys of a group."""
        return {}

    def get_lr(self) -> float:
        rate = self._learning_rate
        if isinstance(rate, _core.LearningRate | Variable):
            raise Error(f"the program computes this rate; find '{self._rate_name}' in the scope")
        return float(rate() if isinstance(rate, LRScheduler) else rate)

    def set_lr(self, value: float) -> None:
        """Changes a constant rate: before `minimize`, or after the startup program has run."""
        if not isinstance(value, int | float):
            raise TypeError(f"a learning rate is a number, not {value!r}")
        if isinstance(self._learning_rate, _core.LearningRate | LRScheduler | Variable):
            raise Error("only a constant learning rate can be set, and this one has a schedule")
        if not self._has_minimized:
            self._rate, self._rate_name = _core.own_rate(value)
        elif (stored := global_scope().find_var(self._rate_name)) is not None:
            stored.set(float(value))
        else:
            raise Error(
                "the global scope has no learning rate: run the startup program first or, where "
                "servers update the parameters, feed the rate as a Variable"
            )
        self._learning_rate = value

    def minimize(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameters: Parameters = None,
        no_grad_set: Named = None,
        *,
        parameter_list: Parameters = None,
    ) -> tuple[list[Any], Pairs]:
        """Makes each run of the loss's program take a step.

        The compiler builds the update, so the list of its ops is empty. The pairs have each trained
        parameter, and its gradient for a `fetch_list`.
        """
        chosen = parameters or parameter_list
        return [], self._minimize(
            _core.Optimizer.minimize, loss, startup_program, chosen, no_grad_set
        )

    def minimize_locally(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameters: Parameters = None,
        no_grad_set: Named = None,
    ) -> tuple[list[Any], Pairs]:
        """Does what `minimize` does, in any job, for a model that each process trains itself."""
        local = _core.Optimizer.minimize_locally
        return [], self._minimize(local, loss, startup_program, parameters, no_grad_set)

    def backward(
        self,
        loss: Variable,
        startup_program: Program | None = None,
        parameters: Parameters = None,
        no_grad_set: Named = None,
        callbacks: None = None,
        *,
        parameter_list: Parameters = None,
    ) -> Pairs:
        """The parameters and their gradients, which layers can change for `apply_gradients`."""
        if callbacks:
            raise ValueError("Fleet's backward takes no callbacks")
        groups = _as_groups(parameters or parameter_list) or self._groups
        stopped = names_of(no_grad_set)
        trained = self._trained(loss, groups, stopped)
        dense = [parameter.name for parameter, is_hashed in trained if not is_hashed]
        found = dict(_gradients.append_backward(loss, dense, stopped))
        pairs: Pairs = [
            (parameter, _gradient_of(parameter) if is_hashed else found[parameter.name])
            for parameter, is_hashed in trained
            if is_hashed or parameter.name in found
        ]
        self._backward = loss, stopped, list(pairs)
        return pairs

    def apply_gradients(self, params_grads: Sequence[tuple[Any, Any]]) -> list[Any]:
        self._apply(_core.Optimizer.minimize, params_grads)
        return []

    def apply_optimize(
        self, loss: Variable, startup_program: Program | None, params_grads: Pairs
    ) -> list[Any]:
        return self.apply_gradients(params_grads)

    def _apply(self, minimizer: Minimizer, params_grads: Sequence[tuple[Any, Any]]) -> None:
        given = [(p, gradient) for p, gradient in params_grads if gradient is not None]
        names = names_of(parameter for parameter, _ in given)
        pairs = [(name, gradient) for name, (_, gradient) in zip(names, given, strict=True)]
        loss, stopped, built = self._backward or (None, [], [])
        known = {parameter.name: gradient for parameter, gradient in built}
        # Gradients that are as `backward` gave them are built again, where they can stay sparse.
        if loss is None or not pairs or any(known.get(name) is not g for name, g in pairs):
            loss, stopped = _gradients.loss_with_gradients(pairs), []
        self._minimize(minimizer, loss, None, names, stopped)

    def _native(
        self,
        groups: list[dict[str, Any]] | None,
        stopped: list[str],
        changes: Iterable[dict[str, Any]] = (),
    ) -> _core.Optimizer:
        if not self._kind:
            raise Error("this class has no update; a new optimizer is defined in the compiler")
        return _core.Optimizer(
            _core.Rule(self._kind, self._settings),
            self._rate,
            self.regularization,
            self._grad_clip,
            None if groups is None else [name for group in groups for name in group["params"]],
            stopped,
            [self._native_group(group) for group in changes if len(group) > 1],
        )

    def _native_group(self, group: dict[str, Any]) -> _core.ParameterGroup:
        rest = {key.removeprefix("lamb_"): value for key, value in group.items()}
        own = {key: rest.pop(key) for key in self._settings if key in rest}
        native = _core.ParameterGroup(
            rest.pop("params"),
            float(rest.pop("learning_rate", 1)),
            _penalty(rest.pop("weight_decay", None)),
            _clip(rest.pop("grad_clip", None)),
            _core.Rule(self._kind, own),
        )
        if rest:
            raise ValueError(f"{type(self).__name__} has no setting '{min(rest)}' for a group")
        return native

    def _trained(
        self, loss: Variable, groups: list[dict[str, Any]] | None, stopped: list[str]
    ) -> list[tuple[Variable, bool]]:
        """The parameters that get gradients, and whether each is a hash table."""
        if not isinstance(loss, Variable):
            raise TypeError(f"the loss must be a Variable, not {loss!r}")
        parameters = {each.name: each for each in _core.program_of(loss).all_parameters()}
        trained = self._native(groups, stopped).trained_by(loss)
        return [(parameters[name], is_hashed) for name, is_hashed in trained]

    def _minimize(
        self,
        minimizer: Minimizer,
        loss: Variable,
        startup_program: Program | None,
        parameters: Parameters,
        no_grad_set: Named,
    ) -> Pairs:
        given, stopped = _as_groups(parameters), names_of(no_grad_set)
        chosen = given or self._groups
        trained = [parameter for parameter, _ in self._trained(loss, chosen, stopped)]
        alike: dict[tuple[tuple[str, float], ...], list[str]] = {}
        for parameter in trained:
            alike.setdefault(tuple(self._changes_for(parameter).items()), []).append(parameter.name)
        changes = [*(self._groups or ()), *(given or ())]
        changes += [{"params": names, **dict(own)} for own, names in alike.items()]
        minimizer(self._native(chosen, stopped, changes), loss, startup_program)
        self._has_minimized = True
        return [(parameter, _gradient_of(parameter)) for parameter in trained]
