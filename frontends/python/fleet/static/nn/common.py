"""Paddle 2's layers that make their own parameters."""

from collections.abc import Sequence
from typing import Any

from fleet._core import Initializer, ParamAttr, Variable, layers
from fleet._keywords import settled

batch_norm, conv2d = settled(layers.batch_norm), settled(layers.conv2d)
conv2d_transpose, layer_norm = settled(layers.conv2d_transpose), layers.layer_norm

_Attr = bool | str | ParamAttr | Initializer | None


def fc(
    x: Variable | Sequence[Variable],
    size: int,
    num_flatten_dims: int = 1,
    weight_attr: _Attr = None,
    bias_attr: _Attr = None,
    activation: str | None = None,
    name: str | None = None,
) -> Variable:
    return layers.fc(x, size, num_flatten_dims, weight_attr, bias_attr, activation, name)


def embedding(input: Variable, size: Sequence[int], *args: Any, **options: Any) -> Variable:
    """Unlike `fluid.layers.embedding`, it keeps the ids' last dimension of 1."""
    rows = layers.embedding(input, size, *args, **options)
    return rows if len(rows.shape) > len(input.shape) else layers.unsqueeze(rows, -2)


def sparse_embedding(input: Variable, size: Sequence[int], **options: Any) -> Variable:
    """A table in which any id may have a row."""
    return layers.embedding(input, size, is_distributed=True, **options)
