"""The base class of the schedulers, which keeps their rates in the global scope."""

import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from fleet._core import Error, ScopeVariable, global_scope

_schedulers: weakref.WeakValueDictionary[str, "LRScheduler"] = weakref.WeakValueDictionary()
"""By the name of the rate that each sets."""


class LRScheduler:
    """A subclass sets its own attributes, then calls `__init__`, and defines `get_lr`."""

    _rates: Mapping[str, float] = {}
    """The names of its optimizers' rates, and how they start."""

    def __init__(
        self, learning_rate: float = 0.1, last_epoch: int = -1, verbose: bool = False
    ) -> None:
        if not isinstance(learning_rate, int | float | np.number):
            raise TypeError(f"a learning rate is a number, not {type(learning_rate).__name__}")
        if learning_rate < 0:
            raise ValueError(f"a learning rate cannot be negative, but is {learning_rate}")
        self.base_lr = self._last_lr = float(learning_rate)
        self.last_epoch, self.verbose = last_epoch, verbose
        self._begin()

    def _begin(self) -> None:
        self.step()

    def get_lr(self) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define get_lr")

    def __call__(self) -> float:
        return self.last_lr

    @property
    def last_lr(self) -> float:
        """The rate of the next update. Setting it also sets it in the global scope."""
        return self._last_lr

    @last_lr.setter
    def last_lr(self, value: float) -> None:
        for rate, count in self._variables():
            rate.set(float(value))
            count.set(self.last_epoch)
        self._last_lr = value

    def step(self, epoch: int | None = None) -> None:
        self._variables()  # If they are missing, nothing changes.
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.last_lr = self.get_lr()
        self._report()

    def state_keys(self) -> None:
        """Sets `keys` to the attributes that `state_dict` holds."""
        self.keys = ["last_epoch", "last_lr"]

    def state_dict(self) -> dict[str, Any]:
        self.state_keys()
        return {key: getattr(self, key) for key in self.keys if hasattr(self, key)}

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.state_keys()
        if missing := [key for key in self.keys if key not in state_dict]:
            raise Error(f"the state of {type(self).__name__} lacks {', '.join(missing)}")
        self._variables()
        for key in sorted(self.keys, key=lambda key: key == "last_lr"):
            setattr(self, key, state_dict[key])

    def set_dict(self, state_dict: Mapping[str, Any]) -> None:
        self.set_state_dict(state_dict)

    def _report(self) -> None:
        if self.verbose:
            print(f"epoch {self.last_epoch}: {type(self).__name__} sets the rate to {self()}")

    def _attach(self, name: str) -> None:
        self._rates = {**self._rates, name: self()}
        _schedulers[name] = self

    def _variables(self) -> list[tuple[ScopeVariable, ScopeVariable]]:
        found = [_variables_of(name) for name in self._rates]
        if None in found:
            raise Error(
                "the global scope has no learning rate: run the startup program first or, where "
                "servers update the parameters, use a schedule such as lr.exponential_decay"
            )
        return list(filter(None, found))


def _variables_of(name: str) -> tuple[ScopeVariable, ScopeVariable] | None:
    """A scheduler's rate and its count of epochs."""
    rate, count = (global_scope().find_var(each) for each in (name, name + "@EPOCH"))
    return None if rate is None or count is None else (rate, count)


def follow_load() -> None:
    """Gives each scheduler the epoch and the rate that a load has put in the global scope."""
    for name, scheduler in _schedulers.items():
        if variables := _variables_of(name):
            rate, count = variables
            scheduler.last_epoch = int(np.array(count))
            loaded, computed = np.array(rate), scheduler.get_lr()
            # If the script declares a new rate, a load leaves that as it is for epoch 0.
            if loaded in np.array([scheduler._rates[name], computed], np.float32):
                rate.set(float(computed))
                scheduler._last_lr = computed
            else:
                scheduler._last_lr = float(loaded)
