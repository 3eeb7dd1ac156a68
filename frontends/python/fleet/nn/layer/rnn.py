"""The layers that run cells over sequences."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from fleet import tensor
from fleet._core import Variable, cells, layers
from fleet._param_attr import Attr
from fleet.nn import functional
from fleet.nn.layer.applied import Name
from fleet.nn.layer.cells import GatedCell, GRUCell, LSTMCell, SimpleRNNCell
from fleet.nn.layer.container import LayerList
from fleet.nn.layer.layers import Layer, wrong
from fleet.utils import flatten, map_structure, pack_sequence_as

_PARAMETERS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")


def swap_first_two(x: Variable) -> Variable:
    return tensor.transpose(x, [1, 0, *range(2, len(x.shape))])


def choose_rows(condition: Variable, x: Variable, y: Variable) -> Variable:
    """`where`, with a condition that has only the first dimensions of `x`."""
    while len(condition.shape) < len(x.shape):
        condition = tensor.unsqueeze(condition, -1)
    return tensor.where(condition, x, y)


def _mask_of(lengths: Variable | None, sequences: Variable) -> Variable | None:
    if lengths is None:
        return None
    if len(lengths.shape) != 1:
        raise wrong(f"sequence_length must be [batch], not {list(lengths.shape)}")
    return functional.sequence_mask(lengths, tensor.shape(sequences)[1], "bool")


def rnn(
    cell: Any,
    inputs: Any,
    initial_states: Any = None,
    sequence_length: Variable | None = None,
    time_major: bool = False,
    is_reverse: bool = False,
    **kwargs: Any,
) -> tuple[Any, Any]:
    if time_major:
        inputs = map_structure(swap_first_two, inputs)
    states = cell.get_initial_states(inputs) if initial_states is None else initial_states
    sequences = flatten(inputs)
    mask = _mask_of(sequence_length, sequences[0])
    form = None

    def step(
        here: Sequence[Variable], before: Sequence[Variable]
    ) -> tuple[list[Variable], list[Variable]]:
        nonlocal form
        own = pack_sequence_as(inputs, here[: len(sequences)])
        form, after = cell(own, pack_sequence_as(states, before), **kwargs)
        if mask is not None:
            after = map_structure(partial(choose_rows, here[-1]), after, list(before))
        return flatten(form), flatten(after)

    scanned = sequences if mask is None else [*sequences, mask]
    outputs, last = layers.scan(scanned, flatten(states), step, None, is_reverse)
    if time_major:
        outputs = [swap_first_two(output) for output in outputs]
    return pack_sequence_as(form, outputs), pack_sequence_as(states, last)


class RNN(Layer):
    """Runs any cell over the positions. Past a sample's `sequence_length`, its states stay."""

    def __init__(self, cell: Any, is_reverse: bool = False, time_major: bool = False) -> None:
        super().__init__()
        self.cell, self.is_reverse, self.time_major = cell, is_reverse, time_major

    def forward(
        self,
        inputs: Any,
        initial_states: Any = None,
        sequence_length: Variable | None = None,
        **kwargs: Any,
    ) -> tuple[Any, Any]:
        return rnn(
            self.cell,
            inputs,
            initial_states,
            sequence_length,
            self.time_major,
            self.is_reverse,
            **kwargs,
        )


class BiRNN(Layer):
    """Joins the outputs of one cell that runs forward and one that runs backward."""

    def __init__(self, cell_fw: Any, cell_bw: Any, time_major: bool = False) -> None:
        super().__init__()
        self.cell_fw, self.cell_bw, self.time_major = cell_fw, cell_bw, time_major

    def forward(
        self,
        inputs: Any,
        initial_states: Any = None,
        sequence_length: Variable | None = None,
        **kwargs: Any,
    ) -> tuple[Any, Any]:
        if initial_states is not None and len(initial_states) != 2:
            raise wrong("BiRNN's initial_states are a pair, with the states of each direction")
        first, second = (None, None) if initial_states is None else initial_states
        shared = sequence_length, self.time_major
        ahead, ahead_states = rnn(self.cell_fw, inputs, first, *shared, False, **kwargs)
        back, back_states = rnn(self.cell_bw, inputs, second, *shared, True, **kwargs)
        outputs = map_structure(lambda *both: tensor.concat(both, -1), ahead, back)
        return outputs, (ahead_states, back_states)


