"""Inputs."""

from collections.abc import Sequence as _Sequence

from fleet import static as _static
from fleet._core import Variable
from fleet.fluid.reader import PyReader as _PyReader
from fleet.tensor._arguments import DTypeLike as _DTypeLike
from fleet.utils.unique_name import generate as _generate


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


def create_py_reader_by_data(
    capacity: int,
    feed_list: _Sequence[Variable],
    name: str | None = None,
    use_double_buffer: bool = True,
) -> _PyReader:
    """A reader from which `Executor.run` takes its feeds between `start` and `reset`."""
    return _PyReader(feed_list, capacity, use_double_buffer, iterable=False)


def py_reader(
    capacity: int,
    shapes: _Sequence[_Sequence[int | None]],
    dtypes: _Sequence[_DTypeLike],
    lod_levels: _Sequence[int] | None = None,
    name: str | None = None,
    use_double_buffer: bool = True,
) -> _PyReader:
    """Declares the inputs too, which `read_file` gives."""
    declared = zip(shapes, dtypes, lod_levels or [0] * len(shapes), strict=True)
    inputs = [_static.data(_generate(name or "py_reader"), *each) for each in declared]
    return create_py_reader_by_data(capacity, inputs, name, use_double_buffer)


def read_file(reader: _PyReader) -> Variable | list[Variable]:
    return reader._inputs[0] if len(reader._inputs) == 1 else list(reader._inputs)
