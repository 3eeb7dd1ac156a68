"""The classes that Paddle keeps in its C++ module."""

from types import SimpleNamespace as _Namespace

from fleet._core import CPUPlace, CUDAPlace, Scope, get_cuda_device_count
from fleet._core import Error as EnforceNotMet
from fleet._lod_tensor import LoDTensor
from fleet.io.generator_loader import EOFException

Tensor, _Scope = LoDTensor, Scope


class VarDesc:
    """A Variable's `dtype` is one of these names."""

    VarType = _Namespace(
        BF16="bfloat16",
        BOOL="bool",
        FP16="float16",
        FP32="float32",
        FP64="float64",
        INT32="int32",
        INT64="int64",
        UINT8="uint8",
    )


def is_compiled_with_cuda() -> bool:
    """Whether a CUDAPlace can be used."""
    return get_cuda_device_count() > 0
