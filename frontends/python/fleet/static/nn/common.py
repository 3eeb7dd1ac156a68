"""Products and tables that make their own parameters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fleet._core import (
    ParamAttr,
    Variable,
    activations,
    initializers,
    layers,
    losses,
    networks,
    tensors,
)
from fleet._param_attr import Attr, to_attr
from fleet.nn.functional._forms import Layout, Name, choice, rank
from fleet.static.nn._owner import Owner, activated
from fleet.tensor._arguments import refuse


def _attr(given: Attr) -> ParamAttr | bool:
    return False if given is False else to_attr(given)


def _sum_of_products(
    owner: Owner, inputs: list[Variable], size: int, first: int, attrs: list[Attr]
) -> Variable:
    if len(attrs) != len(inputs):
        refuse("fc", f"{len(inputs)} inputs cannot have {len(attrs)} weights")
    rows = [layers.flatten_range(x, first) for x in inputs]
    terms = [
        x @ owner.weight(attr, [x.shape[-1], size]) for x, attr in zip(rows, attrs, strict=True)
    ]
    return sum(terms[1:], terms[0])


def fc(
    x: Variable | Sequence[Variable],
    size: int,
    num_flatten_dims: int = 1,
    weight_attr: Attr | list[Attr] = None,
    bias_attr: Attr = None,
    activation: Name = None,
    name: Name = None,
) -> Variable:
    inputs = list(x) if isinstance(x, Sequence) else [x]
    for own in inputs:
        rank("fc", own)
    if name and weight_attr is None and len(inputs) > 1:
        weight_attr = [None] * len(inputs)
    if isinstance(weight_attr, list):
        owner = Owner("fc", name)
        total = _sum_of_products(owner, inputs, size, num_flatten_dims, weight_attr)
        bias = owner.bias(bias_attr, [size])
        return owner.result(total if bias is None else total + bias, activation)
    is_fused = activation is None or hasattr(layers.elementwise, activation)
    act = activation if is_fused else None
    y = layers.fc(x, size, num_flatten_dims, _attr(weight_attr), _attr(bias_attr), act, name)
    return y if is_fused else activated("fc", y, str(activation), y.name.rpartition(".")[0])


def _ids(function: str, ids: Variable) -> Variable:
    rank(function, ids)
    return layers.cast(ids, "int64") if ids.dtype == "int32" else ids


def embedding(
    input: Variable,
    size: Sequence[int],
    is_sparse: bool = False,
    is_distributed: bool = False,
    padding_idx: int | None = None,
    param_attr: Attr = None,
    dtype: DTypeLike = "float32",
    **limits: Any,
) -> Variable:
    """Unlike `fluid.layers.embedding`, it keeps the ids' last dimension of 1.

    `limits` are a distributed table's `admit_after` and `max_bytes`.
    """
    settings = is_sparse, is_distributed, padding_idx, _attr(param_attr), dtype
    rows = layers.embedding(_ids("embedding", input), size, *settings, **limits)
    return rows if len(rows.shape) > len(input.shape) else layers.unsqueeze(rows, -2)


def sparse_embedding(
    input: Variable,
    size: Sequence[int],
    padding_idx: int | None = None,
    is_test: bool = False,
    entry: Any = None,
    table_class: str = "MemorySparseTable",
    param_attr: Attr = None,
    dtype: DTypeLike = "float32",
    slot: int | None = None,
    **limits: Any,
) -> Variable:
    """A table in which any id may have a row. With `is_test`, this lookup makes and trains none.

    `slot` only labels the lookup, as in Paddle.
    """
    function = "sparse_embedding"
    if table_class not in ("MemorySparseTable", "CommonSparseTable"):
        refuse(function, f"Fleet's tables are in memory, and it lacks a {table_class!r}")
    if entry is not None:
        kind, _, count = entry._to_attr().partition(":")
        if kind != "count_filter_entry":
            refuse(function, f"Fleet admits rows only by a CountFilterEntry, not by a {kind}")
        limits["admit_after"] = max(int(count), 1)
    ids = _ids(function, input)
    rows = layers.embedding(ids, size, False, True, padding_idx, _attr(param_attr), dtype, **limits)
    return tensors.detach(rows) if is_test else rows


def prelu(
    x: Variable, mode: str, param_attr: Attr = None, data_format: str = "NCHW", name: Name = None
) -> Variable:
    choice("prelu", "the mode", mode, "all", "channel", "element")
    rank("prelu", x)
    shape, axis = [1] if mode == "all" else [1, *x.shape[1:]], None
    if mode == "channel":
        shape, axis = [1, 1, 1, 1], -1 if Layout("prelu", x, data_format).is_last else 1
        shape[axis] = x.shape[axis]
    owner = Owner("prelu", name)
    slopes = owner.weight(param_attr, shape, initializers.Constant(0.25))
    return activations.prelu(x, slopes, axis, owner.name)


def bilinear_tensor_product(
    x: Variable,
    y: Variable,
    size: int,
    act: Name = None,
    name: Name = None,
    param_attr: Attr = None,
    bias_attr: Attr = None,
) -> Variable:
    owner = Owner("bilinear_tensor_product", name)
    for own in (x, y):
        rank(owner.kind, own, sides=0)
    weight = owner.weight(param_attr, [size, x.shape[1], y.shape[1]])
    return owner.result(networks.bilinear(x, y, weight, owner.bias(bias_attr, [1, size])), act)


def nce(
    input: Variable,
    label: Variable,
    num_total_classes: int,
    sample_weight: Variable | None = None,
    param_attr: Attr = None,
    bias_attr: Attr = None,
    num_neg_samples: int | None = None,
    name: Name = None,
    sampler: str = "uniform",
    custom_dist: Sequence[float] | None = None,
    seed: int = 0,
    is_sparse: bool = False,
) -> Variable:
    choice("nce", "the sampler", sampler, "uniform", "log_uniform", "custom_dist")
    rank("nce", input, sides=0)
    if seed:
        refuse("nce", "a layer has no seed of its own in Fleet; call paddle.seed")
    if (sampler == "custom_dist") != (custom_dist is not None):
        refuse("nce", "custom_dist and the sampler 'custom_dist' go together")
    noise = None
    if custom_dist is not None:
        noise = tensors.constant(np.asarray(custom_dist, "float32"))
    elif sampler == "log_uniform":
        noise = losses.log_uniform_noise(num_total_classes)
    owner = Owner("nce", name)
    weight = owner.weight(param_attr, [num_total_classes, input.shape[1]])
    bias = owner.bias(bias_attr, [num_total_classes, 1])
    count = 10 if num_neg_samples is None else num_neg_samples
    each = losses.nce(input, label, weight, bias, count, noise, is_sparse)
    if sample_weight is not None:
        each = each * layers.reshape(tensors.detach(sample_weight), [-1, 1])
    return owner.result(each)
