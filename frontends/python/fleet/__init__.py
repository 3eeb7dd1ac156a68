"""Fleet, under the names of Paddle's static graph, of its `fleet`, and of FleetX.

import fleet as paddle
import fleet.distributed.fleet as fleet
import fleet.fluid as fluid
import fleet as X
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from fleet import (
    _missing,
    applications,
    distributed,
    fluid,
    io,
    metric,
    nn,
    optimizer,
    regularizer,
    static,
    utils,
)
from fleet._core import (
    CompileError,
    CPUPlace,
    CUDAPlace,
    DTypeError,
    Error,
    ParamAttr,
    Plan,
    RunResult,
    SummaryWriter,
    TrainingLoop,
    compile,
    export_onnx,
    get_cuda_device_count,
    import_paddle,
    seed,
)
from fleet._core import version as __version__
from fleet._core.applications import CPUTrainer, MultiGPUTrainer, parse_train_configs
from fleet.distributed.fleet import *
from fleet.distributed.fleet import __getattr__
from fleet.tensor import *

_missing.install()

float32, int32, int64 = "float32", "int32", "int64"


def batch(
    reader: Callable[[], Iterable[Any]], batch_size: int, drop_last: bool = False
) -> Callable[[], Iterator[list[Any]]]:
    """Makes a reader of lists of samples, for a DataFeeder."""
    if batch_size < 1:
        raise ValueError(f"batch_size must be 1 or more, not {batch_size}")

    def batches() -> Iterator[list[Any]]:
        samples = iter(reader())
        while own := list(itertools.islice(samples, batch_size)):
            if len(own) == batch_size or not drop_last:
                yield own

    return batches


def enable_static() -> None:
    """Fleet has no other mode."""


def in_dynamic_mode() -> bool:
    return False


def is_compiled_with_cuda() -> bool:
    """Whether a CUDAPlace can be used."""
    return get_cuda_device_count() > 0
