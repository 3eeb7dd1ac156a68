"""The Transformer, and its parts."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from fleet import tensor
from fleet._core import Variable
from fleet._param_attr import Attr, to_attr
from fleet.nn import functional
from fleet.nn.layer.attention import MultiHeadAttention
from fleet.nn.layer.common import Dropout, Linear
from fleet.nn.layer.container import LayerList
from fleet.nn.layer.layers import Layer, wrong
from fleet.nn.layer.norm import LayerNorm

# One for all parts of a layer, or one for each attention and a last one for the rest.
_Attrs = Attr | Sequence[Attr]
_Mask = Variable | None


def _for_each_part(given: Any, count: int) -> list[Attr]:
    if isinstance(given, list | tuple):
        if len(given) != count:
            raise wrong(f"this layer takes one ParamAttr or {count}, not {len(given)}")
        return list(given)
    if given is False:
        return [False] * count
    attrs = [to_attr(given) for _ in range(count)]
    for number, attr in enumerate(attrs):
        attr.name = attr.name and f"{attr.name}_{number}"
    return [*attrs]


class _Block(Layer):
    """Some attentions and a feed-forward part, each with a norm and a residual connection."""

    def __init__(self, attentions: Sequence[str], given: dict[str, Any]) -> None:
        super().__init__()
        self._config = {key: own for key, own in given.items() if key not in ("self", "__class__")}
        self.normalize_before = given["normalize_before"]
        width, inner, rate = given["d_model"], given["dim_feedforward"], given["dropout"]
        attn_rate, act_rate = (
            rate if given[key] is None else given[key] for key in ("attn_dropout", "act_dropout")
        )
        parts = len(attentions) + 1
        weights, biases = (
            _for_each_part(given[key], parts) for key in ("weight_attr", "bias_attr")
        )
        for name, weight, bias in zip(attentions, weights, biases, strict=False):
            setattr(
                self,
                name,
                MultiHeadAttention(
                    width, given["nhead"], attn_rate, weight_attr=weight, bias_attr=bias
                ),
            )
        self.linear1 = Linear(width, inner, weights[-1], biases[-1])
        self.dropout = Dropout(act_rate)
        self.linear2 = Linear(inner, width, weights[-1], biases[-1])
        for part in range(1, parts + 1):
            setattr(self, f"norm{part}", LayerNorm(width))
        for part in range(1, parts + 1):
            setattr(self, f"dropout{part}", Dropout(rate))
        self.activation = getattr(functional, given["activation"])

    def _residual(
        self, part: int, x: Variable, layer: Callable[[Variable], Any]
    ) -> tuple[Variable, Any]:
        """Also returns the cache, if `layer` gives one."""
        norm, dropout = getattr(self, f"norm{part}"), getattr(self, f"dropout{part}")
        result = layer(norm(x) if self.normalize_before else x)
        y, cache = result if isinstance(result, tuple) else (result, None)
        total = x + dropout(y)
        return total if self.normalize_before else norm(total), cache

    def _feed_forward(self, x: Variable) -> Any:
        return self.linear2(self.dropout(self.activation(self.linear1(x))))


class TransformerEncoderLayer(_Block):
    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: _Attrs = None,
        bias_attr: _Attrs = None,
    ) -> None:
        super().__init__(["self_attn"], locals())

    def forward(self, src: Variable, src_mask: _Mask = None, cache: Any = None) -> Any:
        y, after = self._residual(1, src, lambda x: self.self_attn(x, x, x, src_mask, cache))
        y, _ = self._residual(2, y, self._feed_forward)
        return y if cache is None else (y, after)

    def gen_cache(self, src: Variable) -> Any:
        return self.self_attn.gen_cache(src)


class TransformerDecoderLayer(_Block):
    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: _Attrs = None,
        bias_attr: _Attrs = None,
    ) -> None:
        super().__init__(["self_attn", "cross_attn"], locals())

    def forward(
        self,
        tgt: Variable,
        memory: Variable,
        tgt_mask: _Mask = None,
        memory_mask: _Mask = None,
        cache: Any = None,
    ) -> Any:
        own, fixed = (None, None) if cache is None else cache
        y, after = self._residual(1, tgt, lambda x: self.self_attn(x, x, x, tgt_mask, own))
        y, _ = self._residual(
            2, y, lambda x: self.cross_attn(x, memory, memory, memory_mask, fixed)
        )
        y, _ = self._residual(3, y, self._feed_forward)
        return y if cache is None else (y, (after, fixed))

    def gen_cache(self, memory: Variable) -> tuple[Any, Any]:
        fixed = self.cross_attn.gen_cache(memory, memory, MultiHeadAttention.StaticCache)
        return self.self_attn.gen_cache(memory), fixed


class _Stack(Layer):
    """`first`, and more layers that are made with its arguments."""

    def __init__(self, first: Any, num_layers: int, norm: Layer | None) -> None:
        super().__init__()
        self.layers = LayerList(
            type(first)(**first._config) if number else first for number in range(num_layers)
        )
        self.num_layers, self.norm = num_layers, norm

    def _run(self, x: Variable, *others: Any, cache: Any, **masks: _Mask) -> Any:
        caches = []
        for number, layer in enumerate(self.layers):
            if cache is None:
                x = layer(x, *others, **masks)
            else:
                x, after = layer(x, *others, **masks, cache=cache[number])
                caches.append(after)
        x = x if self.norm is None else self.norm(x)
        return x if cache is None else (x, caches)


class TransformerEncoder(_Stack):
    def __init__(self, encoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(encoder_layer, num_layers, norm)

    def forward(self, src: Variable, src_mask: _Mask = None, cache: Any = None) -> Any:
        return self._run(src, src_mask=src_mask, cache=cache)

    def gen_cache(self, src: Variable) -> list[Any]:
        return [layer.gen_cache(src) for layer in self.layers]


class TransformerDecoder(_Stack):
    def __init__(self, decoder_layer: Layer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(decoder_layer, num_layers, norm)

    def forward(
        self,
        tgt: Variable,
        memory: Variable,
        tgt_mask: _Mask = None,
        memory_mask: _Mask = None,
        cache: Any = None,
    ) -> Any:
        return self._run(tgt, memory, tgt_mask=tgt_mask, memory_mask=memory_mask, cache=cache)

    def gen_cache(self, memory: Variable, do_zip: bool = False) -> list[Any]:
        caches = [layer.gen_cache(memory) for layer in self.layers]
        return list(zip(*caches, strict=True)) if do_zip else caches


def _for_both_stacks(given: Any) -> tuple[_Attrs, _Attrs]:
    """A list is for self-attention, cross-attention if it has three, and the feed-forward part."""
    if not isinstance(given, list | tuple):
        return given, given
    if not 1 <= len(given) <= 3:
        raise wrong(f"a Transformer takes one to three ParamAttrs, not {len(given)}")
    return [given[0], given[-1]], [given[0], given[len(given) // 3], given[-1]]


class Transformer(Layer):
    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: _Attrs = None,
        bias_attr: _Attrs = None,
        custom_encoder: Layer | None = None,
        custom_decoder: Layer | None = None,
    ) -> None:
        super().__init__()
        shared = (
            d_model,
            nhead,
            dim_feedforward,
            dropout,
            activation,
            attn_dropout,
            act_dropout,
            normalize_before,
        )
        weights, biases = _for_both_stacks(weight_attr), _for_both_stacks(bias_attr)
        if custom_encoder is None:
            encoding = TransformerEncoderLayer(*shared, weights[0], biases[0])
            custom_encoder = TransformerEncoder(encoding, num_encoder_layers, LayerNorm(d_model))
        if custom_decoder is None:
            decoding = TransformerDecoderLayer(*shared, weights[1], biases[1])
            custom_decoder = TransformerDecoder(decoding, num_decoder_layers, LayerNorm(d_model))
        self.encoder, self.decoder = custom_encoder, custom_decoder
        self.d_model, self.nhead = d_model, nhead

    def forward(
        self,
        src: Variable,
        tgt: Variable,
        src_mask: _Mask = None,
        tgt_mask: _Mask = None,
        memory_mask: _Mask = None,
    ) -> Any:
        memory = self.encoder(src, src_mask=src_mask)
        return self.decoder(tgt, memory, tgt_mask=tgt_mask, memory_mask=memory_mask)

    def generate_square_subsequent_mask(self, length: int | Variable) -> Variable:
        """A mask to add, which hides the later positions."""
        return tensor.triu(tensor.full([length, length], -math.inf, "float32"), 1)
