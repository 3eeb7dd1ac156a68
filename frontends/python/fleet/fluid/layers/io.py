"""Inputs."""

from collections.abc import Sequence as _Sequence

from fleet import static as _static
from fleet._core import Variable
from fleet.tensor._arguments import DTypeLike as _DTypeLike


def data(
    name: str,
    shape: _Sequence[int | None],
    append_batch_size: bool = True,
    dtype: _DTypeLike = "float32",
    lod_level: int = 0,
    *,
    stop_gradient: bool = True,
    max_length: int | None = None,
) -> Variable:
    """`shape` is that of one sample, unless it has an open size or `append_batch_size` is false."""
    if not isinstance(append_batch_size, bool):
        raise TypeError(f"append_batch_size must be a bool, not {append_batch_size!r}")
    is_whole = not append_batch_size or any(size is None or size < 0 for size in shape)
    whole = list(shape) if is_whole else [None, *shape]
    x = _static.data(name, whole, dtype, lod_level, max_length=max_length)
    if not stop_gradient:
        x.stop_gradient = False
    return x
