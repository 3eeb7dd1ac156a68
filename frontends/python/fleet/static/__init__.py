"""Programs and executors."""

import os
import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from fleet._core import (
    CPUPlace,
    CUDAPlace,
    Program,
    Scope,
    Variable,
    default_main_program,
    default_startup_program,
    get_cuda_device_count,
    global_scope,
    load_persistables,
    program_guard,
    save_persistables,
)
from fleet._core.layers import create_parameter
from fleet._param_attr import WeightNormParamAttr
from fleet.distributed.fleet.base.distributed_strategy import BuildStrategy, ExecutionStrategy
from fleet.static import nn
from fleet.static._compiled import CompiledProgram
from fleet.static._data import data
from fleet.static._executor import Executor, scope_guard
from fleet.static._gradients import append_backward, gradients
from fleet.static._input_spec import InputSpec
from fleet.static._metrics import accuracy, auc, create_global_var, ctr_metric_bundle
from fleet.static._moving_average import ExponentialMovingAverage
from fleet.static._saving import (
    deserialize_persistables,
    deserialize_program,
    load,
    load_from_file,
    load_inference_model,
    load_program_state,
    normalize_program,
    save,
    save_inference_model,
    save_to_file,
    serialize_persistables,
    serialize_program,
    set_program_state,
)
from fleet.static.nn.own_ops import Print, py_func
from fleet.tensor._subscripts import setitem


def cpu_places(device_count: int | None = None) -> list[CPUPlace]:
    """By default, as many as CPU_NUM says, or one."""
    return [CPUPlace()] * (device_count or int(os.environ.get("CPU_NUM", "1")))


def cuda_places(device_ids: int | Sequence[int] | None = None) -> list[CUDAPlace]:
    """By default, the GPUs of FLAGS_selected_gpus, or all."""
    if device_ids is None:
        selected = os.environ.get("FLAGS_selected_gpus")  # noqa: SIM112
        device_ids = (
            [*map(int, selected.split(","))] if selected else range(get_cuda_device_count())
        )
    return [
        CUDAPlace(each) for each in ([device_ids] if isinstance(device_ids, int) else device_ids)
    ]


def name_scope(prefix: str | None = None) -> AbstractContextManager[None]:
    """Paddle groups ops so for its drawings. Fleet's have their source lines instead."""
    return nullcontext()


def device_guard(device: str | None = None) -> AbstractContextManager[None]:
    """Paddle places ops so. Fleet's compiler places them itself, and balances a pipeline."""
    if device and not re.fullmatch(r"cpu|gpu(:(\d+|all))?", device):
        raise ValueError(f"a device is 'cpu', 'gpu' or like 'gpu:0', not {device!r}")
    return nullcontext()
