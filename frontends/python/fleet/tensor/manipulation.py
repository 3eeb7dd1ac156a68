"""Changes of type and shape, joining and splitting, and moving elements."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fleet._core import CompileError, Variable, functions, layers, tensors
from fleet.tensor._arguments import (
    Axes,
    DTypeLike,
    Name,
    ShapeLike,
    SizeLike,
    axes_of,
    checked,
    dim_of,
    dtype_name,
    items_of,
    refuse,
    sizes,
    sizes_of,
    variables_of,
)
from fleet.tensor.creation import assign, to_tensor


@checked
def cast(x: Variable, dtype: DTypeLike) -> Variable:
    return layers.cast(x, dtype_name(dtype))


@checked
def reshape(x: Variable, shape: ShapeLike, name: Name = None) -> Variable:
    """A size of 0 is that of `x` in the same place, and one of -1 takes what is left."""
    wanted, own = sizes_of(shape, "reshape"), sizes(x)
    if 0 in wanted[len(own) :]:
        refuse("reshape", f"shape {wanted} has a 0 where {own} has no size to copy")
    return tensors.reshape_to(x, [own[dim] if n == 0 else n for dim, n in enumerate(wanted)])


@checked
def flatten(x: Variable, start_axis: int = 0, stop_axis: int = -1, name: Name = None) -> Variable:
    if x.ndim == 0:
        return tensors.reshape_to(x, [1])
    first, last = axes_of([start_axis, stop_axis])
    return layers.flatten_range(x, first, last)


@checked
def unflatten(x: Variable, axis: int, shape: ShapeLike, name: Name = None) -> Variable:
    dim, own = dim_of(axis, x.ndim, "unflatten"), sizes(x)
    return tensors.reshape_to(x, own[:dim] + sizes_of(shape, "unflatten") + own[dim + 1 :])


@checked
def squeeze(x: Variable, axis: Axes = None, name: Name = None) -> Variable:
    return layers.squeeze(x, axes_of(axis) if x.ndim > 0 else [])


@checked
def unsqueeze(x: Variable, axis: Axes, name: Name = None) -> Variable:
    return layers.unsqueeze(x, axes_of(axis))


def _at_least(inputs: Sequence[Any], new_axes: Sequence[Sequence[int]]) -> Any:
    """`new_axes` lists those that a tensor of each too low rank gets."""
    given = [x if isinstance(x, Variable) else to_tensor(x) for x in inputs]
    results = [unsqueeze(x, new_axes[x.ndim]) if x.ndim < len(new_axes) else x for x in given]
    return results[0] if len(results) == 1 else results


@checked
def atleast_1d(*inputs: Any, name: Name = None) -> Any:
    return _at_least(inputs, [[0]])


@checked
def atleast_2d(*inputs: Any, name: Name = None) -> Any:
    return _at_least(inputs, [[0, 1], [0]])


@checked
def atleast_3d(*inputs: Any, name: Name = None) -> Any:
    return _at_least(inputs, [[0, 1, 2], [0, 2], [2]])


@checked
def transpose(x: Variable, perm: Sequence[int], name: Name = None) -> Variable:
    order = [dim_of(axis, x.ndim, "transpose") for axis in axes_of(perm)]
    if sorted(order) != list(range(x.ndim)):
        refuse("transpose", f"perm must name each axis of {sizes(x)} once, but is {perm}")
    return layers.transpose(x, order)


@checked
def t(input: Variable, name: Name = None) -> Variable:
    if input.ndim > 2:
        refuse("t", f"shape {sizes(input)} has over two dimensions; use transpose")
    return layers.transpose(input, [1, 0]) if input.ndim == 2 else assign(input)


@checked
def moveaxis(x: Variable, source: Axes, destination: Axes, name: Name = None) -> Variable:
    return functions.move_axes(x, axes_of(source), axes_of(destination))


@checked
def expand(x: Variable, shape: ShapeLike, name: Name = None) -> Variable:
    """A size of -1 is that of `x`, whose last dimension lines up with that of `shape`."""
    wanted, own = sizes_of(shape, "expand"), sizes(x)
    new = len(wanted) - len(own)
    if new < 0 or -1 in wanted[:new]:
        refuse("expand", f"shape {own} cannot become {wanted}")
    return tensors.broadcast_to(x, [own[k - new] if n == -1 else n for k, n in enumerate(wanted)])


@checked
def broadcast_to(x: Variable, shape: ShapeLike, name: Name = None) -> Variable:
    return expand(x, shape)


@checked
def expand_as(x: Variable, y: Variable, name: Name = None) -> Variable:
    return tensors.broadcast_to(x, sizes(y))


@checked
def broadcast_tensors(input: Sequence[Variable], name: Name = None) -> list[Variable]:
    return tensors.broadcast_together(variables_of(input, "broadcast_tensors"))


@checked
def tile(x: Variable, repeat_times: ShapeLike, name: Name = None) -> Variable:
    return functions.repeat(x, sizes_of(repeat_times, "tile"))


@checked
def repeat_interleave(
    x: Variable, repeats: SizeLike, axis: Axes = None, name: Name = None
) -> Variable:
    """A vector of `repeats` must be a constant."""
    x = flatten(x) if axis is None else x
    dim = dim_of(0 if axis is None else axis, x.ndim, "repeat_interleave")
    counts = sizes_of(repeats, "repeat_interleave")
    if len(counts) == 1:
        return functions.repeat_each(x, counts[0], dim)
    if len(counts) != x.shape[dim]:
        refuse("repeat_interleave", f"there are {len(counts)} repeats for {sizes(x)[dim]} elements")
    places = tensors.constant(np.repeat(np.arange(len(counts)), counts))
    return tensors.gather(x, places, dim, "check")


@checked
def concat(x: Sequence[Variable], axis: Axes = 0, name: Name = None) -> Variable:
    parts = variables_of(x, "concat")
    return layers.concat(parts, dim_of(axis, parts[0].ndim, "concat"))


@checked
def stack(x: Sequence[Variable], axis: int = 0, name: Name = None) -> Variable:
    parts = variables_of(x, "stack")
    return layers.stack(parts, dim_of(axis, parts[0].ndim + 1, "stack"))


@checked
def split(
    x: Variable, num_or_sections: ShapeLike, axis: Axes = 0, name: Name = None
) -> list[Variable]:
    dim = dim_of(axis, x.ndim, "split")
    if not isinstance(num_or_sections, int | np.integer):
        return functions.split_into(x, sizes_of(num_or_sections, "split"), dim)
    count, size = int(num_or_sections), sizes(x)[dim]
    if count < 1 or (isinstance(size, int) and size % count != 0):
        refuse("split", f"cannot cut {size} positions into {count} equal parts", CompileError)
    return functions.split_into(x, [size // count] * count, dim)


@checked
def chunk(x: Variable, chunks: int, axis: Axes = 0, name: Name = None) -> list[Variable]:
    return split(x, chunks, axis)


@checked
def vsplit(x: Variable, num_or_sections: ShapeLike, name: Name = None) -> list[Variable]:
    if x.ndim < 2:
        refuse("vsplit", f"x must have two or more dimensions, but has shape {sizes(x)}")
    return split(x, num_or_sections, 0)


@checked
def unstack(x: Variable, axis: int = 0, num: int | None = None) -> list[Variable]:
    dim = dim_of(axis, x.ndim, "unstack")
    count = x._stated_shape[dim] if num is None else num
    if count < 0:
        refuse("unstack", f"axis {axis} of {sizes(x)} is open, so the number of parts is not known")
    return [layers.squeeze(part, dim) for part in functions.split_into(x, [1] * count, dim)]


@checked
def unbind(input: Variable, axis: int = 0) -> list[Variable]:
    return unstack(input, axis)


@checked
def flip(x: Variable, axis: Axes, name: Name = None) -> Variable:
    return functions.flip(x, axes_of(axis))


reverse = flip


@checked
def rot90(x: Variable, k: int = 1, axes: Sequence[int] = (0, 1), name: Name = None) -> Variable:
    if len(axes) != 2:
        refuse("rot90", f"axes must name two, but is {axes}")
    first, second = axes
    flipped = functions.flip(x, [[], [second], [first, second], [first]][k % 4])
    return functions.move_axes(flipped, [first, second], [second, first]) if k % 2 else flipped


@checked
def roll(x: Variable, shifts: ShapeLike, axis: Axes = None, name: Name = None) -> Variable:
    """With no axis, the elements move in the flattened `x`."""
    amounts, axes = items_of(shifts), axes_of(axis)
    if len(amounts) != max(len(axes), 1):
        refuse("roll", f"there are {len(amounts)} shifts for the axes {axis}")
    y = x if axes else flatten(x)
    for amount, dim in zip(amounts, axes or [0], strict=True):
        is_size = isinstance(amount, tensors.Size)
        y = functions.roll(y, tensors.size_value(amount) if is_size else amount, dim)
    return y if axes else tensors.reshape_to(y, sizes(x))


@checked
def diagonal(
    x: Variable, offset: int = 0, axis1: int = 0, axis2: int = 1, name: Name = None
) -> Variable:
    return functions.diagonal(x, offset, axis1, axis2)


@checked
def diagonal_scatter(
    x: Variable, y: Variable, offset: int = 0, axis1: int = 0, axis2: int = 1, name: Name = None
) -> Variable:
    return functions.set_diagonal(x, y, offset, axis1, axis2)
