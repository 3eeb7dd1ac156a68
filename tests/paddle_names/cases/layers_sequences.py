"""The recurrent layers, decoding, and the Transformer."""

import numpy as np
from case_registry import case


@case("paddle.nn.SimpleRNNCell LSTMCell GRUCell")
def cells(paddle, t):
    nn, x, state = paddle.nn, t.floats(3, 4), t.floats(3, 2)
    return [
        nn.SimpleRNNCell(4, 2)(x),
        nn.SimpleRNNCell(4, 2, "relu", bias_hh_attr=False)(x, state),
        nn.LSTMCell(4, 2)(x, (state, t.floats(3, 2))),
        nn.GRUCell(4, 2)(x, state),
    ]


@case("paddle.nn.RNN BiRNN RNNCellBase")
def any_cell(paddle, t):
    nn = paddle.nn

    class Leaky(nn.RNNCellBase):
        state_shape = (2,)

        def __init__(self):
            super().__init__()
            self.linear = nn.Linear(3, 2)

        def forward(self, inputs, states, rate):
            after = states * rate + paddle.tanh(self.linear(inputs))
            return after * 2, after

    x, lengths = t.floats(3, 4, 3, open=(0, 1)), t.input([4, 1, 3])
    return [
        nn.RNN(Leaky(), is_reverse=True)(x, sequence_length=lengths, rate=0.5),
        nn.RNN(nn.GRUCell(3, 2), time_major=True)(x.transpose([1, 0, 2]), t.floats(3, 2)),
        nn.BiRNN(nn.LSTMCell(3, 2), nn.LSTMCell(3, 2))(x, sequence_length=lengths),
    ]


def unpacked(paddle, t, layer):
    """Paddle has a further parameter with all the weights, which the harness must not seed."""
    if not t.on_fleet:
        paddle.static.default_main_program().global_block()._remove_var(layer._flat_weight[0].name)
    return layer


@case("paddle.nn.SimpleRNN LSTM GRU")
def stacks(paddle, t):
    nn = paddle.nn
    simple, lstm = (
        unpacked(paddle, t, nn.SimpleRNN(3, 2)),
        unpacked(paddle, t, nn.LSTM(3, 2, 2, "bidirect")),
    )
    gru = unpacked(paddle, t, nn.GRU(3, 2))
    x, lengths = t.floats(3, 4, 3, open=(0, 1)), t.input([4, 1, 3])
    states = [t.floats(3, 4, 2).transpose([1, 0, 2]) for _ in range(2)]
    outputs = [simple(x), lstm(x, states), lstm(x, None, lengths), gru(x)]
    return [outputs, [(key, own.name) for key, own in lstm.state_dict().items()]]


def packed_in_torch(torch, t):
    x, state = t.floats(3, 4, 3), t.floats(3, 2, 2).transpose(0, 1)
    gru, packing = torch.nn.GRU(3, 2, bidirectional=True), torch.nn.utils.rnn
    weights = {name: t.parameter(*own.shape) for name, own in gru.named_parameters()}
    packed = packing.pack_padded_sequence(x, [4, 3, 1], batch_first=True)
    outputs, last = torch.func.functional_call(gru, weights, (packed, state))
    return packing.pad_packed_sequence(outputs, batch_first=True)[0], last


@case(
    "paddle.nn.GRU",
    deviation="With initial states and a `sequence_length`, the gradient",
    torch=packed_in_torch,
)
def states_and_lengths(paddle, t):
    x, state = t.floats(3, 4, 3), t.floats(3, 2, 2).transpose([1, 0, 2])
    return paddle.nn.GRU(3, 2, direction="bidirect")(x, state, t.input([4, 3, 1]))


@case("paddle.nn.GRU", gradients=False)
def stack_in_a_test(paddle, t):
    gru = unpacked(paddle, t, paddle.nn.GRU(3, 2, 2, time_major=True, dropout=0.5))
    gru.eval()
    return gru(t.floats(3, 4, 3).transpose([1, 0, 2]), sequence_length=t.input([4, 1, 3]))


@case("paddle.nn.BeamSearchDecoder dynamic_decode", gradients=False)
def beam_search(paddle, t):
    nn = paddle.nn
    table, cell, head = nn.Embedding(5, 3), nn.LSTMCell(3, 4), nn.Linear(4, 5)
    decoder = nn.BeamSearchDecoder(cell, 0, 1, 3, table, lambda x: head(x) * 4)
    states = t.floats(4, 4, low=-3, high=3), t.floats(4, 4, low=-3, high=3)
    ids, last, lengths = nn.dynamic_decode(decoder, states, 3, return_length=True)
    return [
        ids,
        last.log_probs,
        last.finished,
        lengths,
        decoder.tile_beam_merge_with_batch(states[0], 2),
    ]


@case("paddle.nn.MultiHeadAttention")
def attention(paddle, t):
    kind = paddle.nn.MultiHeadAttention
    x, keys, values = t.floats(2, 3, 4, open=(0, 1)), t.floats(2, 2, 3), t.floats(2, 2, 5)
    own, cross = kind(4, 2), kind(4, 2, kdim=3, vdim=5, need_weights=True, bias_attr=False)
    seen = t.input(np.array([[1, 0], [1, 1]]).reshape(2, 1, 1, 2))
    first, cache = own(t.floats(2, 1, 4), cache=own.gen_cache(x))
    return [
        own(x),
        cross(x, keys, values, seen),
        cross(x, cache=cross.gen_cache(keys, values, kind.StaticCache))[0],
        own(first, attn_mask=t.floats(2, 2, 1, 2, grad=False), cache=cache),
    ]


@case(
    "paddle.nn.TransformerEncoderLayer TransformerEncoder TransformerDecoderLayer",
    "TransformerDecoder",
)
def transformer_parts(paddle, t):
    nn = paddle.nn
    encoding = nn.TransformerEncoderLayer(4, 2, 3, 0.0, "gelu", bias_attr=[True, False])
    encoder = nn.TransformerEncoder(encoding, 2)
    decoding = nn.TransformerDecoderLayer(4, 1, 3, 0.0, normalize_before=True)
    decoder = nn.TransformerDecoder(decoding, 1, nn.LayerNorm(4))
    names = [
        (key, own.name) for each in (encoder, decoder) for key, own in each.state_dict().items()
    ]
    seen = t.input(np.array([[1, 1, 0], [1, 1, 1]], bool).reshape(2, 1, 1, 3))
    memory = encoder(t.floats(2, 3, 4), seen)
    return [
        names,
        memory,
        decoder(t.floats(2, 2, 4), memory, None, seen, decoder.gen_cache(memory)),
    ]


@case("paddle.nn.Transformer")
def transformer(paddle, t):
    model = paddle.nn.Transformer(4, 2, 1, 1, 3, bias_attr=[False, True, False])
    model.eval()
    source, target = t.floats(2, 3, 4, open=(0, 1)), t.floats(2, 2, 4)
    return model(source, target, tgt_mask=model.generate_square_subsequent_mask(2))
