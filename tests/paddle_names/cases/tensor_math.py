"""Arithmetic, and the functions that work element by element."""

import warnings

import numpy as np
from case_registry import case

NAN, INF = float("nan"), float("inf")
EDGES = [[0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 2.0, INF, -INF, NAN]]


def each(paddle, names, *arguments):
    return [getattr(paddle, name)(*arguments) for name in names.split()]


def listed(names):
    return "paddle." + names


ANYWHERE = """abs neg sign sgn square ceil floor round trunc frac conj exp expm1 sin cos tan atan
    sinh cosh tanh asinh deg2rad rad2deg angle erf stanh i0 i0e i1 i1e"""
POSITIVE = "log log1p log2 log10 sqrt rsqrt reciprocal lgamma digamma"
WITHIN_ONE = "asin acos atanh erfinv"


@case(listed(ANYWHERE))
def functions_of_any_number(paddle, t):
    x = t.floats(3, 4, low=-1.4, high=1.4)
    # `trunc` calls its argument `input`, and large outputs would blur the gradient.
    return [y * 0.1 for y in each(paddle, ANYWHERE, x)]


@case(listed(f"{POSITIVE} {WITHIN_ONE} acosh logit polygamma multigammaln"))
def functions_with_a_domain(paddle, t):
    x, unit = t.floats(3, 4, low=0.4, high=11), t.floats(3, 4, low=-0.98, high=0.98)
    share, negative = (
        t.floats(3, 4, low=0.02, high=0.98),
        t.input([[-0.6, -1.5, -3.4, -6.45]], open=()),
    )
    return [
        each(paddle, POSITIVE, x),
        each(paddle, WITHIN_ONE, unit),
        [paddle.acosh(x + 1), paddle.logit(share), paddle.logit(share, 0.3)],
        [paddle.polygamma(x, n) for n in (0, 1, 2)],
        [paddle.lgamma(negative), paddle.digamma(negative), paddle.polygamma(negative, 1)],
        paddle.multigammaln(x * 0.3 + 1.1, 3),
        each(paddle, "i0e i1e", t.floats(3, 4, low=-30, high=30)),
    ]


@case("paddle.frexp")
def mantissas(paddle, t):
    return paddle.frexp(t.input([[0.3, -0.07, 1.5], [-11.0, 100.0, 0.75]]))


@case("paddle.isnan isinf isfinite nan_to_num frexp nextafter", gradients=False)
def values_at_the_edges(paddle, t):
    x, ordinary = t.input(EDGES), t.input([[0.0, 1.0, -1.0, 0.3, -1000.0, 2.0**-20, 3e38]])
    names = """isnan isinf isfinite nan_to_num abs sign ceil floor round trunc exp expm1 log1p log2
        log10 rsqrt reciprocal tan asin acos atan sinh cosh asinh acosh atanh lgamma digamma
        logit i0e i1e"""
    neighbours = [paddle.nextafter(ordinary[:, 1:], paddle.full([1, 6], y)) for y in (0.0, INF)]
    return [
        each(paddle, names, x),
        paddle.nan_to_num(x, 1.0, 2.0, 3.0),
        paddle.frexp(ordinary[:, :-1]),
        [(y - ordinary[:, 1:]) / ordinary[:, 1:] * 2.0**23 for y in neighbours],
        each(
            paddle,
            "atan2 fmax fmin heaviside",
            paddle.tile(x[0], [10]),
            paddle.repeat_interleave(x[0], 10),
        ),
    ]


BINARY = """add subtract multiply divide maximum minimum fmax fmin hypot logaddexp heaviside ldexp
    remainder mod floor_mod"""


