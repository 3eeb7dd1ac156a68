"""Products, norms and distances."""

from collections.abc import Sequence
from typing import Any

from fleet._core import Variable, functions, layers, tensors
from fleet.tensor._arguments import (
    Axes,
    Name,
    axes_of,
    checked,
    dim_of,
    reduced_axes,
    refuse,
    sizes,
    variables_of,
)
from fleet.tensor._promotion import as_type, promoted

# Paddle's `cross` takes this axis to mean the first of size 3.
_ANY_AXIS = 9
# With more rows than this, `cdist` by default uses a product of matrices.
_FEW_ROWS = 25


def _require_ranks(function: str, x: Variable, y: Variable, *allowed: tuple[int, int]) -> None:
    if (x.ndim, y.ndim) not in allowed:
        ranks = " or ".join(f"{first} and {second}" for first, second in allowed)
        refuse(function, f"the ranks must be {ranks}, but the shapes are {sizes(x)} and {sizes(y)}")


@checked
def matmul(
    x: Variable,
    y: Variable,
    transpose_x: bool = False,
    transpose_y: bool = False,
    name: Name = None,
) -> Variable:
    return layers.matmul(*promoted(x, y), bool(transpose_x), bool(transpose_y))


@checked
def mm(input: Variable, mat2: Variable, name: Name = None) -> Variable:
    return layers.matmul(input, mat2)


@checked
def bmm(x: Variable, y: Variable, name: Name = None) -> Variable:
    _require_ranks("bmm", x, y, (3, 3))
    return layers.matmul(x, y)


@checked
def mv(x: Variable, vec: Variable, name: Name = None) -> Variable:
    _require_ranks("mv", x, vec, (2, 1))
    return layers.matmul(x, vec)


@checked
def addmm(
    input: Variable,
    x: Variable,
    y: Variable,
    beta: float = 1.0,
    alpha: float = 1.0,
    name: Name = None,
) -> Variable:
    _require_ranks("addmm", x, y, (2, 2))
    return functions.add(layers.scale(input, beta), layers.scale(layers.matmul(x, y), alpha))


@checked
def dot(x: Variable, y: Variable, name: Name = None) -> Variable:
    """The product of two vectors, or of each pair of rows."""
    _require_ranks("dot", x, y, (1, 1), (2, 2))
    return as_type(layers.reduce_sum(functions.multiply(x, y), -1), x.dtype)


@checked
def inner(x: Variable, y: Variable, name: Name = None) -> Variable:
    axes = [-1] if x.ndim > 0 and y.ndim > 0 else []
    return functions.tensordot(x, y, axes, axes)


@checked
def outer(x: Variable, y: Variable, name: Name = None) -> Variable:
    return functions.multiply(tensors.reshape_to(x, [-1, 1]), tensors.reshape_to(y, [1, -1]))


@checked
def kron(x: Variable, y: Variable, name: Name = None) -> Variable:
    return functions.kron(x, y)


@checked
def cross(x: Variable, y: Variable, axis: int | None = _ANY_AXIS, name: Name = None) -> Variable:
    if axis in (None, _ANY_AXIS):
        if 3 not in x.shape:
            refuse("cross", f"shape {sizes(x)} has no axis of size 3")
        axis = x.shape.index(3)
    return functions.cross(x, y, axis)


def einsum(equation: str, *operands: Variable) -> Variable:
    return tensors.einsum(equation, variables_of(operands, "einsum"))


@checked
def tensordot(x: Variable, y: Variable, axes: Any = 2, name: Name = None) -> Variable:
    """Of two lists of axes, the shorter goes on as the longer does."""
    if isinstance(axes, int):
        return functions.tensordot(x, y, list(range(-axes, 0)), list(range(axes)))
    is_nested = isinstance(axes, Sequence) and any(not isinstance(own, int) for own in axes)
    lists = [axes_of(own) for own in (axes if is_nested else [axes])]
    first, second = lists[0], lists[min(1, len(lists) - 1)]
    return functions.tensordot(x, y, first + second[len(first) :], second + first[len(second) :])


@checked
def norm(
    x: Variable, p: float | str = "fro", axis: Axes = None, keepdim: bool = False, name: Name = None
) -> Variable:
    """Over two axes too, it is the norm of the elements as one vector."""
    if isinstance(p, str) and p != "fro":
        refuse("norm", f"p must be a number or 'fro', not {p!r}")
    return functions.vector_norm(x, 2 if p == "fro" else p, reduced_axes(x, axis), keepdim)


@checked
def dist(x: Variable, y: Variable, p: float = 2, name: Name = None) -> Variable:
    return functions.vector_norm(functions.subtract(x, y), p, [], False)


@checked
def cdist(
    x: Variable,
    y: Variable,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
    name: Name = None,
) -> Variable:
    by_product = {
        "use_mm_for_euclid_dist_if_necessary": max((0, *x.shape[-2:-1], *y.shape[-2:-1]))
        > _FEW_ROWS,
        "use_mm_for_euclid_dist": True,
        "donot_use_mm_for_euclid_dist": False,
    }
    if compute_mode not in by_product:
        refuse("cdist", f"compute_mode must be one of {', '.join(by_product)}")
    return functions.row_distances(x, y, p, by_product[compute_mode])


@checked
def renorm(x: Variable, p: float, axis: int, max_norm: float) -> Variable:
    return functions.renorm(x, p, dim_of(axis, x.ndim, "renorm"), max_norm)
