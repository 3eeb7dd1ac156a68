"""Loops against their unrolled forms, and functions that a step calls."""

import sys
from pathlib import Path

import numpy as np
import pytest
from harness import succeed

import fleet
from fleet import static

X = np.random.default_rng(0).uniform(0.1, 1, (3, 4)).astype("float32")


def input_with_gradient():
    x = static.data("x", [None, 4])
    x.stop_gradient = False
    return x


def run(executor, *fetches, x=X, **feed):
    executor.run(static.default_startup_program())
    return executor.run(feed={"x": x, **feed}, fetch_list=list(fetches))


def repeated(rounds, step, values):
    start = [fleet.full([], 0, "int64"), *values]
    return static.nn.while_loop(lambda i, *_: i < rounds, lambda i, *v: [i + 1, *step(*v)], start)[
        1:
    ]


def unrolled(rounds, step, values):
    for _ in range(rounds):
        values = step(*values)
    return values


@pytest.mark.parametrize("rounds", [0, 1, 7])
def test_a_loop_and_its_gradients_equal_the_unrolled_form(executor, rounds):
    x, weight = input_with_gradient(), static.create_parameter([4, 4], "float32")
    count = fleet.sum(static.data("rounds", [None], "int64"))

    def step(a, b, c):
        return [b, a, fleet.tanh(c @ weight + a) + x]

    results = []
    for form, number in ((repeated, count), (unrolled, rounds)):
        a, _, c = form(number, step, [x * 2, x * x, x + 1])
        loss = fleet.sum(a * c)
        zeros = [0 * x, 0 * weight]
        found = static.gradients(loss, [x, weight])
        results += [loss, *(z if g is None else g for g, z in zip(found, zeros, strict=True))]
    values = run(executor, *results, rounds=[rounds, 0, 0])
    for looped, plain in zip(values[:3], values[3:], strict=True):
        np.testing.assert_allclose(looped, plain, rtol=1e-5, atol=1e-5)


def test_loops_nest_hold_branches_and_have_second_derivatives(executor):
    x = input_with_gradient()

    def results(form):
        def inner(a):
            return [
                static.nn.cond(fleet.sum(a) > 6, lambda: a * a * 0.5, lambda: fleet.tanh(a) + x)
            ]

        (y,) = form(2, lambda a: form(3, inner, [a]), [x])
        (slope,) = static.gradients(y, x)
        return [y, slope, *static.gradients(slope * slope, x)]

    values = run(executor, *results(repeated), *results(unrolled))
    np.testing.assert_allclose(values[:3], values[3:], rtol=1e-4, atol=1e-5)


def test_carried_values_can_swap(executor):
    x = static.data("x", [None, 4])
    swapped = run(executor, *repeated(3, lambda a, b: [b, a], [x, -x]))
    np.testing.assert_array_equal(swapped, [-X, X])


def test_a_step_without_samples_runs_no_loop(executor):
    x = static.data("x", [None, 4])
    (grown,) = static.nn.while_loop(lambda a: fleet.sum(a) < 100, lambda a: a * 2, [x])
    assert run(executor, grown, x=X[:0])[0].shape == (0, 4)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda a: fleet.sum(a), r"a loop variable of float32 \[batch, 4\] cannot become float32"),
        (lambda a: [a, a], r"the body must give \[Variable\], not \[Variable, Variable\]"),
        (lambda a: fleet.nn.functional.dropout(a), "the body cannot change"),
    ],
)
def test_a_wrong_body_is_refused_and_leaves_the_program_as_it_was(executor, body, message):
    x = static.data("x", [None, 4])
    with pytest.raises(ValueError, match=f"{__file__}:.*while_loop: {message}"):
        static.nn.while_loop(lambda a: fleet.sum(a) < 1, body, [x])
    assert "fleet.while" not in str(static.default_main_program())
    np.testing.assert_array_equal(run(executor, x * 1)[0], X)


