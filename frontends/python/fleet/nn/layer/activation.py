"""The activations."""

from fleet._core import Variable
from fleet._param_attr import Attr
from fleet.nn import functional, initializer
from fleet.nn.layer.applied import Applied, Name
from fleet.nn.layer.layers import Layer


class CELU(Applied):
    def __init__(self, alpha: float = 1.0, name: Name = None) -> None:
        super().__init__(functional.celu, locals())


class ELU(Applied):
    def __init__(self, alpha: float = 1.0, name: Name = None) -> None:
        super().__init__(functional.elu, locals())


class GELU(Applied):
    def __init__(self, approximate: bool = False, name: Name = None) -> None:
        super().__init__(functional.gelu, locals())


class GLU(Applied):
    def __init__(self, axis: int = -1, name: Name = None) -> None:
        super().__init__(functional.glu, locals())


class Hardshrink(Applied):
    def __init__(self, threshold: float = 0.5, name: Name = None) -> None:
        super().__init__(functional.hardshrink, locals())


class Hardsigmoid(Applied):
    def __init__(self, name: Name = None) -> None:
        super().__init__(functional.hardsigmoid, locals())


class Hardswish(Applied):
    def __init__(self, name: Name = None) -> None:
        super().__init__(functional.hardswish, locals())


class Hardtanh(Applied):
    def __init__(self, min: float = -1.0, max: float = 1.0, name: Name = None) -> None:
        super().__init__(functional.hardtanh, locals())


class LeakyReLU(Applied):
    def __init__(self, negative_slope: float = 0.01, name: Name = None) -> None:
        super().__init__(functional.leaky_relu, locals())


class LogSigmoid(Applied):
    def __init__(self, name: Name = None) -> None:
        super().__init__(functional.log_sigmoid, locals())


class LogSoftmax(Applied):
    def __init__(self, axis: int = -1, name: Name = None) -> None:
        super().__init__(functional.log_softmax, locals())


class Maxout(Applied):
    def __init__(self, groups: int, axis: int = 1, name: Name = None) -> None:
        super().__init__(functional.maxout, locals())


class Mish(Applied):
    def __init__(self, name: Name = None) -> None:
        super().__init__(functional.mish, locals())


class ReLU(Applied):
    def __init__(self, name: Name = None) -> None:
        super().__init__(functional.relu, locals())


class ReLU6(Applied):
    def __init__(self, name: Name = None) -> None:
        super().__init__(functional.relu6, locals())


class RReLU(Applied):
    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3, name: Name = None) -> None:
        super().__init__(functional.rrelu, locals(), has_mode=True)


class SELU(Applied):
    def __init__(
        self,
        scale: float = 1.0507009873554805,
        alpha: float = 1.6732632423543772,
        name: Name = None,
    ) -> None:
        super().__init__(functional.selu, locals())


class Sigmoid(Applied):
    def __init__(self, name: Name = None) -> None:
        super().__init__(functional.sigmoid, locals())


class Silu(Applied):
    def __init__(self, name: Name = None) -> None:
        super().__init__(functional.silu, locals())


class Softmax(Applied):
    def __init__(self, axis: int = -1, name: Name = None) -> None:
        super().__init__(functional.softmax, locals())


class Softplus(Applied):
    def __init__(self, beta: float = 1, threshold: float = 20, name: Name = None) -> None:
        super().__init__(functional.softplus, locals())


class Softshrink(Applied):
    def __init__(self, threshold: float = 0.5, name: Name = None) -> None:
        super().__init__(functional.softshrink, locals())


class Softsign(Applied):
    def __init__(self, name: Name = None) -> None:
        super().__init__(functional.softsign, locals())


class Swish(Applied):
    def __init__(self, name: Name = None) -> None:
        super().__init__(functional.swish, locals())


class Tanh(Applied):
    def __init__(self, name: Name = None) -> None:
        super().__init__(functional.tanh, locals())


class Tanhshrink(Applied):
    def __init__(self, name: Name = None) -> None:
        super().__init__(functional.tanhshrink, locals())


class ThresholdedReLU(Applied):
    def __init__(self, threshold: float = 1.0, name: Name = None) -> None:
        super().__init__(functional.thresholded_relu, locals())


class Softmax2D(Applied):
    """A softmax over the channels of an image, or of a batch of images."""

    def __init__(self, name: Name = None) -> None:
        super().__init__(functional.softmax, {"axis": -3, "name": name})


class PReLU(Layer):
    """A leaky ReLU that learns its slope: one for all channels, or one for each."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        weight_attr: Attr = None,
        data_format: str = "NCHW",
        name: Name = None,
    ) -> None:
        super().__init__()
        self._data_format, self._name = data_format, name
        self._weight = self.create_parameter(
            [num_parameters], weight_attr, default_initializer=initializer.Constant(init)
        )

    def forward(self, x: Variable) -> Variable:
        return functional.prelu(x, self._weight, self._data_format, self._name)
