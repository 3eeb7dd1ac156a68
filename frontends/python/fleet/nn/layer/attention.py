"""Attention with several heads."""

from typing import Any, NamedTuple

from fleet import tensor
from fleet._core import Variable, networks
from fleet._param_attr import Attr
from fleet.nn import functional
from fleet.nn.layer.common import Linear
from fleet.nn.layer.layers import Layer, wrong


def _swap_heads(x: Variable) -> Variable:
    """Between [batch, positions, heads, features] and [batch, heads, positions, features]."""
    return tensor.transpose(x, [0, 2, 1, 3])


class MultiHeadAttention(Layer):
    """A mask of booleans or integers says which keys a query sees, and one of floats is added."""

    class Cache(NamedTuple):
        """The keys and values so far, as [batch, heads, positions, features], or else None."""

        k: Any
        v: Any

    class StaticCache(NamedTuple):
        """Keys and values that take the place of those that a call is given."""

        k: Variable
        v: Variable

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        kdim: int | None = None,
        vdim: int | None = None,
        need_weights: bool = False,
        weight_attr: Attr = None,
        bias_attr: Attr = None,
    ) -> None:
        super().__init__()
        if num_heads < 1 or embed_dim % num_heads:
            raise wrong(f"{embed_dim} features cannot be divided among {num_heads} heads")
        self.embed_dim, self.num_heads, self.head_dim = embed_dim, num_heads, embed_dim // num_heads
        self.kdim, self.vdim = kdim or embed_dim, vdim or embed_dim
        self.dropout, self.need_weights = dropout, need_weights
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (
            Linear(features, embed_dim, weight_attr, bias_attr)
            for features in (embed_dim, self.kdim, self.vdim, embed_dim)
        )

    def _split(self, x: Variable) -> Variable:
        return tensor.reshape(x, [0, 0, self.num_heads, self.head_dim])

    def compute_kv(self, key: Variable, value: Variable) -> tuple[Variable, Variable]:
        return _swap_heads(self._split(self.k_proj(key))), _swap_heads(
            self._split(self.v_proj(value))
        )

    def gen_cache(self, key: Variable, value: Variable | None = None, type: Any = Cache) -> Any:
        """A StaticCache of the projections, or a Cache: an empty one, or one of these two."""
        if type is self.StaticCache:
            return self.StaticCache(*self.compute_kv(key, key if value is None else value))
        return self.Cache(None, None) if value is None else self.Cache(key, value)

    def forward(
        self,
        query: Variable,
        key: Variable | None = None,
        value: Variable | None = None,
        attn_mask: Variable | None = None,
        cache: Any = None,
    ) -> Any:
        q = self._split(self.q_proj(query))
        if isinstance(cache, self.StaticCache):
            k, v = map(_swap_heads, cache)
        else:
            k = self._split(self.k_proj(query if key is None else key))
            v = self._split(self.v_proj(query if value is None else value))
        if isinstance(cache, self.Cache):
            if cache.k is not None:
                k = tensor.concat([_swap_heads(cache.k), k], 1)
                v = tensor.concat([_swap_heads(cache.v), v], 1)
            cache = self.Cache(_swap_heads(k), _swap_heads(v))
        if attn_mask is not None:
            wanted = q.dtype if "float" in attn_mask.dtype else "bool"
            attn_mask = attn_mask if attn_mask.dtype == wanted else tensor.cast(attn_mask, wanted)

        extras = [] if cache is None else [cache]
        if self.need_weights:
            weights = networks.attention_weights(q, k, attn_mask)
            if self.dropout:
                weights = functional.dropout(weights, self.dropout, training=self.training)
            heads = _swap_heads(tensor.matmul(weights, _swap_heads(v)))
            extras.insert(0, weights)
        else:
            heads = functional.scaled_dot_product_attention(
                q, k, v, attn_mask, self.dropout, training=self.training
            )
        output = self.out_proj(tensor.reshape(heads, [0, 0, self.embed_dim]))
        return (output, *extras) if extras else output
