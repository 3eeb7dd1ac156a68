"""The GPUs."""

from fleet._core import get_cuda_device_count


def device_count() -> int:
    return get_cuda_device_count()
