"""Paddle's global flags."""

import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from fleet._core import functions
from fleet.tensor._arguments import refuse

# These tune Paddle's allocator and its executor, and change no result.
_TUNING: dict[str, Any] = {
    "FLAGS_allocator_strategy": "auto_growth",
    "FLAGS_conv_workspace_size_limit": 512,
    "FLAGS_cudnn_batchnorm_spatial_persistent": False,
    "FLAGS_cudnn_exhaustive_search": False,
    "FLAGS_eager_delete_tensor_gb": 0.0,
    "FLAGS_fraction_of_gpu_memory_to_use": 0.92,
    "FLAGS_fuse_parameter_groups_size": 3,
    "FLAGS_fuse_parameter_memory_size": -1.0,
    "FLAGS_max_inplace_grad_add": 0,
    "FLAGS_sync_nccl_allreduce": True,
}
_values: dict[str, Any] = {
    **_TUNING,
    "FLAGS_check_nan_inf": os.environ.get("FLAGS_check_nan_inf", "").lower() in ("1", "true"),  # noqa: SIM112
    # Fleet's kernels are deterministic either way.
    "FLAGS_cudnn_deterministic": False,
    "FLAGS_embedding_deterministic": 0,
}


def checks_nan_inf() -> bool:
    return bool(_values["FLAGS_check_nan_inf"])


def _require_known(function: str, names: Sequence[str]) -> None:
    for name in names:
        if name not in _values:
            refuse(function, f"Fleet lacks the flag {name}")


def get_flags(flags: str | Sequence[str]) -> dict[str, Any]:
    names = [flags] if isinstance(flags, str) else flags
    _require_known("get_flags", names)
    return {name: _values[name] for name in names}


def set_flags(flags: Mapping[str, Any]) -> None:
    """`FLAGS_check_nan_inf` applies to the executors that are made afterwards."""
    if not isinstance(flags, Mapping):
        refuse("set_flags", f"flags must be a dict, not {flags!r}", TypeError)
    _require_known("set_flags", list(flags))
    for name, value in flags.items():
        if name in _TUNING and value != _TUNING[name]:
            text = f"{name} has no effect in Fleet, which takes such settings from the strategy"
            warnings.warn_explicit(text, UserWarning, *functions.line())
        _values[name] = type(_values[name])(value)
