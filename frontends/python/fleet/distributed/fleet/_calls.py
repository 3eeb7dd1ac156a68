"""The calls that make a process part of a job, where Paddle's differ from the native ones."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from fleet import _core
from fleet._core import job as _job
from fleet._core import strategies as _native
from fleet.distributed.fleet.base.role_maker import PaddleCloudRoleMaker, RoleMakerBase
from fleet.distributed.fleet.base.topology import CommunicateTopology, HybridCommunicateGroup
from fleet.distributed.fleet.base.util_factory import UtilBase
from fleet.optimizer._distributed import DistributedOptimizer
from fleet.optimizer.optimizer import Optimizer

_Strategy = (
    _native.DistributedStrategy
    | _native.DistributeTranspilerConfig
    | _native.TranspilerStrategy
    | None
)
_Named = Sequence[_core.Variable | str]
_Path = str | os.PathLike[str]


class _Process:
    """What the script has given to `init` and to `distributed_optimizer`."""

    role: RoleMakerBase | None = None
    strategy: _Strategy = None
    optimizer: DistributedOptimizer | None = None
    optimizer_strategy: _Strategy = None


def current_role() -> RoleMakerBase:
    """That of `init`, or before that call, that of the environment."""
    return _Process.role or PaddleCloudRoleMaker()


def init(
    role_maker: RoleMakerBase | None = None,
    is_collective: bool | None = None,
    strategy: _Strategy = None,
    log_level: str | int = "INFO",
) -> None:
    """By default the environment gives the role and the mode, and an empty one means no job.

    Fleet logs only warnings and errors, at any `log_level`.
    """
    if not isinstance(role_maker, RoleMakerBase | None):
        raise ValueError(f"role_maker must be a RoleMakerBase, not {role_maker!r}")
    if not isinstance(is_collective, bool | None):
        raise ValueError(f"is_collective must be a bool, not {is_collective!r}")
    if role_maker is None:
        role_maker = PaddleCloudRoleMaker(is_collective)
    elif is_collective and role_maker.server_num() > 0:
        raise ValueError("is_collective contradicts a role maker that has servers")
    _job.init(role_maker)
    _Process.role = role_maker
    _Process.strategy = _Process.optimizer_strategy = strategy


def _has_d2sum(strategy: Any) -> bool:
    """`adam_d2sum` chooses the servers' form of Adam. Under geo, servers run no optimizer."""
    if not getattr(strategy, "adam_d2sum", False) or current_role().server_num() == 0:
        return False
    return not (strategy.a_sync and strategy.a_sync_configs["k_steps"] > 0)


def distributed_optimizer(optimizer: Optimizer, strategy: _Strategy = None) -> DistributedOptimizer:
    """The default strategy is the one that `init` was given."""
    strategy = _Process.strategy if strategy is None else strategy
    _Process.optimizer = DistributedOptimizer(optimizer, strategy, _has_d2sum(strategy))
    _Process.optimizer_strategy = strategy
    return _Process.optimizer


def minimize(loss: _core.Variable, *arguments: Any, **options: Any) -> Any:
    """Minimizes with the last `distributed_optimizer`."""
    if _Process.optimizer is None:
        raise _core.Error("call distributed_optimizer() first")
    return _Process.optimizer.minimize(loss, *arguments, **options)


def _has_no_part() -> bool:
    """Whether the process is alone and has no program, so that there is nothing to start or end."""
    return not _job.has_job() and _job.worker_num() + _job.server_num() == 1


def init_worker(scopes: None = None) -> None:
    """Waits for the job's other processes."""
    if scopes is not None:
        raise ValueError("a trainer has one scope, that of the executor of its startup program")
    if not _has_no_part():
        _job.init_worker()


def stop_worker() -> None:
    if not _has_no_part():
        _job.stop_worker()


def init_server(dirname: _Path | None = None, var_names: None = None) -> None:
    """Initialises this server's variables, and then loads those saved in `dirname`."""
    if var_names is not None:
        raise ValueError("init_server loads the whole job; to load a part, see init_from")
    if dirname or not _has_no_part():
        _job.init_server(dirname or None)


