"""The description of an input."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fleet._core import Variable


class InputSpec:
    def __init__(
        self,
        shape: Sequence[int | None],
        dtype: DTypeLike = "float32",
        name: str | None = None,
        stop_gradient: bool = False,
    ) -> None:
        if not isinstance(shape, list | tuple):
            raise TypeError(f"shape must be a list or a tuple, not {shape!r}")
        if not all(isinstance(size, int | None) for size in shape):
            raise ValueError(f"shape must hold integers or None, not {shape!r}")
        self.shape = tuple(-1 if size is None else max(size, -1) for size in shape)
        self.dtype = dtype if isinstance(dtype, str) else np.dtype(dtype).name
        self.name, self.stop_gradient = name, stop_gradient

    @classmethod
    def from_tensor(cls, tensor: Variable, name: str | None = None) -> "InputSpec":
        if not isinstance(tensor, Variable):
            raise ValueError(f"tensor must be a Variable, not {tensor!r}")
        return cls(tensor.shape, tensor.dtype, name or tensor.name)

    @classmethod
    def from_numpy(cls, ndarray: NDArray[Any], name: str | None = None) -> "InputSpec":
        return cls(ndarray.shape, ndarray.dtype, name)

    def batch(self, batch_size: int | Sequence[int]) -> "InputSpec":
        """Adds a first size."""
        sizes = tuple(batch_size) if isinstance(batch_size, Sequence) else (batch_size,)
        if len(sizes) != 1 or not isinstance(sizes[0], int):
            raise TypeError(f"batch_size must be an integer, not {batch_size!r}")
        self.shape = sizes + self.shape
        return self

    def unbatch(self) -> "InputSpec":
        """Drops the first size."""
        if not self.shape:
            raise ValueError("a scalar has no first size to drop")
        self.shape = self.shape[1:]
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, InputSpec) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype, self.stop_gradient))

    def __repr__(self) -> str:
        return f"InputSpec({', '.join(f'{key}={value}' for key, value in vars(self).items())})"
