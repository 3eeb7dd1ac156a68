"""Linear maps, embeddings, dropout and distances."""

from typing import Any

from fleet._core import Variable
from fleet._param_attr import Attr
from fleet.nn import functional
from fleet.nn.layer.applied import Applied, Ints, Name
from fleet.nn.layer.layers import Layer, wrong


class Identity(Layer):
    """Takes any arguments, so that it can stand in for another layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def forward(self, input: Any) -> Any:
        return input


class Linear(Layer):
    """The weight is [in_features, out_features]."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        name: Name = None,
    ) -> None:
        super().__init__()
        self.weight = self.create_parameter([in_features, out_features], weight_attr)
        self.bias = self.create_parameter([out_features], bias_attr, is_bias=True)
        self.name = name

    def forward(self, input: Variable) -> Variable:
        return functional.linear(input, self.weight, self.bias, self.name)

    def extra_repr(self) -> str:
        inputs, outputs = self.weight.shape
        return f"in_features={inputs}, out_features={outputs}, dtype={self.weight.dtype}"


class Bilinear(Layer):
    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
        name: Name = None,
    ) -> None:
        super().__init__()
        self.weight = self.create_parameter([out_features, in1_features, in2_features], weight_attr)
        self.bias = self.create_parameter([1, out_features], bias_attr, is_bias=True)
        self._name = name

    def forward(self, x1: Variable, x2: Variable) -> Variable:
        return functional.bilinear(x1, x2, self.weight, self.bias, self._name)


class Embedding(Layer):
    """With `sparse`, the gradient holds only the rows that were looked up."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        sparse: bool = False,
        weight_attr: Attr = None,
        name: Name = None,
    ) -> None:
        super().__init__()
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise wrong(f"a table of {num_embeddings} rows has no padding_idx {padding_idx}")
        self._num_embeddings, self._embedding_dim = num_embeddings, embedding_dim
        self._padding_idx, self._sparse, self._name = padding_idx, sparse, name
        self.weight = self.create_parameter([num_embeddings, embedding_dim], weight_attr)

    def forward(self, x: Variable) -> Variable:
        return functional.embedding(x, self.weight, self._padding_idx, self._sparse, self._name)

    def extra_repr(self) -> str:
        return f"{self._num_embeddings}, {self._embedding_dim}, sparse={self._sparse}"


class Dropout(Applied):
    def __init__(
        self,
        p: float = 0.5,
        axis: Ints | None = None,
        mode: str = "upscale_in_train",
        name: Name = None,
    ) -> None:
        super().__init__(functional.dropout, locals(), has_mode=True)


class Dropout2D(Applied):
    def __init__(self, p: float = 0.5, data_format: str = "NCHW", name: Name = None) -> None:
        super().__init__(functional.dropout2d, locals(), has_mode=True)


class Dropout3D(Applied):
    def __init__(self, p: float = 0.5, data_format: str = "NCDHW", name: Name = None) -> None:
        super().__init__(functional.dropout3d, locals(), has_mode=True)


class AlphaDropout(Applied):
    def __init__(self, p: float = 0.5, name: Name = None) -> None:
        super().__init__(functional.alpha_dropout, locals(), has_mode=True)


class CosineSimilarity(Applied):
    def __init__(self, axis: int = 1, eps: float = 1e-8) -> None:
        super().__init__(functional.cosine_similarity, locals())


class PairwiseDistance(Applied):
    def __init__(
        self, p: float = 2.0, epsilon: float = 1e-6, keepdim: bool = False, name: Name = None
    ) -> None:
        super().__init__(functional.pairwise_distance, locals())