def run_server() -> None:
    if not _has_no_part():
        _job.run_server()


def _listed(endpoints: list[str], to_string: bool) -> list[str] | str:
    return ",".join(endpoints) if to_string else endpoints


def worker_endpoints(to_string: bool = False) -> list[str] | str:
    """A collective job of one process listens nowhere, but has Paddle's default endpoint."""
    role = current_role()
    default = ["127.0.0.1:6170"] if getattr(role, "_is_collective", False) else []
    return _listed(role.get_trainer_endpoints() or default, to_string)


def server_endpoints(to_string: bool = False) -> list[str] | str:
    return _listed(current_role().get_pserver_endpoints(), to_string)


def _hosts() -> list[str]:
    return [endpoint.rpartition(":")[0] for endpoint in current_role().get_trainer_endpoints()]


def node_num() -> int:
    """The number of hosts that have trainers."""
    return len(set(_hosts())) or 1


def local_rank() -> int:
    """This trainer's index among those of its host."""
    hosts, index = _hosts(), current_role().worker_index()
    return hosts[:index].count(hosts[index]) if hosts and current_role().is_worker() else 0


def local_device_ids() -> str | None:
    """As in Paddle, this is what a launcher has put in the environment."""
    return os.environ.get("PADDLE_LOCAL_DEVICE_IDS")


def world_device_ids() -> str | None:
    return os.environ.get("PADDLE_WORLD_DEVICE_IDS")


def is_coordinator() -> bool:
    """Fleet has no federated learning, so no process is."""
    return False


def all_reduce(input: ArrayLike, mode: str = "sum") -> Any:
    return UtilBase().all_reduce(input, mode)


def get_hybrid_parallel_topology() -> CommunicateTopology:
    """The grid that the last strategy asks for, with the ranks in Fleet's order."""
    strategy = _Process.optimizer_strategy
    if getattr(strategy, "auto", False):
        raise ValueError("with `auto`, the compiler chooses the topology; see replica_index")
    pipe, data, sharding, model = _native.mesh_for(strategy, _job.worker_num())
    return CommunicateTopology(
        ["pipe", "data", "sharding", "sep", "model"], [pipe, data, sharding, 1, model]
    )


def get_hybrid_communicate_group() -> HybridCommunicateGroup:
    return HybridCommunicateGroup(get_hybrid_parallel_topology())


def _names(given: _Named | _core.Variable | str, what: str) -> _Named:
    names = [given] if isinstance(given, _core.Variable | str) else given
    if not all(isinstance(item, _core.Variable | str) for item in names):
        raise ValueError(f"{what} must be lists of variables or of their names")
    return names


def save(dirname: _Path, feed: _Named = (), fetch: _Named = (), mode: int = 0) -> None:
    """The model's variables or, with feeds and fetches, an inference model."""
    _job.save(dirname, _names(feed, "feed and fetch"), _names(fetch, "feed and fetch"), mode)


def save_inference_model(
    executor: _core.Executor,
    dirname: _Path,
    feeded_var_names: _Named | _core.Variable | str,
    target_vars: _Named | _core.Variable | str,
    main_program: _core.Program | None = None,
    export_for_deployment: bool = True,
    mode: int = 0,
) -> None:
    if not export_for_deployment or mode != 0:
        raise ValueError("an inference model is saved whole, and only for deployment")
    what = "feeded_var_names and target_vars"
    feeds, fetches = _names(feeded_var_names, what), _names(target_vars, what)
    _job.save_inference_model(executor, dirname, feeds, fetches, main_program)


def load_inference_model(path: _Path, mode: int = 0) -> None:
    """Gives the job the weights of a folder of `save_inference_model` or `save_persistables`."""
    if mode != 0:
        raise ValueError("an inference model is loaded whole, so its mode is 0")
    weights = Path(path, "model.safetensors")
    is_for_inference = Path(path, "inference.safetensors").exists() or not weights.exists()
    _job.load_model(path if is_for_inference else weights, 1)
