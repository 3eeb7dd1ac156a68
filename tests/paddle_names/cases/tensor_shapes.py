"""Making, reshaping, joining, slicing, gathering and scattering."""

import numpy as np
from case_registry import case


@case(
    "paddle.full zeros ones empty full_like zeros_like ones_like empty_like arange linspace",
    "paddle.logspace eye tril_indices triu_indices to_tensor assign clone shape rank",
    "paddle.numel is_empty",
)
def creation(paddle, t):
    x, n = t.floats(3, 4, open=(0, 1)), t.ints(3, 2)
    shape = paddle.shape(x)
    return [
        [shape, paddle.rank(x), paddle.numel(x), paddle.is_empty(x), paddle.clone(x)],
        [
            paddle.full([shape[0], 2], 1.5),
            paddle.full(shape, 7, "int32"),
            paddle.full([], True, "bool"),
        ],
        [
            paddle.full([2], x.detach().mean()),
            paddle.zeros([shape[1] * 2 - 1]),
            paddle.ones([2], "int64"),
        ],
        [paddle.full_like(n, 2.7), paddle.zeros_like(x, "int32"), paddle.ones_like(n)],
        [paddle.shape(paddle.empty([2, 3])), paddle.shape(paddle.empty_like(x))],
        [paddle.arange(4), paddle.arange(0.5, 2, 0.4), paddle.arange(7, 1, -2, "int32")],
        [paddle.arange(shape[1]), paddle.arange(1, shape[0] * 3, 2, "float32")],
        [paddle.linspace(-1, 2, 5), paddle.linspace(0, 5, 4, "int32"), paddle.linspace(3, 4, 1)],
        [
            paddle.logspace(0, 2, 3),
            paddle.logspace(-1, 3, 5, 2),
            paddle.eye(2, 3),
            paddle.eye(shape[:1]),
        ],
        [paddle.tril_indices(3, 4, -1), paddle.triu_indices(3, offset=1, dtype="int32")],
        [
            paddle.to_tensor([[1.5, 2]]),
            paddle.to_tensor(3),
            paddle.to_tensor([True]),
            paddle.assign(2),
        ],
        [paddle.to_tensor([shape[0], shape[1]]), paddle.to_tensor(np.arange(3), "float32")],
        [paddle.assign(x), paddle.assign(np.array([2**60 + 1]))],
    ]


@case("paddle.assign increment")
def assignments(paddle, t):
    x, total = t.floats(2, 3, open=(), grad=False), paddle.zeros([2, 3])
    count = paddle.ones([1], "int64")
    before = count * 2
    paddle.increment(count)
    paddle.increment(count, 3)
    paddle.assign(x + 1, total)
    return [before, count, count * 2, total * 2]


@case(
    "paddle.reshape flatten unflatten squeeze unsqueeze transpose t moveaxis cast",
    "paddle.atleast_1d atleast_2d atleast_3d",
)
def reshaping(paddle, t):
    x, v, s = t.floats(3, 2, 4, open=(0, 1)), t.floats(4, open=()), t.floats(open=())
    batch, length = paddle.shape(x)[0], paddle.shape(x)[1]
    return [
        [
            paddle.reshape(x, [0, 0, 2, 2]),
            paddle.reshape(x, [-1, 4]),
            paddle.reshape(x, [batch, -1]),
        ],
        [paddle.reshape(x, [batch * length, 2, 2]), paddle.reshape(x.flatten(), paddle.shape(x))],
        [paddle.flatten(x, 1), paddle.flatten(s), paddle.unflatten(v[None], -1, [2, -1])],
        [
            paddle.unsqueeze(x, [0, -1, 2]),
            paddle.squeeze(x[:, None, :, :1]),
            paddle.squeeze(x[..., None], [2, 3]),
        ],
        [
            paddle.transpose(x, [2, 0, 1]),
            paddle.t(x[:, 0]),
            paddle.t(v),
            paddle.moveaxis(x, [0, 1], [-1, 0]),
        ],
        [paddle.cast(x * 5, "int32"), paddle.cast(x, "bool"), paddle.cast(x, "float32")],
        [paddle.atleast_1d(s, v), paddle.atleast_2d(s, v, x), paddle.atleast_3d(s, v, x[:, 0])],
    ]


