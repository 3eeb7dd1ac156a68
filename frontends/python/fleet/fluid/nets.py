"""Paddle 1's small networks."""

from collections.abc import Sequence
from typing import Any

from fleet._core import Variable
from fleet.fluid import layers
from fleet.nn import functional


def simple_img_conv_pool(
    input: Variable,
    num_filters: int,
    filter_size: Any,
    pool_size: Any,
    pool_stride: Any,
    pool_padding: Any = 0,
    pool_type: str = "max",
    global_pooling: bool = False,
    conv_stride: Any = 1,
    conv_padding: Any = 0,
    conv_dilation: Any = 1,
    conv_groups: int = 1,
    param_attr: Any = None,
    bias_attr: Any = None,
    act: str | None = None,
    use_cudnn: bool = True,
) -> Variable:
    window = (filter_size, conv_stride, conv_padding, conv_dilation, conv_groups)
    features = layers.conv2d(input, num_filters, *window, param_attr, bias_attr, act=act)
    return layers.pool2d(features, pool_size, pool_type, pool_stride, pool_padding, global_pooling)


def img_conv_group(
    input: Variable,
    conv_num_filter: Sequence[int],
    pool_size: Any,
    conv_padding: Any = 1,
    conv_filter_size: Any = 3,
    conv_act: str | None = None,
    param_attr: Any = None,
    conv_with_batchnorm: Any = False,
    conv_batchnorm_drop_rate: Any = 0.0,
    pool_stride: Any = 1,
    pool_type: str = "max",
    use_cudnn: bool = True,
) -> Variable:
    """A setting of the convolutions is one value for all, or a list with a value for each."""
    given = (
        conv_padding,
        conv_filter_size,
        param_attr,
        conv_with_batchnorm,
        conv_batchnorm_drop_rate,
    )
    lists = [
        each if isinstance(each, Sequence) else [each] * len(conv_num_filter) for each in given
    ]
    x = input
    for filters, padding, size, attr, has_norm, rate in zip(conv_num_filter, *lists, strict=True):
        act = None if has_norm else conv_act
        x = layers.conv2d(x, filters, size, padding=padding, param_attr=attr, act=act)
        if has_norm:
            x = layers.batch_norm(x, conv_act)
            x = layers.dropout(x, rate) if rate else x
    return layers.pool2d(x, pool_size, pool_type, pool_stride)


def sequence_conv_pool(
    input: Variable,
    num_filters: int,
    filter_size: int,
    param_attr: Any = None,
    act: str | None = "sigmoid",
    pool_type: str = "max",
    bias_attr: Any = None,
) -> Variable:
    features = layers.sequence_conv(
        input, num_filters, filter_size, bias_attr=bias_attr, param_attr=param_attr, act=act
    )
    return layers.sequence_pool(features, pool_type)


def glu(input: Variable, dim: int = -1) -> Variable:
    return functional.glu(input, dim)


def scaled_dot_product_attention(
    queries: Variable,
    keys: Variable,
    values: Variable,
    num_heads: int = 1,
    dropout_rate: float = 0.0,
) -> Variable:
    """With several heads, the three are first projected, each to its own width."""
    if num_heads > 1:
        queries, keys, values = (layers.fc(x, x.shape[-1], 2) for x in (queries, keys, values))
    return layers.scaled_dot_product_attention(
        queries, keys, values, num_heads, dropout_rate=dropout_rate
    )
