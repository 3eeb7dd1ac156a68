"""Programs and executors."""

from contextlib import AbstractContextManager, nullcontext
from os import PathLike

from fleet._core import (
    CompiledProgram,
    CPUPlace,
    CUDAPlace,
    Executor,
    Program,
    Scope,
    Variable,
    default_main_program,
    default_startup_program,
    get_cuda_device_count,
    global_scope,
    load_inference_model,
    load_persistables,
    program_guard,
    save_inference_model,
    save_persistables,
)
from fleet._core.layers import accuracy, create_parameter
from fleet._core.strategies import BuildStrategy
from fleet._param_attr import WeightNormParamAttr
from fleet.static import nn
from fleet.static._data import data
from fleet.static._gradients import append_backward, gradients


def cpu_places(device_count: int = 1) -> list[CPUPlace]:
    return [CPUPlace()] * device_count


def cuda_places() -> list[CUDAPlace]:
    return [CUDAPlace(device) for device in range(get_cuda_device_count())]


def name_scope(prefix: str | None = None) -> AbstractContextManager[None]:
    """Paddle groups ops so for its drawings. Fleet's have their source lines instead."""
    return nullcontext()


def save(program: Program, model_path: str | PathLike[str]) -> None:
    """The parameters and the optimizer's state, from the global scope to a folder."""
    save_persistables(Executor(CPUPlace()), model_path, program)


def load(
    program: Program, model_path: str | PathLike[str], executor: Executor | None = None
) -> None:
    load_persistables(executor or Executor(CPUPlace()), model_path, program)
