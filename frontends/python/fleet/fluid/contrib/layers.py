"""The layers of tree-based retrieval. The tree's variables have fixed names, and are int64."""

from collections.abc import Sequence
from typing import Any

from fleet._core import ParamAttr, Variable, layers
from fleet.static.nn import sparse_embedding


def _require(attr: ParamAttr | None, name: str) -> None:
    if attr is not None and attr.name != name:
        raise ValueError(f"this variable of the tree must be named '{name}', not '{attr.name}'")


def tdm_sampler(
    x: Variable,
    neg_samples_num_list: Sequence[int],
    layer_node_num_list: Sequence[int],
    leaf_node_num: int,
    tree_travel_attr: ParamAttr | None = None,
    tree_layer_attr: ParamAttr | None = None,
    output_positive: bool = True,
    output_list: bool = True,
    *,
    dtype: str = "int64",
) -> tuple[Any, ...]:
    """The nodes, labels and mask: with `output_list`, each as [batch, count, 1] by layer."""
    _require(tree_travel_attr, "TDM_Tree_Travel")
    _require(tree_layer_attr, "TDM_Tree_Layer")
    drawn = layers.tdm_sampler(
        x, neg_samples_num_list, layer_node_num_list, leaf_node_num, output_positive
    )
    results = tuple(each.astype(dtype) for each in drawn)
    if not output_list:
        return results
    counts = [others + output_positive for others in neg_samples_num_list]
    return tuple(layers.split(layers.unsqueeze(each, -1), counts, 1) for each in results)


def tdm_child(
    x: Variable,
    node_nums: int,
    child_nums: int,
    param_attr: ParamAttr | None = None,
    dtype: str = "int64",
) -> tuple[Variable, Variable]:
    _require(param_attr, "TDM_Tree_Info")
    children, is_leaf = layers.tdm_child(x, node_nums, child_nums)
    return children.astype(dtype), is_leaf.astype(dtype)
