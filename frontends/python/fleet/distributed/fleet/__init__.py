"""The calls that make a process part of a job."""

import sys as _sys
from typing import Any as _Any

from fleet import _core
from fleet._core import job as _job
from fleet._core.job import (
    Checkpoints,
    barrier_worker,
    flush_updates,
    get_staleness,
    init_from,
    is_first_worker,
    is_server,
    is_worker,
    load_model,
    load_persistables,
    replica_index,
    replica_num,
    save_persistables,
    server_index,
    server_num,
    split_files,
    whole_model,
    worker_index,
    worker_num,
)
from fleet._core.strategies import StrategyFactory, TrainerRuntimeConfig, TranspilerStrategy
from fleet.distributed.fleet import _calls, metrics, utils
from fleet.distributed.fleet._calls import (
    all_reduce,
    distributed_optimizer,
    get_hybrid_communicate_group,
    get_hybrid_parallel_topology,
    init,
    init_server,
    init_worker,
    is_coordinator,
    load_inference_model,
    local_device_ids,
    local_rank,
    minimize,
    node_num,
    run_server,
    save,
    save_inference_model,
    server_endpoints,
    stop_worker,
    worker_endpoints,
    world_device_ids,
)
from fleet.distributed.fleet.base.distributed_strategy import (
    BuildStrategy,
    DistributedStrategy,
    DistributeTranspilerConfig,
)
from fleet.distributed.fleet.base.role_maker import (
    PaddleCloudRoleMaker,
    Role,
    RoleMakerBase,
    UserDefinedRoleMaker,
)
from fleet.distributed.fleet.base.topology import CommunicateTopology, HybridCommunicateGroup
from fleet.distributed.fleet.base.util_factory import UtilBase
from fleet.distributed.fleet.data_generator import (
    MultiSlotDataGenerator,
    MultiSlotStringDataGenerator,
)
from fleet.distributed.fleet.dataset import DatasetBase, InMemoryDataset, QueueDataset

# What the top of the package has too. The other names mean something else there.
__all__ = [
    "BuildStrategy",
    "Checkpoints",
    "DistributeTranspilerConfig",
    "DistributedStrategy",
    "MultiSlotDataGenerator",
    "MultiSlotStringDataGenerator",
    "PaddleCloudRoleMaker",
    "Role",
    "RoleMakerBase",
    "StrategyFactory",
    "TrainerRuntimeConfig",
    "TranspilerStrategy",
    "UserDefinedRoleMaker",
    "barrier_worker",
    "distributed_optimizer",
    "flush_updates",
    "get_staleness",
    "init",
    "init_from",
    "init_server",
    "init_worker",
    "is_first_worker",
    "is_server",
    "is_worker",
    "load_model",
    "load_persistables",
    "local_rank",
    "metrics",
    "node_num",
    "replica_index",
    "replica_num",
    "run_server",
    "save",
    "save_inference_model",
    "save_persistables",
    "server_endpoints",
    "server_index",
    "server_num",
    "split_files",
    "stop_worker",
    "util",
    "whole_model",
    "worker_endpoints",
    "worker_index",
    "worker_num",
]


class Fleet:
    """This module as an object. A process is in one job, so all such objects are alike."""

    @property
    def _role_maker(self) -> RoleMakerBase:
        return _calls.current_role()

    @property
    def _origin_program(self) -> _core.Program:
        """Paddle 1's name for the program before its split. One Program is both in Fleet."""
        return _job.get_main_program()

    def __getattr__(self, name: str) -> _Any:
        return getattr(_sys.modules[__name__], name)

    def __dir__(self) -> list[str]:
        return dir(_sys.modules[__name__])


fleet = Fleet()
util = UtilBase()
rank = worker_index
nranks = world_size = worker_num
rank_in_node = local_rank


def __getattr__(name: str) -> _core.Program:
    """`main_program` and `startup_program`, which exist after a distributed `minimize`."""
    if name not in ("main_program", "startup_program"):
        raise AttributeError(f"fleet has no attribute '{name}'")
    return _job.get_main_program() if name == "main_program" else _job.get_startup_program()
