"""Attention. Its tensors are [batch, positions, heads, features]."""

from fleet._core import Variable, networks, tensors
from fleet.nn.functional._forms import Name


def scaled_dot_product_attention(
    query: Variable,
    key: Variable,
    value: Variable,
    attn_mask: Variable | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    training: bool = True,
    name: Name = None,
) -> Variable:
    """Keys and values may have fewer heads. A mask of floats is added to the scores."""
    rate = dropout_p if training else 0.0
    return tensors.attend(query, key, value, attn_mask, is_causal, rate, None, name)


def rotary_embedding(
    x: Variable,
    position_ids: Variable | None = None,
    base: float = 10000.0,
    interleaved: bool = False,
    name: Name = None,
) -> Variable:
    """Turns pairs of features by angles that grow with the position. Paddle 2.6 lacks it.

    The pairs are the features i and i + d / 2, as in Llama, or with `interleaved` neighbours.
    """
    return networks.rotary_embedding(x, position_ids, base, interleaved, name)
