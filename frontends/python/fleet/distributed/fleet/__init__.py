"""The calls that make a process part of a job."""

from collections.abc import Sequence as _Sequence
from os import PathLike as _PathLike
from types import SimpleNamespace as _Namespace

from fleet import _core
from fleet._core import job as _job
from fleet._core.job import (
    Checkpoints,
    PaddleCloudRoleMaker,
    Role,
    RoleMakerBase,
    UserDefinedRoleMaker,
    barrier_worker,
    flush_updates,
    get_staleness,
    init_from,
    init_server,
    init_worker,
    is_first_worker,
    is_server,
    is_worker,
    load_model,
    load_persistables,
    replica_index,
    replica_num,
    run_server,
    save_inference_model,
    save_persistables,
    server_index,
    server_num,
    split_files,
    stop_worker,
    whole_model,
    worker_index,
    worker_num,
)
from fleet._core.strategies import (
    BuildStrategy,
    DistributedStrategy,
    DistributeTranspilerConfig,
    StrategyFactory,
    TrainerRuntimeConfig,
    TranspilerStrategy,
)
from fleet.distributed.fleet.data_generator import MultiSlotDataGenerator
from fleet.optimizer._distributed import DistributedOptimizer as _Distributed
from fleet.optimizer.optimizer import Optimizer as _Optimizer

_Strategy = DistributedStrategy | DistributeTranspilerConfig | TranspilerStrategy | None
_Named = _Sequence[_core.Variable | str]

MultiSlotStringDataGenerator = MultiSlotDataGenerator
util = _Namespace(get_file_shard=split_files, barrier=barrier_worker)
_strategy: _Strategy = None


def init(
    role_maker: RoleMakerBase | None = None,
    is_collective: bool | None = None,
    strategy: _Strategy = None,
) -> None:
    """By default the environment gives the role and the mode, and an empty one means no job."""
    global _strategy
    if not isinstance(role_maker, RoleMakerBase | None):
        raise ValueError(f"role_maker must be a RoleMakerBase, not {role_maker!r}")
    if not isinstance(is_collective, bool | None):
        raise ValueError(f"is_collective must be a bool, not {is_collective!r}")
    if role_maker is None:
        role_maker = (
            PaddleCloudRoleMaker() if is_collective is None else PaddleCloudRoleMaker(is_collective)
        )
    elif is_collective and role_maker.server_num() > 0:
        raise ValueError("is_collective contradicts a role maker that has servers")
    _job.init(role_maker)
    _strategy = strategy


def distributed_optimizer(optimizer: _Optimizer, strategy: _Strategy = None) -> _Distributed:
    """The default strategy is the one that `init` was given."""
    return _Distributed(optimizer, _strategy if strategy is None else strategy)


def save(
    dirname: str | _PathLike[str], feed: _Named = (), fetch: _Named = (), mode: int = 0
) -> None:
    """The model's variables or, with feeds and fetches, an inference model."""
    if not all(isinstance(item, _core.Variable | str) for item in (*feed, *fetch)):
        raise ValueError("feed and fetch must be lists of variables or of their names")
    _job.save(dirname, feed, fetch, mode)


def __getattr__(name: str) -> _core.Program:
    """`main_program` and `startup_program`, which exist after a distributed `minimize`."""
    if name not in ("main_program", "startup_program"):
        raise AttributeError(f"fleet has no attribute '{name}'")
    return _job.get_main_program() if name == "main_program" else _job.get_startup_program()
