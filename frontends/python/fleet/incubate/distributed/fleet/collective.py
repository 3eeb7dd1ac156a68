"""Paddle 1's all-reduce."""

from typing import Any

from fleet.distributed.fleet import fleet
from fleet.distributed.fleet.base import distributed_strategy as _current

# Each of Paddle 1's fields, as a field of Paddle 2 and an entry in it.
_RENAMED = {
    "use_local_sgd": ("localsgd", ""),
    "forward_recompute": ("recompute", ""),
    "recompute_checkpoints": ("recompute_configs", "checkpoints"),
    "use_amp": ("amp", ""),
    "amp_loss_scaling": ("amp_configs", "init_loss_scaling"),
    "exec_strategy": ("execution_strategy", ""),
}
_MODES = {"mode": ("nccl2", "collective"), "collective_mode": (None, "grad_allreduce", "local_sgd")}


class DistributedStrategy(_current.DistributedStrategy):
    """In Paddle 1 this is a BuildStrategy too, so it has those fields itself."""

    def __init__(self) -> None:
        super().__init__()
        vars(self).update(vars(_current.BuildStrategy()), mode="nccl2", collective_mode=None)

    def __getattr__(self, name: str) -> Any:
        field, entry = _RENAMED.get(name, (name, ""))
        value = super().__getattr__(field)
        return value[entry] if entry else value

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _MODES and value not in _MODES[name]:
            raise ValueError(f"{name} must be one of {_MODES[name]}, not {value!r}")
        if name in _MODES or name in vars(_current.BuildStrategy()):
            vars(self)[name] = value
            if value == "local_sgd":
                self.localsgd = True
            return
        field, entry = _RENAMED.get(name, (name, ""))
        super().__setattr__(field, {entry: value} if entry else value)
