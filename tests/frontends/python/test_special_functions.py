"""The composed functions and their gradients, against float64, over their whole ranges."""

import math
import statistics

import numpy as np
import pytest

import fleet
from fleet import static

ROUNDING = 2.0**-23


def zeta(order, x):
    """Hurwitz's, less the infinite part if `order` is 1."""
    far = x + 2000
    tail = -math.log(far) if order == 1 else far ** (1 - order) / (order - 1)
    near = math.fsum((x + np.arange(2000)) ** -float(order))
    return near + tail + far**-order / 2 + order * far ** (-order - 1) / 12


def polygamma(n):
    return lambda x: (-1) ** (n + 1) * math.factorial(n) * zeta(n + 1, x)


def bessel(order, scaled):
    def function(x):
        k = np.arange(1, 300)
        series = 1 + math.fsum(np.cumprod(x * x / 4 / (k * (k + order))))
        return series * (x / 2) ** order * math.exp(-abs(x) * scaled)

    return function


def erfinv(x):
    y = math.copysign(statistics.NormalDist().inv_cdf((1 - abs(x)) / 2), x) / math.sqrt(2)
    return x * math.sqrt(math.pi) / 2 if abs(x) < 1e-6 else y


def positive(low, high):
    return np.geomspace(low, high, 301)


def either_sign(low, high):
    return np.concatenate([-positive(low, high), positive(low, high)])


WITHIN_ONE = np.concatenate([either_sign(1e-20, 0.9), 1 - positive(1e-6, 0.1)])
# Between the poles, and away from the roots.
NEGATIVE = np.add.outer(-np.arange(5.0, 40), [-0.9, -0.3, -0.01]).ravel()
FUNCTIONS = {
    "tan": (fleet.tan, math.tan, either_sign(1e-20, 1.5)),
    "asin": (fleet.asin, math.asin, WITHIN_ONE),
    "acos": (fleet.acos, math.acos, WITHIN_ONE),
    "sinh": (fleet.sinh, math.sinh, either_sign(1e-20, 88)),
    "cosh": (fleet.cosh, math.cosh, either_sign(1e-20, 88)),
    "asinh": (fleet.asinh, math.asinh, either_sign(1e-20, 1e37)),
    "acosh": (fleet.acosh, math.acosh, 1 + positive(1e-6, 1e37)),
    "atanh": (fleet.atanh, math.atanh, WITHIN_ONE),
    "log2": (fleet.log2, math.log2, positive(1e-37, 1e37)),
    "erfinv": (fleet.erfinv, erfinv, WITHIN_ONE),
    "lgamma": (fleet.lgamma, math.lgamma, np.concatenate([positive(1e-30, 1e30), NEGATIVE])),
    "lgamma's roots": (fleet.lgamma, math.lgamma, np.r_[0.7:1.25:99j, 1.7:9:99j]),
    "digamma": (fleet.digamma, polygamma(0), np.r_[positive(1e-9, 0.5), positive(4, 1e9)]),
    "trigamma": (
        lambda x: fleet.polygamma(x, 1),
        polygamma(1),
        np.r_[positive(1e-6, 1e6), NEGATIVE],
    ),
    "polygamma": (lambda x: fleet.polygamma(x, 4), polygamma(4), positive(1e-3, 1e4)),
    "i0": (fleet.i0, bessel(0, False), either_sign(1e-9, 88)),
    "i1": (fleet.i1, bessel(1, False), either_sign(1e-9, 88)),
    "i0e": (fleet.i0e, bessel(0, True), either_sign(1e-9, 200)),
    "i1e": (fleet.i1e, bessel(1, True), either_sign(1e-9, 200)),
}


def values_and_slopes(executor, functions, points):
    inputs = [static.data(f"x{k}", [None]) for k in range(len(functions))]
    for x in inputs:
        x.stop_gradient = False
    outputs = [function(x) for function, x in zip(functions, inputs, strict=True)]
    feed = {x.name: own for x, own in zip(inputs, points, strict=True)}
    found = executor.run(feed=feed, fetch_list=[*outputs, *static.gradients(outputs, inputs)])
    return found[: len(inputs)], found[len(inputs) :]


def test_values_are_within_a_few_roundings_and_gradients_nearly_so(executor):
    points = [np.resize(own, 1000).astype("float32") for _, _, own in FUNCTIONS.values()]
    found = values_and_slopes(executor, [own[0] for own in FUNCTIONS.values()], points)
    wrong = {}
    for name, x, values, slopes in zip(FUNCTIONS, points, *found, strict=True):
        exact, x = np.vectorize(FUNCTIONS[name][1]), x.astype(float)
        expected = exact(x)
        wrong[name] = x[~np.isclose(values, expected, rtol=8 * ROUNDING, atol=0)]
        # A difference quotient is itself uncertain by the rounding of the function's values.
        step = (
            1e-5 * np.minimum(abs(x), np.where(x == 1, 1, abs(abs(x) - 1))) / np.clip(abs(x), 1, 99)
        )
        quotient = (exact(x + step) - exact(x - step)) / (2 * step)
        allowed = 3e-5 * abs(quotient) + 1e-13 * abs(expected) / step
        wrong[f"the gradient of {name}"] = x[~(abs(slopes - quotient) <= allowed)]
    assert not {name: (x.min(), x.max()) for name, x in wrong.items() if x.size > 0}


@pytest.mark.parametrize(
    ("function", "base", "most"), [(fleet.log2, 2, 126), (fleet.log10, 10, 10)]
)
def test_the_logarithm_of_a_power_of_its_base_is_exact(executor, function, base, most):
    exponents = np.arange(-most * (base == 2), most + 1.0)
    (found,) = executor.run(fetch_list=[function(fleet.to_tensor(base**exponents))])
    assert found.tolist() == exponents.tolist()


def test_no_gradient_is_nan_at_an_end_a_pole_or_an_infinity(executor):
    inf = math.inf
    ends = [
        (fleet.asin, [1, -1], [math.pi / 2, -math.pi / 2]),
        (fleet.acos, [1, -1], [0, math.pi]),
        (fleet.acosh, [1, inf], [0, inf]),
        (fleet.asinh, [inf, -inf], [inf, -inf]),
        (fleet.erfinv, [1, -1], [inf, -inf]),
        (fleet.lgamma, [0, -3], [inf, inf]),
        (fleet.digamma, [inf, -3], [inf, math.nan]),
        (fleet.i0, [inf, -inf], [inf, inf]),
        (fleet.i1, [inf, -inf], [inf, -inf]),
        (lambda x: fleet.hypot(x, x), [0, 0], [0, 0]),
        (lambda x: fleet.atan2(x, x), [0, inf], [0, math.pi / 4]),
        (lambda x: fleet.logsumexp(fleet.stack([x, x], 1), 1), [-inf, inf], [-inf, inf]),
        (lambda x: fleet.norm(fleet.stack([x, x], 1), 3, 1), [0, 0], [0, 0]),
    ]
    functions, points, expected = zip(*ends, strict=True)
    values, slopes = values_and_slopes(executor, functions, np.array(points, "float32"))
    np.testing.assert_allclose(values, expected, rtol=ROUNDING)
    np.testing.assert_array_equal(slopes, np.zeros_like(slopes))
