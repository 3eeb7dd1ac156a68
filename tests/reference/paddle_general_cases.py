"""Further models for record_paddle.py: general tensor ops, open sizes, detectors and taggers."""

import numpy as np
import paddle
from paddle import nn, static
from paddle.nn import functional
from paddle_cases import BATCH, LENGTHS, Maker, Var, case


@case
def functions(m: Maker) -> list[Var]:
    x, whole, bits = m.x(5), m.ids(5), m.ids(5)
    small, large = paddle.tanh(x) * 0.9, x * x + 1.5
    anywhere = "atan asinh sinh cosh expm1 sign trunc round isnan isinf isfinite"
    activations = "celu selu hardshrink softshrink tanhshrink log_sigmoid thresholded_relu"
    results = [
        *[getattr(paddle, name)(x) for name in anywhere.split()],
        *[getattr(paddle, name)(small) for name in ("asin", "acos", "atanh", "tan", "erfinv")],
        *[getattr(paddle, name)(large) for name in ("acosh", "log2", "log10", "log1p", "lgamma")],
        *[getattr(functional, name)(x) for name in activations.split()],
        *[paddle.digamma(large), paddle.round(whole.astype("float32") - 2.5), x % large],
        *[whole // 2, whole % 3, whole & bits, whole | bits, whole ^ bits, ~whole],
        *[paddle.logical_xor(x > 0, whole > 2), x.clip(small.min(), large.min())],
        *[paddle.scale(x, large.min(), 2.0), whole.clip(2, 4)],
    ]
    return [paddle.concat([each.astype("float32") for each in results], 1)]


@case
def statistics(m: Maker) -> list[Var]:
    x = m.x(3, 4)
    return [
        *[x.argsort(1), x.sort(-1, True), *x.topk(2, 1, largest=False), x.argmin(1), x.argmax()],
        *[x.prod(2), x.cumprod(1), x.cumsum(), x.logsumexp(1), x.amax(2), paddle.norm(x, 3, 1)],
        *[(x > 0).all(2).astype("int64"), (x > 0).any(1).astype("int64")],
        *[paddle.einsum("bij,bkj->bik", x, m.x(2, 4)), paddle.dot(x[:, 0], x[:, 1])],
        paddle.addmm(m.w(1, 2), x[:, 0], m.w(4, 2), 0.5, 2.0),
    ]


@case
def scattering(m: Maker) -> list[Var]:
    x, table, ids, rows = m.x(7, 2), m.w(7, 2), m.ids(), m.x(2)
    places = m.feed(np.array([[[0, 6]], [[3, 3]], [[5, 1]]]))
    twice = m.feed(np.array([4, 1, 4]))
    return [
        paddle.gather_nd(table, paddle.stack([ids, ids % 2], 1)),
        *[paddle.gather(x, ids % BATCH), paddle.index_sample(x[:, :, 0], m.ids(2))],
        paddle.take_along_axis(x, places, 1, broadcast=False),
        paddle.put_along_axis(x, places, rows.unsqueeze(1), 1, "add", broadcast=False),
        *[paddle.scatter(table, twice, rows, overwrite) for overwrite in (True, False)],
        paddle.scatter_nd_add(table, twice.unsqueeze(1), rows),
        static.setitem(x * 1, (slice(None), slice(1, 6, 2)), rows.unsqueeze(1)),
        *[x.flip([1]), x.roll([2, -1], [1, 2]), x.repeat_interleave(2, 2), paddle.triu(x, -1)],
        *paddle.meshgrid(m.w(2), m.w(3)),
        paddle.arange(paddle.shape(x)[1], 0, -2, "int64"),
    ]


@case
def volumes(m: Maker) -> list[Var]:
    x, image = m.x(2, 3, 4, 3), m.x(4, 4, 2)
    return [
        *[nn.Conv3D(2, 2, 2, (1, 2, 1), 1)(x), nn.Conv3DTranspose(2, 1, 2, 2)(x)],
        *[functional.max_pool3d(x, 2), functional.adaptive_avg_pool3d(x, 2)],
        nn.Conv2DTranspose(4, 1, 3, 2)(image, output_size=[10, 5]),
        nn.GroupNorm(2, 4)(image.flatten(2)),
        functional.interpolate(x, [2, 5, 3], mode="trilinear", data_format="NCDHW"),
        functional.interpolate(image, [5, 3], mode="bicubic"),
        functional.interpolate(image, scale_factor=1.7, mode="bilinear"),
        functional.grid_sample(image, m.x(2, 2, 2), padding_mode="border"),
        *[functional.pixel_unshuffle(image, 2), functional.channel_shuffle(image, 2)],
        functional.pad(image, [1, 0, 2, 1], "circular"),
        # These windows are wider than the image.
        functional.max_pool2d(image, 3, 2),
        *[functional.avg_pool2d(image, 3, 2, exclusive=each) for each in (False, True)],
    ]


@case
def open_images(m: Maker) -> list[Var]:
    """The image comes to be one pixel high, and so lower than the last window."""
    x = m.feed(m.random.normal(size=(BATCH, 2, 4, 12)).astype("float32"), open_sizes=(2, 3))
    fine = nn.BatchNorm2D(3)(nn.Conv2D(2, 3, 3, 2, 1)(x))
    coarse = nn.Conv2D(3, 3, 3, 2, "SAME")(fine)
    return [
        fine + functional.interpolate(coarse, scale_factor=2),
        functional.interpolate(coarse, paddle.shape(x)[2:], mode="bilinear"),
        nn.Conv2DTranspose(3, 1, 2, 2)(coarse),
        nn.Linear(3, 2)(fine.flatten(2).transpose([0, 2, 1])),
        functional.adaptive_avg_pool2d(fine, 1).reshape([-1, 3]),
        functional.max_pool2d(coarse, 2),
    ]


@case
def yolo(m: Maker) -> list[Var]:
    sizes = m.feed(np.array([[12, 8], [9, 10], [6, 6]], "int32"))
    anchors = [2, 3, 4, 2]
    return [
        *paddle.vision.ops.yolo_box(m.x(14, 3, 2), sizes, anchors, 2, 0.4, 4, scale_x_y=1.1),
        *paddle.vision.ops.yolo_box(
            m.x(16, 3, 2), sizes, anchors, 2, 0.4, 4, False, iou_aware=True
        ),
    ]


@case
def detection_in_pixels(m: Maker) -> list[Var]:
    """The first two boxes overlap by 1/3 if they are measured as fractions, and here by 1/2."""
    boxes = np.tile(np.array([[0, 0, 2, 2], [1, 0, 3, 2], [6, 6, 9, 8]], "float32"), (BATCH, 1, 1))
    found = m.op(
        "multiclass_nms",
        BBoxes=m.feed(boxes),
        Scores=functional.softmax(m.x(2, 3), 1),
        score_threshold=0.1,
        nms_top_k=3,
        keep_top_k=5,
        nms_threshold=0.4,
        background_label=-1,
        normalized=False,
    )
    return [found]


@case
def tagging(m: Maker) -> list[Var]:
    moves, outputs = m.w(9, 7), "LogLikelihood Alpha EmissionExps TransitionExps"
    words = m.op("lookup_table", W=m.w(7, 7), Ids=m.words())
    listed = {"Emission": functional.dropout(words, 0.5), "Transition": moves}
    lengths = m.feed(np.array(LENGTHS)[:, None])
    padded = {"Emission": m.x(5, 7), "Transition": moves, "Length": lengths}
    labels = m.ids(5)
    return [
        m.op("linear_chain_crf", outputs, Label=m.words(), **listed),
        m.op("crf_decoding", "ViterbiPath", **listed),
        m.op("linear_chain_crf", outputs, Label=labels, **padded),
        m.op("crf_decoding", "ViterbiPath", **padded),
        m.op("crf_decoding", "ViterbiPath", Label=labels, **padded),
    ]
