"""Small models that use each op that Fleet imports, in the forms of Paddle 1, 2 and 3."""

from collections.abc import Callable
from typing import Any

import numpy as np
import paddle
from paddle import nn, static
from paddle.nn import functional

Var = Any
LENGTHS = [2, 5, 1]
BATCH = len(LENGTHS)
IS_PADDLE_3 = paddle.__version__.startswith("3")


class Maker:
    """Makes inputs with their random values, parameters, and single ops."""

    def __init__(self) -> None:
        self.random = np.random.default_rng(1)
        self.inputs: list[Var] = []
        self.values: dict[str, Any] = {}

    def feed(self, values: Any, lod_level: int = 0, open_sizes: tuple[int, ...] = ()) -> Var:
        shape = [None if dim in (0, *open_sizes) else size for dim, size in enumerate(values.shape)]
        self.inputs.append(static.data(f"x{len(self.inputs)}", shape, values.dtype, lod_level))
        self.values[self.inputs[-1].name] = values
        return self.inputs[-1]

    def x(self, *shape: int) -> Var:
        return self.feed(self.random.normal(size=(BATCH, *shape)).astype("float32"))

    def ids(self, *shape: int, open_length: bool = False) -> Var:
        return self.feed(self.random.integers(0, 7, (BATCH, *shape)), 0, (1,) * open_length)

    def words(self) -> Var:
        return self.feed(self.random.integers(0, 7, (sum(LENGTHS), 1)), 1)

    def vectors(self, width: int) -> Var:
        return self.feed(self.random.normal(size=(sum(LENGTHS), width)).astype("float32"), 1)

    def w(self, *shape: int) -> Var:
        return paddle.create_parameter(shape, "float32")

    def op(self, kind: str, outputs: str = "Out", **settings: Any) -> Var:
        """Capitalized settings are inputs. Returns the first output, or in Paddle 3 nothing."""
        if IS_PADDLE_3:
            return None
        block = static.default_main_program().global_block()
        inputs = {key: settings.pop(key) for key in list(settings) if key[0].isupper()}
        results = {slot: block.create_var(dtype="float32") for slot in outputs.split()}
        block.append_op(type=kind, inputs=inputs, outputs=results, attrs=settings)
        return next(iter(results.values()))


# A case gives its outputs, or a class of layers for `jit.save` to trace.
Case = Callable[[Maker], list[Var] | type[nn.Layer]]
CASES: dict[str, Case] = {}


def case(build: Case) -> None:
    CASES[build.__name__] = build


@case
def activations(m: Maker) -> list[Var]:
    x = m.x(3, 4) * 3
    own = "relu relu6 sigmoid elu leaky_relu gelu hardsigmoid hardswish swish silu mish softsign"
    plain = "abs cos sin erf exp floor ceil square tanh"
    positive = paddle.abs(x) + 0.5
    return [
        *[getattr(functional, name)(x) for name in own.split()],
        *[getattr(paddle, name)(x / 3) for name in plain.split()],
        *[each(positive) for each in (paddle.log, paddle.sqrt, paddle.rsqrt, paddle.reciprocal)],
        *[functional.gelu(x, True), functional.softplus(x, 2), functional.hardtanh(x)],
        *[paddle.pow(x, 2), paddle.clip(x, -1, 2), paddle.scale(x, 2, 1, False)],
        *[functional.softmax(x, 1), functional.log_softmax(x), functional.prelu(x, m.w(3))],
        *[
            functional.dropout(x, 0.3, mode=mode)
            for mode in ("upscale_in_train", "downscale_in_infer")
        ],
    ]


@case
def arithmetic(m: Maker) -> list[Var]:
    x, y, row = m.x(3, 4), m.x(1, 4), m.w(3)
    above, below = x > y, x <= 0.5
    tests = [x < y, x >= y, x == x, x != y, above & below, above | below, ~above]
    return [
        *[x + y, y - x, x * y, x / (y * y + 1), paddle.maximum(x, y), paddle.minimum(x, y)],
        *[(x * x + 1) ** y, paddle.add_n([x, x, x]), paddle.where(above, x, x * 2)],
        *[test.astype("float32") for test in tests],
        m.op("elementwise_add", X=x, Y=row, axis=1),
    ]


