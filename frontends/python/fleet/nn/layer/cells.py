"""The recurrent cells, which each take one step."""

from typing import Any

from fleet import tensor
from fleet._core import ParamAttr, Variable, cells
from fleet._param_attr import Attr
from fleet.nn import initializer
from fleet.nn.layer.applied import Name
from fleet.nn.layer.layers import Layer, wrong
from fleet.utils import flatten, map_structure


def _shapes_in(nest: Any) -> Any:
    """`nest` with each of its shapes as a leaf, which gives the shape of one sample."""
    if isinstance(nest, dict):
        return {key: _shapes_in(part) for key, part in nest.items()}
    if all(isinstance(size, int) for size in nest):
        return lambda: list(nest[1:] if nest and nest[0] == -1 else nest)
    return type(nest)(_shapes_in(part) for part in nest)


class RNNCellBase(Layer):
    """A cell's `forward(inputs, states)` returns its outputs and its next states."""

    @property
    def state_shape(self) -> Any:
        """The shape of one sample's state, or a nest of such shapes."""
        raise NotImplementedError(f"{type(self).__name__} must define the property `state_shape`")

    @property
    def state_dtype(self) -> Any:
        return "float32"

    def get_initial_states(
        self,
        batch_ref: Any,
        shape: Any = None,
        dtype: Any = None,
        init_value: float = 0.0,
        batch_dim_idx: int = 0,
    ) -> Any:
        """States that are filled with `init_value`, for as many samples as `batch_ref` has."""
        samples = tensor.shape(flatten(batch_ref)[0])[batch_dim_idx]
        shapes = _shapes_in(self.state_shape if shape is None else shape)
        dtypes = flatten(self.state_dtype if dtype is None else dtype)
        return map_structure(
            lambda sizes, own: tensor.full([samples, *sizes()], init_value, own),
            shapes,
            dtypes * len(flatten(shapes)) if len(dtypes) == 1 else dtypes,
        )


class GatedCell(RNNCellBase):
    """A parameter that is left out is a constant: 1 for a weight, and 0 for a bias."""

    def __init__(self, kind: str, gates: int, given: dict[str, Any]) -> None:
        super().__init__()
        self.input_size, self.hidden_size = given["input_size"], given["hidden_size"]
        self._kind = kind
        if self.hidden_size < 1:
            raise wrong(f"a cell's hidden_size must be 1 or more, not {self.hidden_size}")
        rows = gates * self.hidden_size
        self.weight_ih = self._create([rows, self.input_size], given["weight_ih_attr"])
        self.weight_hh = self._create([rows, self.hidden_size], given["weight_hh_attr"])
        self.bias_ih = self._create([rows], given["bias_ih_attr"])
        self.bias_hh = self._create([rows], given["bias_hh_attr"])

    def _create(self, shape: list[int], attr: Attr) -> Any:
        is_bias, limit = len(shape) == 1, self.hidden_size**-0.5
        if attr is False:
            attr = ParamAttr(initializer=initializer.Constant(0 if is_bias else 1), trainable=False)
        return self.create_parameter(shape, attr, None, is_bias, initializer.Uniform(-limit, limit))

    def _weights(self) -> list[Variable]:
        return [self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh]

    @property
    def state_shape(self) -> Any:
        return ((self.hidden_size,),) * 2 if self._kind == "lstm" else (self.hidden_size,)

    def forward(self, inputs: Variable, states: Any = None) -> tuple[Variable, Any]:
        before = [] if states is None else flatten(states)
        after = cells.step_cell(self._kind, self._weights(), inputs, before)
        return after[0], tuple(after) if len(after) > 1 else after[0]

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"


class SimpleRNNCell(GatedCell):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        activation: str = "tanh",
        weight_ih_attr: Attr = None,
        weight_hh_attr: Attr = None,
        bias_ih_attr: Attr = None,
        bias_hh_attr: Attr = None,
        name: Name = None,
    ) -> None:
        if activation not in ("tanh", "relu"):
            raise wrong(f"a simple cell's activation is tanh or relu, not {activation!r}")
        super().__init__(activation, 1, locals())
        self.activation = activation


class LSTMCell(GatedCell):
    """Its states are a pair of the hidden one and the cell."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: Attr = None,
        weight_hh_attr: Attr = None,
        bias_ih_attr: Attr = None,
        bias_hh_attr: Attr = None,
        name: Name = None,
    ) -> None:
        super().__init__("lstm", 4, locals())


class GRUCell(GatedCell):
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        weight_ih_attr: Attr = None,
        weight_hh_attr: Attr = None,
        bias_ih_attr: Attr = None,
        bias_hh_attr: Attr = None,
        name: Name = None,
    ) -> None:
        super().__init__("gru", 3, locals())
