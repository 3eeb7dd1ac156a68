"""The sequence layers. Lists are made of padded inputs and padded again, to compare gradients."""

import numpy as np
from case_registry import case

LENGTHS = [3, 1, 4]


def lists(paddle, t, width, lengths=LENGTHS):
    return paddle.static.nn.sequence_unpad(t.floats(3, 4, width), t.input(np.array(lengths)))


def padded(paddle, x, length=4):
    return paddle.static.nn.sequence_pad(x, paddle.full([1], 7, x.dtype), length)


def lod_input(paddle, t, name, rows, lengths):
    rows = np.array(rows)
    t.feed[name] = paddle.base.create_lod_tensor(rows, [lengths], paddle.CPUPlace())
    return paddle.static.data(name, [None, *rows.shape[1:]], rows.dtype, lod_level=1)


@case("paddle.static.nn.sequence_pool sequence_first_step sequence_last_step sequence_unpad")
def pooling(paddle, t):
    nn, x = paddle.static.nn, lists(paddle, t, 2)
    pooled = [nn.sequence_pool(x * 2, kind) for kind in ("sum", "average", "sqrt", "max")]
    empty = nn.sequence_pool(lists(paddle, t, 2, [2, 0, 1]), "sum", pad_value=0.5)
    return [*pooled, nn.sequence_first_step(x), nn.sequence_last_step(x), empty]


@case("paddle.static.nn.sequence_conv sequence_softmax sequence_reverse sequence_pad")
def along_lists(paddle, t):
    nn, x = paddle.static.nn, lists(paddle, t, 2)
    results = [
        nn.sequence_conv(x, 3, act="tanh"),
        nn.sequence_conv(x, 2, 4, bias_attr=False),
        nn.sequence_conv(lists(paddle, t, 2, [3, 2, 4]), 1, 2, padding_start=1),
        nn.sequence_softmax(nn.fc(x, 1)),
        nn.sequence_reverse(x),
    ]
    return [padded(paddle, each, 5) for each in results]


@case(
    "paddle.static.nn.sequence_concat sequence_slice sequence_reshape",
    "paddle.static.nn.sequence_expand sequence_expand_as",
)
def other_lengths(paddle, t):
    nn, x = paddle.static.nn, lists(paddle, t, 4)
    offset, length = t.input(np.array([[1], [0], [1]])), t.input(np.array([[2], [1], [2]]))
    results = [
        nn.sequence_concat([x, lists(paddle, t, 4, [1, 2, 2]), x]),
        nn.sequence_slice(x, offset, length),
        nn.sequence_reshape(x, 2),
        nn.sequence_reshape(lists(paddle, t, 2, [2, 4, 2]), 4),
    ]
    for each in [] if t.on_fleet else results:
        each.desc.set_lod_level(1)  # Paddle does not infer it for all of these.
    repeated = nn.sequence_expand(t.floats(3, 4), x) * nn.sequence_expand_as(t.floats(3, 4), x)
    return [[padded(paddle, each, 10) for each in results], nn.sequence_pool(x * repeated, "sqrt")]


@case("paddle.static.nn.sequence_enumerate sequence_scatter embedding", "paddle.static.data")
def lists_of_ids(paddle, t):
    nn = paddle.static.nn
    ids = lod_input(paddle, t, "ids", [[4], [2], [4], [0], [1], [3], [3], [2]], LENGTHS)
    updates = lod_input(paddle, t, "updates", t.rng.rand(8, 1).astype("float32"), LENGTHS)
    return [
        padded(paddle, nn.sequence_enumerate(ids, 3, pad_value=9)),
        nn.sequence_scatter(t.floats(3, 5, grad=False), ids, updates).detach(),
        nn.sequence_pool(paddle.tanh(nn.embedding(ids, [5, 2], padding_idx=0) + 1), "average"),
    ]


def op_of_paddle_1(paddle, kind, x, shapes, outputs, **settings):
    """Paddle 2.6 still has the ops of `dynamic_lstm` and `dynamic_gru`, but not the functions."""
    helper = paddle.base.layer_helper.LayerHelper(kind)
    weight, bias = (paddle.static.create_parameter(shape, "float32") for shape in shapes)
    results = {name: helper.create_variable_for_type_inference("float32") for name in outputs}
    inputs = {"Input": x, "Weight": weight, "Bias": bias}
    helper.append_op(type=kind, inputs=inputs, outputs=results, attrs=settings)
    return list(results.values())


@case("paddle.static.nn.sequence_pad")
def recurrent_layers_of_paddle_1(paddle, t):
    x = lod_input(paddle, t, "x", t.rng.rand(8, 2).astype("float32"), LENGTHS)
    for_lstm, for_gru, results = paddle.static.nn.fc(x, 8), paddle.static.nn.fc(x, 6), []
    for flag in (False, True):
        lstm = {"use_peepholes": flag, "is_reverse": not flag}
        gru = {"origin_mode": flag, "is_reverse": flag}
        if t.on_fleet:
            results += paddle.fluid.layers.dynamic_lstm(for_lstm, 8, **lstm)[:1]
            results.append(paddle.fluid.layers.dynamic_gru(for_gru, 2, **gru))
            continue
        names = ["Hidden", "Cell", "BatchGate", "BatchCellPreAct"]
        shapes = [2, 8], [1, 14 if flag else 8]
        results += op_of_paddle_1(paddle, "lstm", for_lstm, shapes, names, **lstm)[:1]
        names = ["Hidden", "BatchGate", "BatchResetHiddenPrev", "BatchHidden"]
        results += op_of_paddle_1(paddle, "gru", for_gru, ([2, 6], [1, 6]), names, **gru)[:1]
    return [padded(paddle, each)[0] for each in results]
