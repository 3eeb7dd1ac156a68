"""Random tensors. Each step draws again, from the program's seed."""

from fleet._core import Variable, functions, tensors
from fleet.tensor._arguments import (
    FLOATS,
    DTypeLike,
    Name,
    Operand,
    ShapeLike,
    SizeLike,
    checked,
    dtype_name,
    refuse,
    sizes,
    sizes_of,
)
from fleet.tensor._promotion import as_type
from fleet.tensor.attribute import get_default_dtype


def _as_floats(x: Variable, dtype: DTypeLike, function: str) -> Variable:
    name = dtype_name(dtype, get_default_dtype())
    if name not in FLOATS:
        refuse(function, f"dtype must be a type of floats, not {name}", TypeError)
    return as_type(x, name)


@checked
def rand(shape: ShapeLike, dtype: DTypeLike = None, name: Name = None) -> Variable:
    return _as_floats(tensors.random_uniform(sizes_of(shape, "rand")), dtype, "rand")


@checked
def uniform(
    shape: ShapeLike,
    dtype: DTypeLike = None,
    min: Operand = -1.0,
    max: Operand = 1.0,
    seed: int = 0,
    name: Name = None,
) -> Variable:
    if seed != 0:
        refuse("uniform", "Fleet lacks a seed for one op; call seed() for the program")
    numbers = functions.random_between(sizes_of(shape, "uniform"), min, max)
    return _as_floats(numbers, dtype, "uniform")


@checked
def randn(shape: ShapeLike, dtype: DTypeLike = None, name: Name = None) -> Variable:
    return _as_floats(tensors.random_normal(sizes_of(shape, "randn")), dtype, "randn")


@checked
def standard_normal(shape: ShapeLike, dtype: DTypeLike = None, name: Name = None) -> Variable:
    return randn(shape, dtype)


@checked
def normal(
    mean: Operand = 0.0, std: Operand = 1.0, shape: ShapeLike = None, name: Name = None
) -> Variable:
    """If `mean` or else `std` is a Variable, the result has its shape."""
    like = mean if isinstance(mean, Variable) else std
    if not isinstance(like, Variable):
        numbers = functions.random_around(sizes_of(shape, "normal"), mean, std)
        return _as_floats(numbers, None, "normal")
    if isinstance(std, Variable) and std.ndim > 0:
        std = tensors.reshape_to(std, sizes(like)) if std.ndim != like.ndim else std
    return _as_floats(functions.random_around(sizes(like), mean, std), like.dtype, "normal")


@checked
def randint(
    low: int = 0,
    high: int | None = None,
    shape: ShapeLike = (1,),
    dtype: DTypeLike = None,
    name: Name = None,
) -> Variable:
    low, high = (0, low) if high is None else (low, high)
    numbers = functions.random_integers(sizes_of(shape, "randint"), low, high)
    return as_type(numbers, dtype_name(dtype, "int64"))


@checked
def randint_like(
    x: Variable, low: int = 0, high: int | None = None, dtype: DTypeLike = None, name: Name = None
) -> Variable:
    return randint(low, high, sizes(x), dtype_name(dtype, x.dtype))


@checked
def randperm(n: SizeLike, dtype: DTypeLike = "int64", name: Name = None) -> Variable:
    return as_type(functions.random_permutation(n), dtype_name(dtype))


@checked
def bernoulli(x: Variable, name: Name = None) -> Variable:
    return functions.random_bernoulli(x)


@checked
def poisson(x: Variable, name: Name = None) -> Variable:
    return functions.random_poisson(x)


@checked
def multinomial(
    x: Variable, num_samples: int = 1, replacement: bool = False, name: Name = None
) -> Variable:
    return functions.random_choice(x, num_samples, replacement)
