"""Paddle 1's layers, with its keywords and defaults, and Fleet's own layers."""

from fleet._core.layers import *
from fleet.fluid.layers import (
    control_flow,
    io,
    learning_rate_scheduler,
    loss,
    math,
    nn,
    ops,
    rnn,
    tensor,
)
from fleet.fluid.layers.control_flow import *
from fleet.fluid.layers.io import *
from fleet.fluid.layers.learning_rate_scheduler import *
from fleet.fluid.layers.loss import *  # type: ignore[assignment]
from fleet.fluid.layers.math import *  # type: ignore[assignment]
from fleet.fluid.layers.nn import *
from fleet.fluid.layers.ops import *
from fleet.fluid.layers.rnn import *  # type: ignore[assignment]
from fleet.fluid.layers.tensor import *  # type: ignore[assignment]