@case
def products(m: Maker) -> list[Var]:
    x, y = m.x(2, 3, 4), m.x(2, 5, 4)
    return [
        m.op("mul", X=x, Y=m.w(12, 5), x_num_col_dims=2, y_num_col_dims=1),
        m.op("matmul", X=x, Y=y, transpose_Y=True, alpha=0.5),
        paddle.matmul(x, m.w(3, 2), transpose_x=True),
        paddle.matmul(y, m.w(4)),
        paddle.bmm(x[:, 0], m.x(4, 2)),
    ]


@case
def reductions(m: Maker) -> list[Var]:
    x = m.x(3, 5)
    return [
        *[x.sum(1), x.mean([1, 2], True), x.max(-1), x.min(1), m.op("mean", X=x)],
        *[x.argmax(1), x.argmax(-1, keepdim=True), *paddle.topk(x, 2), x.cumsum(1)],
        *[functional.normalize(x), m.op("norm", "Out Norm", X=x, axis=1, epsilon=1e-10)],
        functional.cosine_similarity(m.x(4), m.x(4)),
    ]


@case
def shapes(m: Maker) -> list[Var]:
    x = m.x(2, 1, 6)
    batch = paddle.shape(x)[0]
    table = m.w(5, 3)
    picks = paddle.assign(np.array([4, 0], "int64"))
    return [
        *[
            x.reshape([0, -1, 3]),
            x.reshape([batch * 2, 6]),
            x.transpose([0, 3, 1, 2]),
            x.flatten(1, 2),
        ],
        *[x.squeeze(2), x.unsqueeze([1, -1]), paddle.concat([x, x], -1), paddle.stack([x, x], 1)],
        *[*paddle.split(x, [1, -1, 2], 3), *paddle.split(x, 2, 1), *paddle.unstack(x, 1)],
        *[
            x[:, 1, :, 2:-1],
            x.tile([2, 2]),
            x.expand([batch, 2, 3, 6]),
            paddle.tril(x.squeeze(2), 1),
        ],
        *[paddle.full([batch, 2], 1.5), paddle.ones_like(x), paddle.gather(table, picks)],
        *[
            paddle.gather(x.reshape([0, 6, 2]), picks, 1),
            x + paddle.assign(np.arange(6, dtype="float32")),
        ],
        *[functional.one_hot(m.ids(2), 7), functional.pad(x, [0, 0, 1, 0, 0, 0, 2, 1], value=3.0)],
        m.op("reshape", X=x, shape=[-1, 12]),
        m.op("transpose", X=x, axis=[0, 2, 1, 3]),
        m.op("expand", X=x, expand_times=[1, 2, 1, 2]),
        m.op("flatten2", "Out XShape", X=x, axis=2),
        m.op("fill_constant_batch_size_like", Input=x, shape=[1, 3], value=2.0, dtype=5),
    ]


@case
def convolutions(m: Maker) -> list[Var]:
    x = m.x(4, 7, 6)
    last = x.transpose([0, 2, 3, 1])
    return [
        nn.Conv2D(4, 3, 3, 2, 1)(x),
        nn.Conv2D(4, 4, 3, groups=4, dilation=2, padding=2)(x),
        nn.Conv2D(4, 2, 2, 2, "SAME", groups=2)(x),
        nn.Conv2D(4, 2, 3, padding=[1, 0, 0, 2], data_format="NHWC")(last),
        nn.Conv2DTranspose(4, 3, 3, 2, 1, output_padding=1)(x),
        nn.Conv2DTranspose(4, 2, (2, 3), 2, groups=2)(x),
    ]


@case
def pooling(m: Maker) -> list[Var]:
    x = m.x(2, 8, 6)
    return [
        functional.max_pool2d(x, 3, 2, ceil_mode=True),
        functional.max_pool2d(x, 3, 2, "SAME"),
        functional.avg_pool2d(x, 3, 2, "SAME"),
        functional.avg_pool2d(x, 3, 2, 1, ceil_mode=True, exclusive=False),
        functional.adaptive_avg_pool2d(x, (2, 3)),
        functional.adaptive_avg_pool2d(x, 1),
        functional.pad(x, [1, 2, 0, 1]),
        m.op("shuffle_channel", X=x.reshape([0, 6, 4, 4]), group=2),
    ]


@case
def norms(m: Maker) -> list[Var]:
    x = m.x(4, 3, 2)
    return [
        nn.BatchNorm2D(4)(x),
        nn.BatchNorm2D(2, data_format="NHWC")(x),
        nn.LayerNorm([3, 2])(x),
        nn.GroupNorm(2, 4)(x),
        nn.InstanceNorm2D(4)(x),
    ]


