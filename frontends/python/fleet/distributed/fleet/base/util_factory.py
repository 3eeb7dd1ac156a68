"""What a script's processes exchange outside their programs."""

import io
from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fleet._core import job as _job

_REDUCTIONS: dict[str, np.ufunc] = {"sum": np.add, "max": np.maximum, "min": np.minimum}


def _is_alone() -> bool:
    return _job.worker_num() + _job.server_num() == 1


def _among(comm_world: str) -> _job.Among:
    if comm_world not in _job.Among.__members__:
        raise ValueError(f"comm_world must be 'worker', 'server' or 'all', not {comm_world!r}")
    return _job.Among[comm_world]


def _gather(call: str, value: ArrayLike, comm_world: str) -> list[NDArray[Any]]:
    """Each message names its call, so that processes in different calls notice."""
    file = io.BytesIO()
    np.save(file, np.asarray(value), allow_pickle=False)
    arrays = []
    for message in _job.gather_bytes(f"{call}\n".encode() + file.getvalue(), _among(comm_world)):
        other, _, array = message.partition(b"\n")
        if other != call.encode():
            theirs = other.decode(errors="replace")
            raise RuntimeError(f"this process calls {call}, but another calls {theirs}")
        arrays.append(np.load(io.BytesIO(array)))
    return arrays


class UtilBase:
    """`comm_world` is "worker", "server" or "all". All those processes must make the call."""

    def all_reduce(self, input: ArrayLike, mode: str = "sum", comm_world: str = "worker") -> Any:
        if mode not in _REDUCTIONS:
            raise ValueError(f"mode must be 'sum', 'max' or 'min', not {mode!r}")
        arrays = _gather(f"all_reduce with {mode}", input, comm_world)
        if len(shapes := {array.shape for array in arrays}) > 1:
            raise ValueError(f"all_reduce needs one shape, but the processes give {sorted(shapes)}")
        return np.asarray(_REDUCTIONS[mode].reduce(np.stack(arrays)))

    def all_gather(self, input: ArrayLike, comm_world: str = "worker") -> Any:
        """A list of each process's value. As in Paddle, a process alone gets its value itself."""
        if _is_alone():
            return input
        arrays = _gather("all_gather", input, comm_world)
        return arrays if isinstance(input, np.ndarray) else [array.tolist() for array in arrays]

    def barrier(self, comm_world: str = "worker") -> None:
        if comm_world == "worker":
            _job.barrier_worker()
        elif not _is_alone():
            _gather("barrier", 0, comm_world)

    def get_file_shard(self, files: Sequence[str | PathLike[str]]) -> list[str]:
        """This trainer's share. The shares are consecutive, and differ in length by at most one."""
        if isinstance(files, str):
            raise TypeError(f"files must be a list of paths, not {files!r}")
        return _job.split_files(files)

    def print_on_rank(self, message: object, rank_id: int) -> None:
        if _job.worker_index() == rank_id:
            print(message)
