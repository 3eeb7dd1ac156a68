"""A trainer's place among the trainers, which a script may ask for before `fleet.init`."""

import os

from fleet._core import job as _job
from fleet.distributed.fleet._calls import current_role
from fleet.distributed.fleet.base.topology import Group


def is_available() -> bool:
    return True


def get_rank(group: Group | None = None) -> int:
    return current_role().worker_index() if group is None else group.rank


def get_world_size(group: Group | None = None) -> int:
    return current_role().worker_num() if group is None else group.nranks


def barrier(group: Group | None = None) -> None:
    """Waits for all trainers at once, and adds nothing to the program."""
    if get_world_size(group) != get_world_size():
        raise ValueError("Fleet's barrier is for all trainers, not for a group of them")
    _job.barrier_worker()


class ParallelEnv:
    def __init__(self) -> None:
        role = current_role()
        self.rank = self.local_rank = role.worker_index()
        self.world_size = self.nranks = role.worker_num()
        self.device_id = self.dev_id = int(os.getenv("FLAGS_selected_gpus", "0").split(",")[0])  # noqa: SIM112
        self.trainer_endpoints = role.get_trainer_endpoints()
        has_endpoint = role.is_worker() and self.trainer_endpoints
        self.current_endpoint = self.trainer_endpoints[self.rank] if has_endpoint else ""