@case(
    "paddle.expand expand_as broadcast_to broadcast_tensors tile repeat_interleave meshgrid",
    "paddle.concat stack split chunk vsplit unbind unstack",
)
def repeating_and_joining(paddle, t):
    x, v = t.floats(4, 3, 2, open=(0, 1)), t.floats(2, open=())
    fixed, batch = t.floats(4, 3, open=()), paddle.shape(x)[0]
    token = paddle.expand(v, [batch, 1, -1])
    return [
        [paddle.concat([token, x], 1), paddle.concat([x, x * 2]), paddle.stack([x, -x], -1)],
        [paddle.expand_as(v, fixed[:, :2]), paddle.broadcast_to(v, paddle.shape(x))],
        paddle.broadcast_tensors([fixed[:, :1], v]),
        [paddle.tile(x, [2, 1]), paddle.tile(v, [batch, 2]), paddle.tile(fixed, [2, 1, 2])],
        [paddle.repeat_interleave(x, 2, 1), paddle.repeat_interleave(fixed, 2)],
        paddle.repeat_interleave(fixed, paddle.to_tensor([1, 3, 2]), 1),
        [paddle.meshgrid(v, fixed[0]), paddle.meshgrid([v, v, v])],
        [paddle.split(x, 2, -1), paddle.split(x, [1, -1], 1), paddle.chunk(x, 2)],
        [paddle.vsplit(fixed, [3, 1]), paddle.unbind(x, 2), paddle.unstack(fixed, -1)],
    ]


@case(
    "paddle.flip reverse roll rot90 tril triu diag diagflat diag_embed diagonal diagonal_scatter",
)
def moving(paddle, t):
    x, m, v = (
        t.floats(2, 3, 4, open=(0, 1)),
        t.floats(3, 4, open=()),
        t.floats(3, open=(), grad=False),
    )
    rows = t.floats(2, 3)
    return [
        [paddle.flip(x, [0, 1]), paddle.reverse(x, -1), [paddle.rot90(m, k) for k in (1, 2, -1)]],
        [paddle.roll(x, [1, -5], [1, 2]), paddle.roll(m, 5), paddle.roll(x, 1, 0)],
        [paddle.tril(x), paddle.triu(x, 1), paddle.tril(m > 0, -1)],
        [
            paddle.diag(v),
            paddle.diag(v, -1, 9),
            paddle.diag(m.detach(), 2),
            paddle.diag_embed(rows.detach(), 1, 0, 2),
        ],
        [
            paddle.diagflat(m[:2, :2].detach(), 1),
            paddle.diagonal(m, -1),
            paddle.diagonal(m[None], 1, 2, 1),
        ],
        [paddle.diagonal(paddle.matmul(rows, rows, transpose_y=True))],
        [paddle.diagonal_scatter(m, v, 1), paddle.diagonal_scatter(m, v[:2], -1)],
    ]


def differentiated_rightly(framework, t, gather):
    m, v = t.floats(3, 4, open=()), t.floats(3, open=())
    return [
        [framework.diag(v, -1), framework.diag(m, 2), framework.diagflat(m, 1)],
        [framework.diag_embed(m, 1, 0, 2), framework.diagonal_scatter(m, v, 1)],
        [framework.lerp(m, m * m, m * 2), framework.remainder(m * 3, v[0] + 2)],
        [gather(m, t.input([2, 0, 2], open=())), framework.trapezoid(m, m * m)],
    ]


@case(
    "paddle.diag diagflat diag_embed diagonal_scatter lerp remainder trapezoid",
    deviation="`diag` and its kin, `remainder` and the weight of `lerp` have no gradient",
    torch=lambda torch, t: differentiated_rightly(torch, t, lambda m, rows: m[:, rows]),
)
def gradients_that_paddle_lacks(paddle, t):
    return differentiated_rightly(paddle, t, lambda m, rows: paddle.gather(m, rows, 1))


@case("paddle.vander combinations")
def tables(paddle, t):
    v = t.floats(4, open=())
    return [
        [paddle.vander(v), paddle.vander(v, 3, True)],
        [paddle.combinations(v, 3), paddle.combinations(v, 2, True)],
    ]