@case
def resizing(m: Maker) -> list[Var]:
    x = m.x(2, 4, 3)
    return [
        functional.interpolate(x, scale_factor=2),
        functional.interpolate(x, [7, 2]),
        functional.interpolate(x, [7, 5], mode="bilinear"),
        functional.interpolate(x, [3, 5], mode="bilinear", align_corners=True),
        functional.interpolate(x, paddle.shape(x)[2:] * 2, mode="bilinear", align_mode=1),
    ]


@case
def detection(m: Maker) -> list[Var]:
    image, cells = m.x(1, 16, 12), m.x(1, 3, 2)
    priors, variances = paddle.vision.ops.prior_box(
        cells, image, [4], [8], [2.0], flip=True, steps=[5.0, 6.0], min_max_aspect_ratios_order=True
    )
    priors, variances = priors.reshape([-1, 4]), variances.reshape([-1, 4])
    boxes = paddle.vision.ops.box_coder(priors, variances, m.x(24, 4), "decode_center_size")
    scores = functional.softmax(m.x(3, 24), 1)
    found = m.op(
        "multiclass_nms",
        BBoxes=boxes,
        Scores=scores,
        score_threshold=0.5,
        nms_top_k=3,
        keep_top_k=5,
        nms_threshold=0.2,
        background_label=0,
    )
    return [priors, boxes, found, scores]


@case
def lod(m: Maker) -> list[Var]:
    table = m.w(7, 3)
    x = m.op("lookup_table", W=table, Ids=m.words(), padding_idx=2, is_sparse=True)
    kinds = ("sum", "average", "sqrt", "max", "first", "last")
    return [
        *[static.nn.sequence_pool(x, kind) for kind in kinds],
        static.nn.sequence_conv(x, 2, 3, act="tanh"),
        static.nn.sequence_softmax(m.vectors(1)),
        m.op("lookup_table_v2", W=table, Ids=m.ids(2), padding_idx=1),
    ]


@case
def recurrence(m: Maker) -> list[Var]:
    four, three = m.vectors(8), m.vectors(6)
    lstm, gru = (
        "Hidden Cell BatchGate BatchCellPreAct",
        "Hidden BatchGate BatchResetHiddenPrev BatchHidden",
    )
    return [
        m.op("lstm", lstm, Input=four, Weight=m.w(2, 8), Bias=m.w(1, 14), use_peepholes=True),
        m.op(
            "lstm",
            lstm,
            Input=four,
            Weight=m.w(2, 8),
            Bias=m.w(1, 8),
            use_peepholes=False,
            is_reverse=True,
        ),
        m.op("gru", gru, Input=three, Weight=m.w(2, 6), Bias=m.w(1, 6), is_reverse=True),
        m.op("gru", gru, Input=three, Weight=m.w(2, 6), H0=m.x(2), origin_mode=True),
    ]


@case
def rnn(m: Maker) -> list[Var]:
    x = nn.Embedding(7, 3)(m.ids(5, open_length=True))
    lengths = m.feed(np.array(LENGTHS))
    output, (hidden, cell) = nn.LSTM(3, 2, 2, "bidirect")(x, sequence_length=lengths)
    return [output, hidden, cell, *nn.GRU(3, 2)(x), nn.SimpleRNN(3, 2)(x)[0]]


@case
def transformer(m: Maker) -> list[Var]:
    ids = m.ids(5, open_length=True)
    length = paddle.shape(ids)[1]
    places = paddle.ones_like(ids).cumsum(-1) - 1
    x = nn.Embedding(7, 4)(ids) + nn.Embedding(8, 4)(places) + m.w(1, 8, 4)[:, :length]
    x = x + nn.Embedding(8, 4)(paddle.arange(length, dtype="int64"))
    mask = ((ids == 0).astype("float32") * -1e4).unsqueeze([1, 2])
    y = nn.TransformerEncoderLayer(4, 2, 8, activation="gelu")(x, mask)
    return [y, y[:, 0]]


