"""What the layers that make their own parameters share."""

from collections.abc import Sequence

from fleet._core import Initializer, Variable, layers
from fleet._param_attr import Attr, to_attr
from fleet.nn import functional
from fleet.nn.functional._forms import Name
from fleet.tensor._arguments import named, refuse
from fleet.utils import unique_name

# Paddle's `act` is the name of an op, with that op's default settings.
_FUNCTIONS = ("celu", "relu6", "selu", "silu", "softshrink", "softsign", "thresholded_relu")
_LAYERS = (
    "abs",
    "elu",
    "hard_sigmoid",
    "hard_swish",
    "leaky_relu",
    "log_softmax",
    "softmax",
    "softplus",
    "square",
    "swish",
)


class Owner:
    """One call of a layer, which names its parameters like `conv2d_0.w_0`."""

    def __init__(self, kind: str, name: Name) -> None:
        self.kind = kind
        self.name = name or unique_name.generate(kind)

    def weight(
        self, attr: Attr, shape: Sequence[int], first: Initializer | None = None, stem: str = "w"
    ) -> Variable:
        if attr is False:
            refuse(self.kind, "this parameter cannot be left out", TypeError)
        own = to_attr(attr)
        own.name = own.name or unique_name.generate(f"{self.name}.{stem}")
        return layers.create_parameter(shape, "float32", None, own, stem == "b", first)

    def bias(self, attr: Attr, shape: Sequence[int]) -> Variable | None:
        return None if attr is False else self.weight(attr, shape, stem="b")

    def result(self, y: Variable, act: Name = None) -> Variable:
        return named(y, self.name) if act is None else activated(self.kind, y, act, self.name)


def activated(function: str, y: Variable, act: str, name: Name) -> Variable:
    elementwise = [own for own in dir(layers.elementwise) if not own.startswith("_")]
    if act not in (known := sorted([*_FUNCTIONS, *_LAYERS, *elementwise])):
        refuse(function, f"the activation {act!r} is none of {', '.join(map(repr, known))}")
    result: Variable = getattr(functional if act in _FUNCTIONS else layers, act)(y, name=name)
    return result