@case("paddle.slice strided_slice crop")
def slices(paddle, t):
    x, step = t.floats(3, 4, 5, open=(0, 1)), t.input([1], open=())
    length = paddle.shape(x)[1]
    return [
        [
            x[1],
            x[-1],
            x[:2],
            x[1:, :-1],
            x[:, 1:3, -2:],
            x[:, -1],
            x[..., 0],
            x[:, None, ..., None],
        ],
        [x[::2], x[:, 1::2], x[..., ::-1], x[:, ::-1, 3:0:-2], x[..., :99], x[..., 4:-6:-3]],
        [x[:, : length - 1], x[:, length // 2 :], x[:, length - 2], x[:, step : step + 2]],
        [paddle.slice(x, [0, 2], [1, -3], [2, 100]), paddle.slice(x, [1], [1], [length])],
        [paddle.slice(x, [1], step, step + 1), paddle.slice(x, [1], [1], [2**31 - 1])],
        [paddle.strided_slice(x, [1, 2], [0, 4], [3, 0], [2, -3])],
        [paddle.strided_slice(x, [2], [2], [-1], [-1]), paddle.crop(x, [2, 2, -1], [1, 0, 2])],
    ]


@case()
def arrays_as_indices(paddle, t):
    x, rows = t.floats(3, 4, 5), t.input([2, 0, 2], open=())
    grid, one = t.ints(2, 3, high=4, open=()), t.ints(high=3, open=())
    return [
        [
            x[rows],
            x[:, grid],
            x[:, [3, 0]],
            x[:, :, np.array([1, 1])],
            x[:, one],
            grid[[False, True]],
        ],
        [
            x[rows, 2 - rows],
            x[:, grid, rows],
            x[rows, :, rows],
            x[0, :, [1, 2]],
            x[rows, None, 1:3],
        ],
        x[paddle.arange(paddle.shape(x)[0]), t.ints(3, high=4)],
    ]


@case("paddle.static.setitem", "paddle.select_scatter")
def setting_items(paddle, t):
    x, v = t.floats(3, 4, 5, open=()), t.floats(5, open=())
    rows, setitem = t.input([2, 0], open=()), paddle.static.setitem
    changes = [
        (1, v),
        (np.s_[:, 1:3], 2.0),
        (np.s_[..., ::2], v[:3]),
        (np.s_[1:, -1, 2], v[:2]),
        (np.s_[:, None, 0], np.arange(5, dtype="float32")),
        (rows, v),
        (np.s_[:, rows, rows], 3.0),
        (x > 0, 0.5),
    ]
    return [
        [setitem(x * 1.5, index, value) for index, value in changes],
        paddle.select_scatter(x * 1.5, x[:, 0] * 2, 1, 2),
    ]


@case(
    "paddle.gather gather_nd index_select index_sample take take_along_axis multiplex shard_index"
)
def gathering(paddle, t):
    x, m = t.floats(3, 4, 2, open=(0, 1)), t.floats(3, 4, open=())
    rows, picks = t.input([2, 0, 2], open=()), t.ints(3, 2, high=3, open=())
    wide = t.input([[-13, 5], [11, 30]], open=())
    return [
        [paddle.gather(x, rows), paddle.gather(x[:1], rows[:, None], 1), paddle.gather(m, rows[0])],
        [
            paddle.gather_nd(x, picks),
            paddle.gather_nd(x, rows[:, None]),
            paddle.gather_nd(m, picks[0]),
        ],
        [paddle.index_select(x, rows, 1), paddle.index_sample(m, picks)],
        [paddle.take(m, picks - 2), paddle.take(m, wide, "wrap"), paddle.take(m, wide, "clip")],
        [paddle.take_along_axis(m, picks, 1), paddle.take_along_axis(m, rows[:1, None], 0)],
        [
            paddle.multiplex([m, m * 2, -m], rows[:, None].astype("int32")),
            paddle.shard_index(rows[:, None], 3, 2, 1),
        ],
    ]


@case(
    "paddle.scatter scatter_nd scatter_nd_add index_add index_fill index_put put_along_axis",
    "paddle.where masked_fill",
)
def scattering(paddle, t):
    m, u = t.floats(3, 4, open=()), t.floats(2, 4, open=())
    rows, twice = t.input([2, 0], open=()), t.input([1, 1], open=())
    places = t.input([[0, 3], [2, 1], [0, 3]], open=())
    return [
        [paddle.scatter(m, rows, u), paddle.scatter(m, twice, u, overwrite=False)],
        [paddle.scatter_nd(places, u[0, :3], [3, 4]), paddle.scatter_nd_add(m, twice[:, None], u)],
        [paddle.index_add(m, twice, 0, u), paddle.index_fill(m, rows, 1, 2.0)],
        [
            paddle.index_put(m, (rows, twice), u[0, :2]),
            paddle.index_put(m, (twice, twice), u[1, :2], True),
        ],
        [
            paddle.put_along_axis(m, places, m[:, :2] * 2, 1, kind)
            for kind in ("assign", "add", "mul")
        ],
        [
            paddle.where(m > 0, m, u[0]),
            paddle.where(m > 0, 1, 2),
            paddle.masked_fill(m, u[0] > 0, 3.0),
        ],
    ]


@case("paddle.put_along_axis", gradients=False)
def scattering_with_reductions(paddle, t):
    m, values = t.floats(2, 3, open=()), t.floats(2, 3, open=())
    places = t.input([[1, 1, 0], [2, 2, 2]], open=())
    return [
        paddle.put_along_axis(m + 0, places, values, 1, kind, include_self)
        for kind in ("add", "mul", "mean", "amax", "amin")
        for include_self in (True, False)
    ]
