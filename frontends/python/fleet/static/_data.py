"""A program's inputs."""

from collections.abc import Sequence

from numpy.typing import DTypeLike

from fleet._core import Variable, layers, tensors
from fleet._core import note_stated_size as _note_stated_size
from fleet.static._program import declared_before


def data(
    name: str,
    shape: Sequence[int | None],
    dtype: DTypeLike | None = "float32",
    lod_level: int = 0,
    *,
    max_length: int | None = None,
    like: Variable | None = None,
    batched: bool = True,
) -> Variable:
    """An input, whose first size is the batch, also if it is stated.

    An open second size is a length, which is that of `like` if that is given. With a LoD, each
    sample has a list of rows, or with `max_length` a padded list of ids. Other open sizes, such as
    an image's, have no padding. An input that is not `batched`, or has no dimensions, is the same
    for all samples. An input that is declared again in the same way is the same input.
    """
    dtype = "float32" if dtype is None else dtype
    if (known := declared_before(name, shape, dtype, lod_level, max_length)) is not None:
        return known
    sizes = [-1 if size is None else size for size in shape[1:]]
    if not batched or len(shape) == 0 or -1 in sizes[1:]:
        if lod_level != 0 or max_length is not None or like is not None:
            raise ValueError(f"'{name}' of shape {shape} has no LoD, and no length to share")
        whole = [-1 if size is None else size for size in shape]
        return tensors.open_data(name, whole, dtype, batched and len(shape) > 0)
    has_length = sizes[:1] == [-1] and lod_level == 0
    if like is not None and not has_length:
        raise ValueError(f"'{name}' has no length to share with '{like.name}'")
    if has_length and max_length is None:
        result = layers.sequence_data(name, sizes[1:], dtype, like)
    else:
        result = layers.data(
            name, [-1, *sizes], dtype=dtype, lod_level=lod_level, max_length=max_length
        )
    if len(shape) > 0 and shape[0] is not None and shape[0] != -1:
        _note_stated_size(result, getattr(shape[0], "number", shape[0]))
    return result
