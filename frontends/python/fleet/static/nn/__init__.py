"""Paddle 2's layers that make their own parameters, its sequence layers and its control flow."""

from fleet._core.layers import cond, gru, lstm, scan, sequence_pool
from fleet.static.nn.common import (
    batch_norm,
    conv2d,
    conv2d_transpose,
    embedding,
    fc,
    layer_norm,
    sparse_embedding,
)
