"""The layers over lists."""

from functools import partial as _partial

from fleet._core import Variable
from fleet._core import sequences as _sequences
from fleet._param_attr import Attr as _Attr
from fleet.fluid.layers import _results
from fleet.static.nn._owner import Owner as _Owner
from fleet.static.nn.sequence_lod import (
    sequence_concat,
    sequence_conv,
    sequence_enumerate,
    sequence_expand,
    sequence_expand_as,
    sequence_first_step,
    sequence_last_step,
    sequence_mask,
    sequence_pad,
    sequence_pool,
    sequence_reshape,
    sequence_reverse,
    sequence_scatter,
    sequence_slice,
    sequence_softmax,
    sequence_unpad,
)
from fleet.tensor._arguments import DTypeLike as _DTypeLike
from fleet.tensor._arguments import Name as _Name
from fleet.tensor._arguments import dtype_name as _dtype_name
from fleet.tensor._arguments import refuse as _refuse


def _activations(function: str, *names: str) -> list["_partial[Variable]"]:
    acts = [None if name == "identity" else name for name in names]
    return [_partial(_results.with_act, function, act=act) for act in acts]


def dynamic_lstm(
    input: Variable,
    size: int,
    h_0: Variable | None = None,
    c_0: Variable | None = None,
    param_attr: _Attr = None,
    bias_attr: _Attr = None,
    use_peepholes: bool = True,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    cell_activation: str = "tanh",
    candidate_activation: str = "tanh",
    dtype: _DTypeLike = "float32",
    name: _Name = None,
) -> tuple[Variable, Variable]:
    """The hidden states and the cells. `size` is that of the input's rows: 4 times the state's."""
    owner, width = _Owner("lstm", name), size // 4
    if _dtype_name(dtype) != "float32" or bias_attr is False:
        _refuse("dynamic_lstm", "the layer is float32, and has a bias")
    weight = owner.weight(param_attr, [width, 4 * width])
    bias = owner.weight(bias_attr, [1, (7 if use_peepholes else 4) * width], stem="b")
    initial = [state for state in (h_0, c_0) if state is not None]
    acts = _activations("dynamic_lstm", gate_activation, cell_activation, candidate_activation)
    hidden, cell = _sequences.dynamic_lstm(input, weight, bias, initial, is_reverse, *acts)
    return hidden, cell


def dynamic_gru(
    input: Variable,
    size: int,
    param_attr: _Attr = None,
    bias_attr: _Attr = None,
    is_reverse: bool = False,
    gate_activation: str = "sigmoid",
    candidate_activation: str = "tanh",
    h_0: Variable | None = None,
    origin_mode: bool = False,
) -> Variable:
    """`size` is that of the state. The input's rows are 3 times as wide."""
    owner = _Owner("gru", None)
    weight, bias = owner.weight(param_attr, [size, 3 * size]), owner.bias(bias_attr, [1, 3 * size])
    gate, candidate = _activations("dynamic_gru", gate_activation, candidate_activation)
    rows, initial = input if bias is None else input + bias, [] if h_0 is None else [h_0]
    return _sequences.dynamic_gru(rows, weight, initial, is_reverse, origin_mode, gate, candidate)
