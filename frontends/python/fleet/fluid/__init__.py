"""Paddle 1's names."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fleet import regularizer
from fleet._arrays import as_array
from fleet._core import InMemoryDataset, ParamAttr, QueueDataset
from fleet._core.optimizers import clips as clip
from fleet._core.strategies import BuildStrategy, DistributeTranspilerConfig
from fleet.fluid import contrib, initializer, io, layers, optimizer
from fleet.static import (
    CompiledProgram,
    CPUPlace,
    CUDAPlace,
    Executor,
    Program,
    Scope,
    Variable,
    cpu_places,
    cuda_places,
    data,
    default_main_program,
    default_startup_program,
    global_scope,
    name_scope,
    program_guard,
)
from fleet.static.nn import embedding
from fleet.utils import unique_name


class DatasetFactory:
    def create_dataset(
        self, datafeed_class: str = "QueueDataset"
    ) -> QueueDataset | InMemoryDataset:
        if datafeed_class not in ("QueueDataset", "InMemoryDataset"):
            raise ValueError(f"there is no data set '{datafeed_class}'")
        return QueueDataset() if datafeed_class == "QueueDataset" else InMemoryDataset()


class DataFeeder:
    """Makes a feed of a list of samples. The executor copies it to its own place."""

    def __init__(self, feed_list: Sequence[Variable], place: object = None) -> None:
        self.inputs = feed_list

    def feed(self, iterable: Sequence[Sequence[ArrayLike]]) -> dict[str, Any]:
        def column(x: Variable, values: tuple[ArrayLike, ...]) -> Any:
            is_ids = x.dtype == "int64" and len(x.shape) == 2
            return values if is_ids else np.reshape(np.array(values), x.shape)

        columns = zip(self.inputs, zip(*iterable, strict=True), strict=True)
        return {x.name: column(x, values) for x, values in columns}


def create_lod_tensor(
    values: Any, recursive_seq_lens: Sequence[Sequence[int]], place: object = None
) -> list[NDArray[Any]]:
    """The list of each sample's ids, which can be fed as it is."""
    flat = [each for part in values for each in np.ravel(part)]
    ids = as_array(flat or np.empty(0, np.int64), "int64", [-1], "a LoD tensor")
    if len(recursive_seq_lens) != 1 or sum(recursive_seq_lens[0]) != len(ids):
        raise ValueError("the lengths must be of one level, and add up to the number of ids")
    return np.split(ids, list(itertools.accumulate(recursive_seq_lens[0]))[:-1])