@case
def picking(m: Maker) -> list[Var]:
    x, picks = m.x(4, 5, 3), paddle.assign(np.array([4, 0], "int64"))
    return [
        *[x[:, :, ::2], x[:, ::-1, 3:0:-2], x[:, 1, 1:4:2], paddle.index_select(x, picks, 2)],
        *[*paddle.unbind(x, 3), functional.pixel_shuffle(x, 2)],
        *[functional.pad(x, [1, 2, 3, 0], mode) for mode in ("reflect", "replicate")],
        *[functional.adaptive_avg_pool2d(x, (3, 7)), functional.adaptive_max_pool2d(x, 2)],
        x[:, :, (paddle.shape(x)[1] - 9) // 2 :],
    ]


@case
def texts(m: Maker) -> list[Var]:
    query, title = [nn.Embedding(7, 3)(m.ids(length, open_length=True)) for length in (5, 3)]
    words = nn.Conv1D(3, 2, 3, padding=1)(m.x(3, 6))
    return [
        nn.LSTM(3, 2, 2, dropout=0.5)(query)[0][:, -1] * nn.GRU(3, 2)(title)[0][:, -2],
        query[:, -3:-1],
        functional.adaptive_max_pool1d(words, 1),
        functional.sequence_mask(m.ids(), 4, "float32"),
    ]


@case
def indices(m: Maker) -> list[Var]:
    table, text = m.w(7, 2), m.ids(5, open_length=True)
    return [
        paddle.index_select(table, m.ids()),
        paddle.gather(table, m.ids()),
        functional.one_hot(m.ids(), 7),
        text[:, :3],
        text[:, -2:],
        table[: paddle.shape(text)[1]],
    ]


@case
def integers(m: Maker) -> list[Var]:
    x = m.feed(2**55 + m.random.integers(-99, 99, (BATCH, 2, 5)))
    return [
        *[x.sum(), x.sum(1), x.max(-1), (-x).min([1, 2]), x.argmax(2), x.cumsum(1), x.cumsum(2)],
        m.op("cumsum", X=x, axis=2, exclusive=True, reverse=True),
        *[(x > x.min()).sum(2), (m.x(4) * 5).sum(1, "int64")],
    ]


@case
def attributes(m: Maker) -> list[Var]:
    x, line = m.x(2, 5, 6), m.x(1, 2, 14)
    uneven: list[Any] = ["SAME", [0, 2, 1, 0], [2, 0, 0, 1]]
    priors, _ = paddle.vision.ops.prior_box(
        line, x, [2], aspect_ratios=[3, 1 / 3], flip=True, steps=[0.0, 6.0]
    )
    mish = functional.mish(x)
    if not IS_PADDLE_3:
        mish.op._set_attr("threshold", 0.5)
    return [
        *[functional.softplus(x, 2, 1), mish, priors],
        *[
            functional.avg_pool2d(x, 3, 2, padding, ceil, exclusive)
            for padding, ceil in zip(uneven, (False, True, True), strict=True)
            for exclusive in (False, True)
        ],
        functional.max_pool2d(x, 3, 2, [2, 0, 0, 1], ceil_mode=True),
        *[functional.interpolate(x, size, mode="bilinear") for size in ([1, 1], [1, 4], [3, 1])],
        functional.interpolate(line, [2, 46]),
        functional.interpolate(line, [82, 1]),
        nn.BatchNorm2D(2, use_global_stats=False)(x),
    ]


@case
def padding(m: Maker) -> list[Var]:
    """Each of these is singular, or would count, at the zeros that pad a list."""
    x = m.op("lookup_table", W=m.w(7, 3), Ids=m.words())
    squares = x * x
    rows = [paddle.log(squares), paddle.rsqrt(squares), x / paddle.abs(x), functional.normalize(x)]
    rows.append(static.nn.batch_norm(x))
    return [
        *[static.nn.sequence_pool(static.nn.fc(row, 2, activation="tanh"), "sum") for row in rows],
        m.op("fill_constant_batch_size_like", Input=x, shape=[1, 2], value=2.0, dtype=5),
    ]


@case
def tables(m: Maker) -> list[Var]:
    ids = m.ids(2)
    angles = np.arange(7)[:, None] / [1, 10, 100]
    waves = np.concatenate([np.sin(angles), np.cos(angles)], 1).astype("float32")
    fixed = paddle.ParamAttr("positions", nn.initializer.Assign(waves), trainable=False)
    words, positions = nn.Embedding(7, 6)(ids), nn.Embedding(7, 6, weight_attr=fixed)(ids)
    x = words * static.create_global_var([6], 0.5, "float32", True) + positions
    return [nn.BatchNorm1D(2, use_global_stats=True)(x) for _ in range(2)]