@case(listed(f"{BINARY} pow atan2 lerp scale clip add_n nan_to_num"))
def arithmetic_of_floats(paddle, t):
    x, y, z = t.floats(3, 4, low=-2, high=2), t.floats(4, low=0.5, high=2, open=()), t.floats(3, 4)
    factor = paddle.full([1], 0.25)
    return [
        each(paddle, BINARY.partition("remainder")[0], x, y),
        # Paddle's remainder has no gradient.
        each(paddle, "remainder mod floor_mod", x.detach(), y.detach()),
        [paddle.pow(y, x), paddle.pow(x, 3), paddle.pow(y, -0.5), paddle.atan2(x, z)],
        [paddle.lerp(x, y, 0.3), paddle.lerp(x, y, z.detach()), paddle.nan_to_num(x)],
        [paddle.scale(x, 2.0, 1.0), paddle.scale(x, 2.0, 1.0, False, "tanh")],
        [paddle.scale(x, factor), paddle.clip(x, -1, 0.5), paddle.clip(x, max=factor)],
        [paddle.add_n([x, z, x]), paddle.add_n(z)],
    ]


EXACT = """add subtract multiply divide floor_divide remainder maximum minimum bitwise_and
    bitwise_or bitwise_xor gcd lcm"""


@case(listed(f"{EXACT} bitwise_not pow"))
def arithmetic_of_integers(paddle, t):
    x = t.input([[7, -7, 0, 12, -832040], [2**40 + 1, -9, 5, 1, 18]], open=())
    y = t.input([[2, 2, -3, -18, 514229], [3, -4, 5, 7, -12]], open=())
    small = t.input(np.array([[3, -3, 1, -1, 2]], "int32"), open=())
    return [
        each(paddle, EXACT, x, y),
        each(paddle, "bitwise_not abs neg sign square", y),
        [
            paddle.pow(small, t.input(np.array([[5, 3, -2, -3, -1]], "int32"), open=())),
            paddle.pow(small, 4),
        ],
        [paddle.clip(small, -2, 2), paddle.scale(small, 3, 1), paddle.exp(small)],
    ]


COMPARISONS = "equal not_equal less_than less_equal greater_than greater_equal"
CONNECTIVES = "logical_and logical_or logical_xor"


@case(listed(f"{COMPARISONS} {CONNECTIVES} logical_not isclose allclose equal_all"))
def logic(paddle, t):
    x, y = t.ints(3, 4, high=3), t.ints(4, high=3, open=())
    p, q = t.bools(3, 4), t.bools(3, 4)
    u = t.input([[1.0, 1.0, INF, INF, NAN, 0.0]], (), grad=False)
    v = t.input([[1.000001, 1.1, INF, 1.0, NAN, 1e-9]], (), grad=False)
    return [
        each(paddle, f"{COMPARISONS} {CONNECTIVES}", x, y),
        each(paddle, f"{CONNECTIVES} bitwise_and bitwise_or bitwise_xor equal", p, q),
        [paddle.logical_not(x), paddle.logical_not(p), paddle.equal(x, 1)],
        [paddle.isclose(u, v), paddle.isclose(u, v, 0.2, equal_nan=True)[:, 4:]],
        [paddle.allclose(u, v), paddle.allclose(u[:, :1], v[:, :1])],
        [paddle.equal_all(x, x), paddle.equal_all(x, x + 1), paddle.equal_all(x, y)],
    ]


