"""Products, lookups, dropouts and distances."""

from collections.abc import Sequence

from numpy.typing import DTypeLike

from fleet._core import Variable, layers, losses, networks, tensors
from fleet.nn.functional._forms import Layout, Name, choice, rank
from fleet.tensor._arguments import known, refuse, sizes_of


def linear(
    x: Variable, weight: Variable, bias: Variable | None = None, name: Name = None
) -> Variable:
    return networks.linear(x, weight, bias, name)


def bilinear(
    x1: Variable, x2: Variable, weight: Variable, bias: Variable | None = None, name: Name = None
) -> Variable:
    return networks.bilinear(x1, x2, weight, bias, name)


def embedding(
    x: Variable,
    weight: Variable,
    padding_idx: int | None = None,
    sparse: bool = False,
    name: Name = None,
) -> Variable:
    return tensors.lookup(weight, x, sparse, padding_idx, name)


def one_hot(x: Variable, num_classes: int, name: Name = None) -> Variable:
    rank("one_hot", x)
    count = known(num_classes)
    return layers.one_hot(layers.cast(x, "int64") if x.dtype == "int32" else x, count, name=name)


def label_smooth(
    label: Variable, prior_dist: Variable | None = None, epsilon: float = 0.1, name: Name = None
) -> Variable:
    return losses.label_smooth(tensors.detach(label), epsilon, prior_dist, name)


def dropout(
    x: Variable,
    p: float = 0.5,
    axis: int | Sequence[int] | None = None,
    training: bool = True,
    mode: str = "upscale_in_train",
    name: Name = None,
) -> Variable:
    """With `axis`, the mask varies only along those axes."""
    choice("dropout", "the mode", mode, "upscale_in_train", "downscale_in_infer")
    axes = None if axis is None else sizes_of(axis, "dropout")
    return networks.dropout(x, p, axes, training, mode == "upscale_in_train", name)


def dropout2d(
    x: Variable, p: float = 0.5, training: bool = True, data_format: str = "NCHW", name: Name = None
) -> Variable:
    channels = -1 if Layout("dropout2d", x, data_format, 2).is_last else 1
    return dropout(x, p, [0, channels], training, name=name)


def dropout3d(
    x: Variable,
    p: float = 0.5,
    training: bool = True,
    data_format: str = "NCDHW",
    name: Name = None,
) -> Variable:
    channels = -1 if Layout("dropout3d", x, data_format, 3).is_last else 1
    return dropout(x, p, [0, channels], training, name=name)


def alpha_dropout(
    x: Variable, p: float = 0.5, training: bool = True, name: Name = None
) -> Variable:
    return networks.alpha_dropout(x, p, name) if training else x


def cosine_similarity(x1: Variable, x2: Variable, axis: int = 1, eps: float = 1e-8) -> Variable:
    return networks.cosine_similarity(x1, x2, axis, eps)


def pairwise_distance(
    x: Variable,
    y: Variable,
    p: float = 2.0,
    epsilon: float = 1e-6,
    keepdim: bool = False,
    name: Name = None,
) -> Variable:
    return networks.pairwise_distance(x, y, p, epsilon, keepdim, name)


def sequence_mask(
    x: Variable, maxlen: int | Variable | None = None, dtype: DTypeLike = "int64", name: Name = None
) -> Variable:
    if maxlen is None:
        why = "Fleet has no shapes that depend on data; give maxlen, such as paddle.shape(ids)[1]"
        refuse("sequence_mask", why)
    return layers.cast(networks.sequence_mask(x, maxlen), dtype, name)


def gather_tree(ids: Variable, parents: Variable) -> Variable:
    return networks.gather_tree(ids, parents)