def test_branches_must_give_alike():
    x = static.data("x", [None, 4])
    with pytest.raises(ValueError, match=r"alike, not as Variable and \[Variable, None\]"):
        static.nn.cond(fleet.sum(x) > 0, lambda: x, lambda: (x, None))


def test_an_exception_reaches_the_script_which_can_go_on(executor):
    def root(values):
        if (values < 0).any():
            raise ArithmeticError("a negative number")
        return np.sqrt(values)

    x = static.data("x", [None, 4])
    y = static.py_func(root, x, x * 1)
    with pytest.raises(ArithmeticError, match="a negative number"):
        run(executor, y, x=-X)
    np.testing.assert_array_equal(run(executor, y)[0], np.sqrt(X))


def test_a_result_of_the_wrong_shape_is_refused(executor):
    x = static.data("x", [None, 4])
    with pytest.raises(
        ValueError, match=r"transpose must give float32 \[3, 4\], not float32 \[4, 3"
    ):
        run(executor, static.py_func(np.transpose, x, x * 1))


def test_a_function_without_results_is_called_in_each_round(executor):
    seen = []

    def step(a):
        static.py_func(seen.append, a, None)
        return [a + 1]

    x = input_with_gradient()
    run(executor, *static.gradients(repeated(3, step, [x]), x))
    np.testing.assert_array_equal(seen, [X, X + 1, X + 1 + 1])


def test_a_program_that_calls_a_function_is_not_saved(executor):
    x = static.data("x", [None, 4])
    hidden = static.Print(static.nn.fc(x, 4))
    y = static.py_func(np.tanh, hidden, hidden * 1)
    run(executor, y)
    with pytest.raises(fleet.CompileError, match=f"{__file__}:.*cannot be saved.*'tanh'"):
        static.save_inference_model("model", [x], [y], executor)
    with pytest.raises(fleet.CompileError, match="cannot be saved"):
        static.default_main_program().save("program.mlir")
    static.save_inference_model("model", [x], [hidden], executor)


def test_print_shows_a_value_and_its_gradient(executor, capfd):
    x = input_with_gradient()
    shown = static.Print(x, first_n=2, message="here", summarize=3)
    gradients = static.gradients(shown * 0.5, x)
    for _ in range(3):
        run(executor, *gradients, x=[[1, 2, 3, 4]])
    lines = ["here x float32 [1, 4] [1 2 3 ...]", "here x@GRAD float32 [1, 4] [0.5 0.5 0.5 ...]"]
    assert capfd.readouterr().out.splitlines() == lines * 2


@pytest.mark.gpu
def test_a_gpu_runs_a_loop_and_calls_a_function():
    Path("loop.py").write_text("""
import numpy as np
import fleet
from fleet import static

x = static.data("x", [None, 4])
x.stop_gradient = False

def step(a):
    return 1.5 * a + static.py_func(np.tanh, a, a * 1, lambda a, y, dy: dy * (1 - y * y))

(y,) = static.nn.while_loop(lambda a: fleet.sum(a) < 100, step, [x])
fetches = [y, *static.gradients(y, x)]
feed = {"x": np.linspace(0, 1, 12).reshape(3, 4)}
places = fleet.CUDAPlace(0), fleet.CPUPlace()
gpu, cpu = (static.Executor(place).run(feed=feed, fetch_list=fetches) for place in places)
assert cpu[0].sum() >= 100
np.testing.assert_allclose(gpu, cpu, rtol=1e-5)
""")
    succeed(sys.executable, "loop.py")


def test_a_loop_may_hold_dropout_that_is_testing(executor):
    def halve(y):
        return [fleet.fluid.layers.dropout(y, 0.5, is_test=True)]

    (last,) = static.nn.while_loop(lambda y: y.sum() > 1, halve, [fleet.full([1], 6.0)])
    assert executor.run(fetch_list=[last])[0].tolist() == [0.75]
