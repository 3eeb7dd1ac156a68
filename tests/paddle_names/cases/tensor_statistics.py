"""Reductions, order, running results, products and norms."""

import numpy as np
from case_registry import case

NAN, INF = float("nan"), float("inf")


@case("paddle.sum mean max min amax amin prod logsumexp var std all any count_nonzero")
def reductions(paddle, t):
    x, n, p = t.floats(3, 2, 4, open=(0, 1)), t.ints(3, 4, high=4, dtype="int32"), t.bools(3, 4)
    names = ["sum", "mean", "max", "min", "amax", "amin", "prod", "logsumexp", "var", "std"]
    ties = t.input([[1.0, 3.0, 3.0, 1.0]], open=())
    return [
        [getattr(paddle, name)(x) for name in names],
        [getattr(paddle, name)(x, [0, -1], keepdim=True) for name in names],
        [
            paddle.var(x, 1, False),
            paddle.prod(x, 1),
            paddle.prod(t.floats(3, 7), 1),
            paddle.amax(ties, 1),
            paddle.amin(ties),
        ],
        [paddle.max(ties, 1), paddle.min(ties), ties.max(-1, keepdim=True)],
        [
            paddle.sum(n, 1),
            paddle.sum(p, 0),
            paddle.sum(n, 1, "float32"),
            paddle.sum(p, dtype="int32"),
        ],
        [
            paddle.prod(n, 1),
            paddle.max(n, 0),
            paddle.count_nonzero(n),
            paddle.count_nonzero(x, 1, True),
        ],
        [paddle.all(p, 0), paddle.any(p, 1, True), paddle.all(p), paddle.sum(paddle.mean(x), 0)],
    ]


@case("paddle.median nanmedian nansum nanmean quantile nanquantile")
def middles(paddle, t):
    x = t.floats(3, 4, 5, open=())
    holes = t.input([[1.0, NAN, 3.0, 4.0, 7.0], [NAN, 2.0, NAN, -1.0, 0.5]], open=())

    def narrowed(y):  # Paddle's quantiles are float64.
        return paddle.cast(y, "float32")

    return [
        [paddle.median(x), paddle.median(x, 1, True), paddle.median(x, -1)],
        [paddle.nanmedian(holes, 1), paddle.nanmedian(x, [0, 2], True)],
        [paddle.nansum(holes, 1), paddle.nanmean(holes, 0), paddle.nanmean(holes)],
        [
            narrowed(paddle.quantile(x, 0.3, 1)),
            narrowed(paddle.quantile(x, [0, 0.75], [0, 2], True)),
        ],
        narrowed(paddle.nanquantile(holes, 0.4, 1)),
    ]


def declared(values, positions):
    """Paddle gives some positions the type of their values, although they are int64."""
    return values, positions.astype("int64")


@case("paddle.sort argsort topk kthvalue argmax argmin")
def order(paddle, t):
    x, ties = t.floats(3, 5, 4, open=(0, 1)), t.input([[1, 3, 1, 3, 2], [0, 0, 0, -1, 0]], open=())
    return [
        [
            paddle.sort(x),
            paddle.sort(x, 1, True),
            paddle.argsort(x, 0),
            paddle.argsort(ties, 1, True),
        ],
        [paddle.topk(x, 2), paddle.topk(x, 3, 1, False), paddle.topk(x, paddle.shape(x)[2:] - 1)],
        [declared(*paddle.kthvalue(x, 2)), declared(*paddle.kthvalue(x, 1, 1))],
        [paddle.argmax(x), paddle.argmax(x, 1, True, "int32"), paddle.argmax(ties, -1)],
        [paddle.argmin(x, keepdim=True), paddle.argmin(x, 0), paddle.argmin(ties, 1)],
    ]


@case("paddle.mode searchsorted bucketize histogram")
def counting(paddle, t):
    x = t.input([[1.0, 1, 2, 2, 3], [3, 2, 1, 3, 2], [5, 4, 3, 2, 1]])
    edges, rows = t.input([1.0, 2, 2, 4, 6], open=(), grad=False), paddle.sort(x.detach())
    values = t.input([[0, 2, 4, 9], [NAN, INF, 1, 3], [2, 2.5, 5, 1]], grad=False)
    return [
        [declared(*paddle.mode(x)), declared(*paddle.mode(x, 0, True))],
        [paddle.searchsorted(edges, values), paddle.searchsorted(rows, values, True, True)],
        [paddle.bucketize(values, edges, right=True)],
        [paddle.histogram(x.detach(), 4), paddle.histogram(x.detach(), 3, 2, 4)],
    ]


