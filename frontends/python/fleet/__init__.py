"""Fleet, under the names of Paddle's static graph, of its `fleet`, and of FleetX.

import fleet as paddle
import fleet.distributed.fleet as fleet
import fleet.fluid as fluid
import fleet as X
"""

import builtins

from fleet import (
    _methods,
    _missing,
    _save,
    _wrong_arguments,
    applications,
    base,
    common_ops_import,
    dataset,
    device,
    distributed,
    fluid,
    framework,
    incubate,
    io,
    linalg,
    metric,
    nn,
    optimizer,
    reader,
    regularizer,
    static,
    tensor,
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
)
from fleet._core import Variable as Tensor
from fleet._core import version as __version__
from fleet._core.applications import parse_train_configs
from fleet._core.layers import create_parameter
from fleet._dtypes import *
from fleet._flags import get_flags, set_flags
from fleet._gradient_mode import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from fleet._pickles import load
from fleet._trainers import CPUTrainer, MultiGPUTrainer
from fleet.device import (
    get_device,
    is_compiled_with_cinn,
    is_compiled_with_cuda,
    is_compiled_with_custom_device,
    is_compiled_with_distribute,
    is_compiled_with_ipu,
    is_compiled_with_rocm,
    is_compiled_with_xpu,
    set_device,
)
from fleet.distributed.fleet import *
from fleet.distributed.fleet import __getattr__
from fleet.fluid import core
from fleet.framework import seed
from fleet.reader import batch
from fleet.tensor import *

_missing.install()

save = _save.save


def enable_static() -> None:
    """Fleet has no other mode."""


def in_dynamic_mode() -> builtins.bool:
    return False


_wrong_arguments.install(_methods.METHODS)