@case()
def operators(paddle, t):
    x, y = t.floats(3, 4, low=0.5, high=2), t.floats(4, 2, open=())
    n, m = t.ints(3, 4, low=-9), t.ints(3, 4, low=1, dtype="int32")
    p, q = t.bools(3, 4), t.bools(3, 4)
    return [
        [x + 1, 1 + x, x - 2, 2 - x, x * 3, 3 * x, x / 4, 4 / x, x**2, 2**x, x**x, -x, x @ y],
        [
            n + 1,
            1 - n,
            n * 0.5,
            n / 2,
            n / m,
            2 / m,
            n // 4,
            n % 4,
            n // m,
            n % m,
            m**2,
            m**0.5,
            -n,
        ],
        [x + n, x * p, m + n, n * p, x.detach() // 0.3, x.detach() % 0.3],
        [x < 1, x <= 1.5, n > 0, n >= 0.5, n == m, n != 3, 1 < x],  # noqa: SIM300
        [p & q, p | q, p ^ q, ~p, n & n * 3, ~n, p == q],
    ]


@case(
    deviation="An operator casts its right operand to the type of the left",
    torch=lambda torch, t: mixed_operands(t),
)
def operators_lose_no_fractions(paddle, t):
    return mixed_operands(t)


def mixed_operands(t):
    x, n, p = t.floats(3, 4), t.ints(3, 4, high=2), t.bools(3, 4)
    return [n * x, p * x, n < x, p + 1, p * n]


@case("paddle.is_tensor")
def methods_and_properties(paddle, t):
    x = t.floats(3, 4, 2, open=())
    first, second, third = x.sum(-1).astype("float32")
    return [
        [x.ndim, x.dim(), x.ndimension(), x.element_size(), list(x.shape), x.persistable],
        [x.T, x.size(), x.detach() * x, x.sigmoid(), x.norm(), x.mean().item(), x.clone()],
        x.reshape([6, 4]).transpose([1, 0]).unsqueeze(0).max(axis=-1).exp(),
        [first * second + third, x.astype("int32"), x.astype(paddle.bool)],
        [paddle.is_tensor(x), paddle.is_tensor(1)],
    ]


UNARY_IN_PLACE = """abs_ acos_ atan_ cos_ digamma_ erf_ expm1_ frac_ i0_ lgamma_ log_ log10_ log2_
    logit_ nan_to_num_ neg_ sin_ sinh_ square_ t_ tan_ tanh_ tril_ triu_ trunc_ cumsum_ squeeze_"""
BINARY_IN_PLACE = """divide_ equal_ greater_equal_ greater_than_ hypot_ ldexp_ less_equal_
    less_than_ logical_and_ logical_or_ multiply_ pow_"""
INTEGER_IN_PLACE = "bitwise_and_ bitwise_or_ bitwise_xor_ floor_divide_ floor_mod_ mod_ remainder_"
OTHER_IN_PLACE = """addmm_ bitwise_not_ cast_ cumprod_ index_add_ index_fill_ index_put_
    logical_not_ masked_fill_ multigammaln_ polygamma_ renorm_ reshape_ scatter_ transpose_
    unsqueeze_ where_"""


@case(listed(f"{UNARY_IN_PLACE} {BINARY_IN_PLACE} {INTEGER_IN_PLACE} {OTHER_IN_PLACE}"))
def names_for_changes_in_place(paddle, t):
    x, y = (t.floats(2, 2, low=0.3, high=0.9, open=()) for _ in range(2))
    n, m, rows = t.ints(2, 2), t.ints(2, 2, low=1), t.input([1, 0], open=())
    with warnings.catch_warnings(action="ignore"):
        return [
            each(paddle, UNARY_IN_PLACE, x),
            each(paddle, BINARY_IN_PLACE, x, y),
            each(paddle, INTEGER_IN_PLACE, n, m),
            [paddle.addmm_(x, x, y), paddle.bitwise_not_(n), paddle.cast_(x, "int32")],
            [paddle.cumprod_(x, 1), paddle.index_add_(x, rows, 0, y), paddle.logical_not_(n)],
            [paddle.index_fill_(x.detach(), rows[:1], 1, 2.0), paddle.index_put_(x, (rows,), y)],
            [paddle.masked_fill_(x, x < y, 2.0), paddle.multigammaln_(x + 1, 2)],
            [paddle.polygamma_(x + 1, 1), paddle.renorm_(x, 2.0, 0, 0.5), paddle.reshape_(x, [4])],
            [paddle.scatter_(x, rows, y), paddle.transpose_(x, [1, 0]), paddle.unsqueeze_(x, 0)],
            [paddle.where_(x < y, x, y), x.add_(y), x + 0],
        ]