@case("paddle.cumsum cumprod logcumsumexp cummax cummin diff trapezoid cumulative_trapezoid trace")
def running(paddle, t):
    x, n = t.floats(3, 5, open=(0, 1)), t.ints(3, 4, low=1, high=4, dtype="int32")
    y, places = t.floats(2, 4, 3, open=()), t.floats(4, open=())
    return [
        [
            paddle.cumsum(x),
            paddle.cumsum(x, 0),
            paddle.cumsum(n, 1),
            paddle.cumsum(n, 1, "float32"),
        ],
        [
            paddle.cumprod(x, 1),
            paddle.cumprod(n, -1),
            paddle.cumprod(t.input([[2.0, 0, 3]], open=()), 1),
        ],
        [paddle.logcumsumexp(x, 1), paddle.logcumsumexp(y)],
        [
            paddle.cummax(x, 1),
            paddle.cummin(x, 0, "int32"),
            paddle.cummax(n, 1),
            paddle.cummin(n, 1),
        ],
        [paddle.diff(y, 2, 1), paddle.diff(y, prepend=y[..., :1], append=y), paddle.diff(n > 1)],
        [paddle.trapezoid(y[0, 0]), paddle.trapezoid(y[:1], places, axis=1)],
        [paddle.trapezoid(y, y * y, axis=0)],
        [
            paddle.cumulative_trapezoid(y[:1], dx=0.5, axis=1),
            paddle.trace(y),
            paddle.trace(y, 1, 1, 2),
        ],
    ]


@case("paddle.matmul mm bmm mv addmm dot inner outer kron cross einsum tensordot")
def products(paddle, t):
    x, w, v = t.floats(2, 3), t.floats(3, 4, open=()), t.floats(3, open=())
    a, b, c = t.floats(2, 4, 3), t.floats(2, 3, 2), t.floats(2, 3, 4, open=())
    return [
        [paddle.matmul(x, w), paddle.matmul(a, b), paddle.matmul(b, a, True, True)],
        [paddle.matmul(v, v), paddle.matmul(a, v), paddle.matmul(v, b), paddle.matmul(a, w)],
        [paddle.mm(x, w), paddle.bmm(a, b), paddle.mv(x, v), paddle.dot(x, x), paddle.dot(v, v)],
        [paddle.addmm(w[:1], c[0].T[:2], w, 0.5, 2.0), paddle.inner(c, w), paddle.outer(x, v)],
        [
            paddle.kron(w, v),
            paddle.kron(c[0, :2], w),
            paddle.cross(b, b * b),
            paddle.cross(x, x + 1, -1),
        ],
        [paddle.einsum("bij,bjk->bki", a, b), paddle.einsum("bji,i", a, v)],
        [
            paddle.tensordot(c, w),
            paddle.tensordot(c, w, [[1], [0]]),
            paddle.tensordot(c, c, [0, 2]),
        ],
    ]


@case("paddle.dist cdist renorm", "paddle.norm", "paddle.linalg.norm multi_dot matrix_power")
def norms(paddle, t):
    x, y, square = t.floats(2, 3, 4), t.floats(2, 5, 4), t.floats(3, 3, open=())
    linalg = paddle.linalg
    return [
        [paddle.norm(x), paddle.norm(x, axis=[1, 2], keepdim=True), paddle.norm(x, 3, [0, 1])],
        [linalg.norm(x, p, 1) for p in (1, 2, 2.5, np.inf, -np.inf, "fro")],
        [linalg.norm(x.detach(), 0, -1), paddle.dist(x, x[:, :1] * 2), paddle.dist(x, y[:, :3], 1)],
        [
            paddle.cdist(x, y),
            paddle.cdist(x, y, 1.0),
            paddle.cdist(x, y, 2.0, "use_mm_for_euclid_dist"),
        ],
        [paddle.renorm(x, 2.0, 1, 1.5), linalg.multi_dot([square, square.T, square])],
        [linalg.matrix_power(square, n) for n in (0, 1, 5)],
    ]


@case("paddle.linalg.cov corrcoef")
def covariances(paddle, t):
    """Paddle computes them only in its dynamic mode."""
    values = t.rng.uniform(-1, 1, (3, 6)).astype("float32")
    with t.eager_in_paddle():
        x = paddle.to_tensor(values)
        found = [
            paddle.linalg.cov(x),
            paddle.linalg.cov(x, False, False),
            paddle.linalg.corrcoef(x),
        ]
        return t.start().run(fetch_list=found) if t.on_fleet else [y.numpy() for y in found]
