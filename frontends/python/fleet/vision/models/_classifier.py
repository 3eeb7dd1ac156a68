"""What the classifiers share."""

from fleet import nn, tensor
from fleet._core import Variable


def classify(features: Variable, pool: nn.Layer | None, head: nn.Layer | None) -> Variable:
    """A model without a head gives its feature maps."""
    x = features if pool is None else pool(features)
    return x if head is None else head(tensor.flatten(x, 1))


def refuse_pretrained(pretrained: bool) -> None:
    if pretrained:
        raise ValueError(
            "Fleet does not download Paddle's weights; give their arrays to the model's "
            "set_state_dict after the startup program has run"
        )