class RNNBase(LayerList):
    """A stack of layers of built-in cells. Past a sample's `sequence_length`, outputs are zeros.

    A state is [layers * directions, batch, hidden_size].
    """

    def __init__(self, make_cell: Callable[..., GatedCell], given: dict[str, Any]) -> None:
        super().__init__()
        self.input_size, self.hidden_size = given["input_size"], given["hidden_size"]
        self.num_layers, self.time_major = given["num_layers"], given["time_major"]
        self.dropout, direction = given["dropout"], given["direction"]
        if direction not in ("forward", "bidirect", "bidirectional"):
            raise wrong(f"direction is forward, bidirect or bidirectional, not {direction!r}")
        if self.num_layers < 1:
            raise wrong(f"num_layers must be 1 or more, not {self.num_layers}")
        self.num_directions = 1 if direction == "forward" else 2
        attrs = {f"{part}_attr": given[f"{part}_attr"] for part in _PARAMETERS}
        for level in range(self.num_layers):
            features = self.num_directions * self.hidden_size if level else self.input_size
            own = [
                make_cell(features, self.hidden_size, **attrs) for _ in range(self.num_directions)
            ]
            self.append(
                RNN(own[0], False, self.time_major)
                if len(own) == 1
                else BiRNN(own[0], own[1], self.time_major)
            )
            for cell, suffix in zip(own, ("", "_reverse"), strict=False):
                for part in _PARAMETERS:
                    setattr(self, f"{part}_l{level}{suffix}", getattr(cell, part))

    def flatten_parameters(self) -> None:
        """Paddle packs the weights for cuDNN here. Fleet needs no such step."""

    def forward(
        self, inputs: Variable, initial_states: Any = None, sequence_length: Variable | None = None
    ) -> tuple[Variable, Any]:
        x = swap_first_two(inputs) if self.time_major else inputs
        mask = _mask_of(sequence_length, x)
        initial = [] if initial_states is None else flatten(initial_states)
        count = self.num_layers * self.num_directions
        for state in initial:
            if len(state.shape) != 3 or state.shape[0] != count:
                raise wrong(
                    f"a state must be [{count}, batch, {self.hidden_size}], not {list(state.shape)}"
                )
        finals: list[list[Variable]] = []
        for level, layer in enumerate(self):
            if level and self.dropout:
                x = functional.dropout(x, self.dropout, training=self.training)
            outputs = []
            for cell, is_reverse in zip(layer.children(), (False, True), strict=False):
                before = [state[len(finals)] for state in initial]
                output, after = cells.scan_cell(
                    cell._kind, cell._weights(), x, before, mask, is_reverse
                )
                outputs.append(output)
                finals.append(after)
            x = tensor.concat(outputs, -1) if len(outputs) > 1 else outputs[0]
        states = tuple(tensor.stack(list(part)) for part in zip(*finals, strict=True))
        return swap_first_two(x) if self.time_major else x, states if len(states) > 1 else states[0]


class SimpleRNN(RNNBase):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        activation: str = "tanh",
        weight_ih_attr: Attr = None,
        weight_hh_attr: Attr = None,
        bias_ih_attr: Attr = None,
        bias_hh_attr: Attr = None,
        name: Name = None,
    ) -> None:
        super().__init__(partial(SimpleRNNCell, activation=activation), locals())
        self.activation = activation


class LSTM(RNNBase):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: Attr = None,
        weight_hh_attr: Attr = None,
        bias_ih_attr: Attr = None,
        bias_hh_attr: Attr = None,
        name: Name = None,
    ) -> None:
        super().__init__(LSTMCell, locals())


class GRU(RNNBase):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        direction: str = "forward",
        time_major: bool = False,
        dropout: float = 0.0,
        weight_ih_attr: Attr = None,
        weight_hh_attr: Attr = None,
        bias_ih_attr: Attr = None,
        bias_hh_attr: Attr = None,
        name: Name = None,
    ) -> None:
        super().__init__(GRUCell, locals())
