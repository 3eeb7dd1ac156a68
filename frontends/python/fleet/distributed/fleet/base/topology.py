"""Where each trainer is in a grid of data, pipeline, sharded and tensor parallelism."""

import math
from collections import namedtuple
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partialmethod
from typing import Any

import numpy as np

from fleet._core import job as _job


class ParallelMode:
    DATA_PARALLEL = 0
    TENSOR_PARALLEL = 1
    PIPELINE_PARALLEL = 2
    SHARDING_PARALLEL = 3
    SEGMENT_PARALLEL = 4


class CommunicateTopology:
    """Ranks count through the last axis first."""

    def __init__(
        self,
        hybrid_group_names: Sequence[str] = ("data", "pipe", "sharding", "sep", "model"),
        dims: Sequence[int] = (1, 1, 1, 1, 1),
    ) -> None:
        if len(dims) != len(hybrid_group_names) or min(dims) < 1:
            raise ValueError(f"dims needs a positive size for each of {list(hybrid_group_names)}")
        self._names = list(hybrid_group_names)
        self._ranks = np.arange(math.prod(dims)).reshape(dims)
        self.coordinate: Any = namedtuple("Coordinate", self._names)  # type: ignore[misc]

    def _axis(self, name: str) -> int:
        if name not in self._names:
            raise ValueError(f"there is no axis '{name}'; the axes are {self._names}")
        return self._names.index(name)

    def get_hybrid_group_names(self) -> list[str]:
        return list(self._names)

    def get_dim(self, axis_name: str) -> int:
        return int(self._ranks.shape[self._axis(axis_name)])

    get_dim_size = get_dim

    def world_size(self) -> int:
        return self._ranks.size

    def get_rank(self, **args: int) -> int:
        return int(np.ravel_multi_index(self.coordinate(**args), self._ranks.shape))

    def get_coord(self, rank: int) -> Any:
        return self.coordinate(*map(int, np.unravel_index(rank, self._ranks.shape)))

    def get_axis_list(self, axis_name: str, index: int) -> list[int]:
        """The ranks that have this position along the axis."""
        return [int(rank) for rank in self._ranks.take(index, self._axis(axis_name)).flat]

    def get_fused_ranks(self, fused_axis: Sequence[str]) -> list[list[int]]:
        """The groups of ranks that differ only along these axes."""
        axes = [self._axis(name) for name in fused_axis]
        ranks = np.moveaxis(self._ranks, axes, range(-len(axes), 0))
        size = math.prod(map(self.get_dim, fused_axis))
        return [group.tolist() for group in ranks.reshape(-1, size)]

    def get_comm_list(self, axis_name: str) -> list[list[int]]:
        return self.get_fused_ranks([axis_name])

    def get_rank_from_stage(self, global_rank: int, **kwargs: int) -> int:
        return self.get_rank(**self.get_coord(global_rank)._asdict() | kwargs)


@dataclass
class Group:
    """The trainers along one axis. `rank` is this trainer's position among them."""

    rank: int
    ranks: list[int]

    @property
    def nranks(self) -> int:
        return len(self.ranks)

    world_size = nranks

    def get_group_rank(self, rank: int) -> int:
        return self.ranks.index(rank) if rank in self.ranks else -1


class HybridCommunicateGroup:
    """This trainer's view of a topology. It only describes: the compiler adds the collectives."""

    def __init__(self, topology: CommunicateTopology) -> None:
        self.nranks, self.global_rank = _job.worker_num(), _job.worker_index()
        if topology.world_size() != self.nranks:
            raise ValueError(
                f"the topology has {topology.world_size()} ranks, but the job has {self.nranks}"
            )
        self._topology = topology
        self.stage_id = self._rank("pipe")
        self.is_first_stage = self.stage_id == 0
        self.is_last_stage = self.stage_id == self._size("pipe") - 1

    def _group(self, axis: str) -> Group:
        if axis not in self._topology.get_hybrid_group_names():
            return Group(0, [self.global_rank])
        ranks = next(own for own in self._topology.get_comm_list(axis) if self.global_rank in own)
        return Group(ranks.index(self.global_rank), ranks)

    def _rank(self, axis: str) -> int:
        return self._group(axis).rank

    def _size(self, axis: str) -> int:
        return self._group(axis).nranks

    def _source(self, axis: str) -> int:
        return self._group(axis).ranks[0]

    def topology(self) -> CommunicateTopology:
        return self._topology

    def get_global_rank(self) -> int:
        return self.global_rank

    def get_rank_from_stage(self, stage_id: int, **kwargs: int) -> int:
        return self._topology.get_rank_from_stage(self.global_rank, pipe=stage_id, **kwargs)

    def get_parallel_mode(self) -> int:
        for axis, mode in (
            ("pipe", ParallelMode.PIPELINE_PARALLEL),
            ("model", ParallelMode.TENSOR_PARALLEL),
            ("sep", ParallelMode.SEGMENT_PARALLEL),
            ("sharding", ParallelMode.SHARDING_PARALLEL),
        ):
            if self._size(axis) > 1:
                return mode
        return ParallelMode.DATA_PARALLEL

    get_data_parallel_rank = partialmethod(_rank, "data")
    get_data_parallel_world_size = partialmethod(_size, "data")
    get_data_parallel_group = partialmethod(_group, "data")
    get_data_parallel_group_src_rank = partialmethod(_source, "data")
    get_model_parallel_rank = partialmethod(_rank, "model")
    get_model_parallel_world_size = partialmethod(_size, "model")
    get_model_parallel_group = partialmethod(_group, "model")
    get_model_parallel_group_src_rank = partialmethod(_source, "model")
    get_sharding_parallel_rank = partialmethod(_rank, "sharding")
    get_sharding_parallel_world_size = partialmethod(_size, "sharding")
    get_sharding_parallel_group = partialmethod(_group, "sharding")
    get_sharding_parallel_group_src_rank = partialmethod(_source, "sharding")
    get_sep_parallel_rank = partialmethod(_rank, "sep")
    get_sep_parallel_world_size = partialmethod(_size, "sep")
    get_sep_parallel_group = partialmethod(_group, "sep")
    get_sep_parallel_group_src_rank = partialmethod(_source, "sep")
    get_stage_id = partialmethod(_rank, "pipe")
    get_pipe_parallel_world_size = partialmethod(_size, "pipe")
    get_pipe_parallel_group = partialmethod(_group, "pipe")
