"""The forms in which a layer takes the settings of a parameter."""

import copy
from typing import Any

from fleet._core import Initializer, ParamAttr, Regularizer
from fleet._wrong_arguments import complaint

# False leaves the parameter out.
Attr = ParamAttr | Initializer | Regularizer | str | bool | None


def to_attr(given: Any) -> ParamAttr:
    """A new ParamAttr, for any Attr but False."""
    if given is None or given is True or (isinstance(given, str) and not given):
        return ParamAttr()
    if isinstance(given, ParamAttr):
        return copy.copy(given)
    if isinstance(given, str):
        return ParamAttr(name=given)
    if isinstance(given, Initializer):
        return ParamAttr(initializer=given)
    if isinstance(given, Regularizer):
        return ParamAttr(regularizer=given)
    expected = "a ParamAttr, a name, an initializer or a regularizer"
    raise TypeError(complaint("parameter", "its settings", expected, given, False))


class WeightNormParamAttr(ParamAttr):
    """Trains a weight as a direction `NAME_v` and its lengths `NAME_g`.

    Each position along `dim` has a length. Without `dim`, the whole weight has one.
    """

    def __init__(
        self,
        dim: int | None = None,
        name: str | None = None,
        initializer: Initializer | None = None,
        learning_rate: float | None = None,
        regularizer: Regularizer | None = None,
        trainable: bool | None = None,
        do_model_average: bool | None = None,
        need_clip: bool | None = None,
    ) -> None:
        super().__init__(
            name, initializer, learning_rate, regularizer, trainable, do_model_average, need_clip
        )
        self.set_weight_norm(dim)
