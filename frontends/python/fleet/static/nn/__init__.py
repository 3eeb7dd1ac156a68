"""Paddle 2's layers that make their own parameters, its sequence layers and its control flow."""

from fleet._core.layers import gru, lstm, scan
from fleet.static.nn.common import (
    bilinear_tensor_product,
    embedding,
    fc,
    nce,
    prelu,
    sparse_embedding,
)
from fleet.static.nn.control_flow import case, cond, switch_case, while_loop
from fleet.static.nn.conv import (
    conv2d,
    conv2d_transpose,
    conv3d,
    conv3d_transpose,
    deform_conv2d,
    row_conv,
)
from fleet.static.nn.norm import (
    batch_norm,
    data_norm,
    group_norm,
    instance_norm,
    layer_norm,
    spectral_norm,
)
from fleet.static.nn.own_ops import py_func, static_pylayer
from fleet.static.nn.sequence_lod import (
    sequence_concat,
    sequence_conv,
    sequence_enumerate,
    sequence_expand,
    sequence_expand_as,
    sequence_first_step,
    sequence_last_step,
    sequence_pad,
    sequence_pool,
    sequence_reshape,
    sequence_reverse,
    sequence_scatter,
    sequence_slice,
    sequence_softmax,
    sequence_unpad,
)
