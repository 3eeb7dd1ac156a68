"""The devices that there are, and the one that executors use by default."""

import re

from fleet._core import CPUPlace, CUDAPlace, get_cuda_device_count
from fleet.device import cuda
from fleet.tensor._arguments import refuse

_chosen: str | None = None


def default_place() -> CPUPlace | CUDAPlace:
    """That of `set_device`, or else a GPU if there is one."""
    kind, _, number = (_chosen or ("gpu" if is_compiled_with_cuda() else "cpu")).partition(":")
    return CPUPlace() if kind == "cpu" else CUDAPlace(int(number) if number else None)


def set_device(device: str) -> CPUPlace | CUDAPlace:
    """Chooses the place of each later `Executor` that is given none, and returns it."""
    global _chosen
    name = str(device).lower()
    if not re.fullmatch(r"cpu|gpu(:\d+)?", name):
        refuse("set_device", f"the device must be 'cpu', 'gpu' or like 'gpu:0', not {device!r}")
    if name != "cpu" and int(name.partition(":")[2] or 0) >= get_cuda_device_count():
        refuse("set_device", f"cannot use '{name}', with {get_cuda_device_count()} GPUs here")
    _chosen = name
    return default_place()


def get_device() -> str:
    name = _chosen or ("gpu" if is_compiled_with_cuda() else "cpu")
    return "gpu:0" if name == "gpu" else name


def get_all_device_type() -> list[str]:
    """The kinds of accelerator."""
    return ["gpu"] if is_compiled_with_cuda() else []


def get_available_device() -> list[str]:
    """The accelerators."""
    return [f"gpu:{number}" for number in range(get_cuda_device_count())]


def get_all_custom_device_type() -> list[str]:
    return []


def get_available_custom_device() -> list[str]:
    return []


def is_compiled_with_cuda() -> bool:
    """Whether a CUDAPlace can be used."""
    return get_cuda_device_count() > 0


def is_compiled_with_distribute() -> bool:
    return True


def is_compiled_with_custom_device(device_type: str) -> bool:
    return False


def is_compiled_with_cinn() -> bool:
    return False


is_compiled_with_ipu = is_compiled_with_rocm = is_compiled_with_xpu = is_compiled_with_cinn
