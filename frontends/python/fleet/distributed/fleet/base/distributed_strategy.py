"""Paddle's strategies: the native fields, and those that only a Python script sets."""

import copy
import enum
from typing import Any

from fleet import _missing
from fleet._core import Error
from fleet._core import strategies as _native

# Each field's default, and for a field that takes nothing else, what to do instead.
_NO_DUMPS = "fetch the variables, or read them from the scope"
_NO_ROUTES = "servers hold every table that the optimizer updates"
_TRAINER_DESC: dict[str, tuple[Any, str]] = {
    "dump_fields_path": ("", _NO_DUMPS),
    "dump_fields": ([], _NO_DUMPS),
    "dump_param": ([], _NO_DUMPS),
    "stat_var_names": ([], ""),  # A trainer's threads share all its variables anyway.
    "trainer": ("", "train_from_dataset has one kind of trainer"),
    "device_worker": ("", "train_from_dataset has one kind of trainer"),
    "local_sparse": ([], _NO_ROUTES),
    "remote_sparse": ([], _NO_ROUTES),
}
_FS_CLIENT: dict[str, tuple[Any, str]] = dict.fromkeys(
    ("uri", "user", "passwd", "hadoop_bin"),
    ("", "give Checkpoints a URI, and set HADOOP_HOME"),
)
_CONFIGS = {"trainer_desc_configs": _TRAINER_DESC, "fs_client_param": _FS_CLIENT}
_UNSUPPORTED: dict[str, tuple[Any, str]] = {
    "sparse_table_configs": ({}, "tables use the program's optimizer; see sparse_embedding"),
    "is_with_coordinator": (False, "there is no federated learning"),
    "is_fl_ps_mode": (False, "there is no federated learning"),
    "qat": (False, "there is no training with quantization"),
}


def _require_unset(name: str, value: Any, advice: str) -> None:
    if value and advice:
        raise Error(f"{name} is set, which Fleet does not support; {advice}")


def _check_entry(field: str, fields: dict[str, tuple[Any, str]], key: str, value: Any) -> None:
    if key not in fields:
        raise Error(f"{field} has no entry '{key}'; it has {', '.join(fields)}")
    _require_unset(f"{field}['{key}']", value, fields[key][1])


class _TrainerOptions(dict[str, Any]):
    """`Program._fleet_opt`, through which scripts change `trainer_desc_configs` after minimize."""

    def __setitem__(self, key: str, value: Any) -> None:
        _check_entry("_fleet_opt", _TRAINER_DESC, key, value)
        super().__setitem__(key, value)

    def update(self, *given: Any, **more: Any) -> None:
        for key, value in dict(*given, **more).items():
            self[key] = value


TRAINER_OPTIONS = _TrainerOptions()
_DEFAULTS = _native.DistributedStrategy()


class BuildStrategy(_native.BuildStrategy):
    """Beside the native fields, it keeps the switches of optimizations that are always on."""

    class ReduceStrategy(enum.IntEnum):
        AllReduce = 0
        Reduce = 1

    def __init__(self) -> None:
        super().__init__()
        vars(self).update(
            _DEFAULTS.build_strategy, memory_optimize=None, remove_unnecessary_lock=True
        )

    def __setattr__(self, name: str, value: Any) -> None:
        if not hasattr(self, name):
            raise _missing.attribute_error("BuildStrategy", name, dir(self))
        super().__setattr__(name, value)


class ExecutionStrategy:
    """The place gives the number of threads, and temporary values are never in the scope."""

    def __init__(self) -> None:
        vars(self).update(
            _DEFAULTS.execution_strategy, allow_op_delay=False, use_experimental_executor=False
        )

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(self):
            raise _missing.attribute_error("ExecutionStrategy", name, vars(self))
        if name == "num_iteration_per_run":
            _require_unset(name, value != 1, "each run is one step")
        vars(self)[name] = value


_OBJECTS = {"build_strategy": BuildStrategy, "execution_strategy": ExecutionStrategy}


class DistributedStrategy(_native.DistributedStrategy):
    def __init__(self, other: _native.DistributedStrategy | None = None) -> None:
        super().__init__(_DEFAULTS if other is None else other)
        own: dict[str, Any] = {name: default for name, (default, _) in _UNSUPPORTED.items()}
        for name, fields in _CONFIGS.items():
            own[name] = {key: default for key, (default, _) in fields.items()}
        own |= {"adam_d2sum": False} | getattr(other, "__dict__", {})
        vars(self).update(copy.deepcopy(own))

    def __copy__(self) -> "DistributedStrategy":
        return DistributedStrategy(self)

    def __deepcopy__(self, memo: object) -> "DistributedStrategy":
        return DistributedStrategy(self)

    def __getattr__(self, name: str) -> Any:
        value = super().__getattr__(name)
        if name not in _OBJECTS:
            return value
        result = _OBJECTS[name]()
        vars(result).update(value)
        return result

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _UNSUPPORTED:
            _require_unset(name, value, _UNSUPPORTED[name][1])
        elif name in _CONFIGS:
            for key, entry in value.items():
                _check_entry(name, _CONFIGS[name], key, entry)
            vars(self)[name] |= value
        elif name == "adam_d2sum":
            vars(self)[name] = bool(value)
        elif name in _OBJECTS and not isinstance(value, dict):
            fields = getattr(_DEFAULTS, name)
            super().__setattr__(
                name, {key: type(fields[key])(getattr(value, key)) for key in fields}
            )
        elif name == "sharding_configs" and isinstance(value, dict):
            configs = dict(value)
            steps = configs.pop("gradient_merge_acc_step", 1)
            super().__setattr__(name, configs)
            self._merge_gradients(steps)
        else:
            super().__setattr__(name.replace("_fuse_grad_size", "fuse_grad_size"), value)

    def _merge_gradients(self, steps: int) -> None:
        if steps == 1:
            return
        if (known := super().__getattr__("gradient_merge_configs")["k_steps"]) not in (1, steps):
            raise Error(f"gradient_merge_acc_step: {steps} contradicts k_steps: {known}")
        self.gradient_merge_configs = {"k_steps": steps}
        self.gradient_merge = True


class DistributeTranspilerConfig(_native.DistributeTranspilerConfig):
    mode = "pserver"

    def __setattr__(self, name: str, value: Any) -> None:
        if not hasattr(self, name):
            raise _missing.attribute_error("DistributeTranspilerConfig", name, dir(self))
        # The role maker decides between these.
        if name == "mode" and value not in ("pserver", "nccl2", "collective"):
            raise ValueError(f"mode must be pserver, nccl2 or collective, not {value!r}")
        super().__setattr__(name, value)
