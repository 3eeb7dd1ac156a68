"""Fleet, under the names of Paddle's static graph, of its `fleet`, and of FleetX.

import fleet as paddle
import fleet.distributed.fleet as fleet
import fleet.fluid as fluid
import fleet as X
"""

from fleet import (
    _missing,
    _save,
    applications,
    base,
    common_ops_import,
    dataset,
    distributed,
    fluid,
    framework,
    incubate,
    io,
    metric,
    nn,
    optimizer,
    reader,
    regularizer,
    static,
    utils,
    vision,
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
from fleet._core.applications import parse_train_configs
from fleet._pickles import load
from fleet._trainers import CPUTrainer, MultiGPUTrainer
from fleet.distributed.fleet import *
from fleet.distributed.fleet import __getattr__
from fleet.fluid import core
from fleet.reader import batch
from fleet.tensor import *

_missing.install()

save = _save.save  # type: ignore[assignment]

float32, int32, int64 = "float32", "int32", "int64"


def enable_static() -> None:
    """Fleet has no other mode."""


def in_dynamic_mode() -> bool:
    return False


def is_compiled_with_cuda() -> bool:
    """Whether a CUDAPlace can be used."""
    return get_cuda_device_count() > 0
