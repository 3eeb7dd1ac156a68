"""Paddle 1's names."""

from fleet import regularizer
from fleet._core import ParamAttr
from fleet._core.layers import one_hot
from fleet._lod_tensor import LoDTensor
from fleet.distributed import InMemoryDataset, QueueDataset
from fleet.distributed.fleet import DistributeTranspilerConfig
from fleet.fluid import (
    backward,
    clip,
    compiler,
    contrib,
    core,
    data_feeder,
    dataset,
    executor,
    framework,
    incubate,
    initializer,
    io,
    layers,
    metrics,
    nets,
    optimizer,
    parallel_executor,
    param_attr,
    reader,
    transpiler,
    unique_name,
)
from fleet.fluid.data_feeder import DataFeeder, create_lod_tensor, create_random_int_lodtensor
from fleet.fluid.dataset import DatasetFactory
from fleet.fluid.framework import in_dygraph_mode, is_compiled_with_cuda
from fleet.fluid.parallel_executor import ParallelExecutor
from fleet.static import (
    BuildStrategy,
    CompiledProgram,
    CPUPlace,
    CUDAPlace,
    ExecutionStrategy,
    Executor,
    Program,
    Scope,
    Variable,
    WeightNormParamAttr,
    cpu_places,
    cuda_places,
    data,
    default_main_program,
    default_startup_program,
    device_guard,
    global_scope,
    gradients,
    load,
    load_program_state,
    name_scope,
    program_guard,
    save,
    scope_guard,
    set_program_state,
)
from fleet.static.nn import embedding

Tensor = LoDTensor
