"""Layers over the lists of an input with a LoD. docs/reference/sequences.md has the rules."""

from collections.abc import Sequence

from fleet._core import Variable, layers, sequences
from fleet._param_attr import Attr
from fleet.nn.functional import sequence_mask
from fleet.static.nn._owner import Owner
from fleet.tensor._arguments import Name, checked, refuse


@checked
def sequence_pool(
    input: Variable, pool_type: str, is_test: bool = False, pad_value: float = 0.0
) -> Variable:
    """An empty list gives `pad_value`. The result is the same in testing."""
    pooled = layers.sequence_pool(input, pool_type)
    return sequences.fill_empty_lists(pooled, input, pad_value) if pad_value else pooled


def sequence_first_step(input: Variable) -> Variable:
    return sequence_pool(input, "first")


def sequence_last_step(input: Variable) -> Variable:
    return sequence_pool(input, "last")


@checked
def sequence_conv(
    input: Variable,
    num_filters: int,
    filter_size: int = 3,
    filter_stride: int = 1,
    padding: bool = True,
    padding_start: int | None = None,
    bias_attr: Attr = None,
    param_attr: Attr = None,
    act: Name = None,
    name: Name = None,
) -> Variable:
    """As in Paddle, the result has the input's rows, and only `padding_start` moves the window."""
    owner = Owner("sequence_conv", name)
    if filter_stride != 1:
        refuse(owner.kind, f"filter_stride must be 1, not {filter_stride}")
    weight = owner.weight(param_attr, [filter_size * input.shape[-1], num_filters])
    start = -(filter_size // 2) if padding_start is None else padding_start
    y = sequences.sequence_conv(input, weight, start)
    bias = owner.bias(bias_attr, [num_filters])
    return owner.result(y if bias is None else y + bias, act)


def sequence_softmax(input: Variable, use_cudnn: bool = False, name: Name = None) -> Variable:
    return sequences.sequence_softmax(input, name)


def sequence_reverse(x: Variable, name: Name = None) -> Variable:
    return sequences.sequence_reverse(x, name)


def sequence_concat(input: Sequence[Variable], name: Name = None) -> Variable:
    return sequences.sequence_concat(input, name)


def sequence_slice(
    input: Variable, offset: Variable, length: Variable, name: Name = None
) -> Variable:
    return sequences.sequence_slice(input, offset, length, name)


def sequence_expand_as(x: Variable, y: Variable, name: Name = None) -> Variable:
    return sequences.sequence_expand_as(x, y, name)


def sequence_expand(x: Variable, y: Variable, ref_level: int = -1, name: Name = None) -> Variable:
    """`x` has one row for each sample, since the number of lists is always the batch."""
    if ref_level not in (-1, 0):
        refuse("sequence_expand", f"a LoD has only the level 0, and no level {ref_level}")
    return sequences.sequence_expand_as(x, y, name)


def sequence_reshape(input: Variable, new_dim: int) -> Variable:
    return sequences.sequence_reshape(input, new_dim)


def sequence_enumerate(
    input: Variable, win_size: int, pad_value: int = 0, name: Name = None
) -> Variable:
    return sequences.sequence_enumerate(input, win_size, pad_value, name)


def sequence_scatter(
    input: Variable, index: Variable, updates: Variable, name: Name = None
) -> Variable:
    return sequences.sequence_scatter(input, index, updates, name)


@checked
def sequence_pad(
    x: Variable, pad_value: Variable, maxlen: int | None = None, name: Name = None
) -> tuple[Variable, Variable]:
    """The padded lists and their lengths."""
    return sequences.sequence_pad(x, pad_value.detach(), None if maxlen == -1 else maxlen)


@checked
def sequence_unpad(x: Variable, length: Variable, name: Name = None) -> Variable:
    return sequences.sequence_unpad(layers.unsqueeze(x, 2) if len(x.shape) == 2 else x, length)
