"""Layers at zeros, ties, padding and large integers, and calls in Paddle's order of arguments.

Expected gradients are those that paddlepaddle 2.6.2 gives, unless a case says otherwise.
"""

import io

import numpy as np
import pytest

import fleet
from fleet import fluid, static
from fleet.nn import functional


def constant(values):
    return fleet.stack([fleet.full([], value) for value in values])[None]


def first_class():
    return fleet.zeros([1, 1], "int64")


# A function of one row, the row, and then the sum of the results and its gradient.
EDGES = {
    "normalize": (functional.normalize, [0, 0], 0, [1e12, 1e12]),
    "l2_normalize": (lambda x: fluid.layers.l2_normalize(x, 1), [0, 0], 0, [1e6, 1e6]),
    "relu6": (functional.relu6, [0, 3, 6], 9, [0, 1, 0]),
    "clip": (lambda x: x.clip(-1, 1), [-1, 0, 1], 0, [0, 1, 0]),
    "hardswish": (functional.hardswish, [-3, 3], 3, [0, 1]),
    "leaky_relu": (functional.leaky_relu, [0], 0, [1]),
    "elu": (lambda x: functional.elu(x, 2), [0], 0, [2]),
    "softplus": (lambda x: functional.softplus(x, 2, 1), [0.4, 0.6], 1.1855503, [0.6899745, 1]),
    "saturated probabilities": (
        lambda x: functional.binary_cross_entropy(x, constant([1, 0, 1]), reduction="sum"),
        [0, 1, 1e-20],
        246.0517,
        [-1e12, 1e12, -1e12],
    ),
    "ignored logit": (
        lambda x: fluid.layers.sigmoid_cross_entropy_with_logits(x, constant([-100, 1])),
        [1, 0],
        np.log(2),
        [0, -0.5],
    ),
    "masked class": (
        lambda x: functional.cross_entropy(x, constant([0, 1]), soft_label=True),
        [-np.inf, 1],
        0,
        [0, 0],
    ),
    # PyTorch's cosine_similarity and norm.
    "cos_sim": (lambda x: fluid.layers.cos_sim(x, constant([3, 4])), [0, 0], 0, [6e7, 8e7]),
    "norm": (lambda x: fleet.sqrt(fleet.sum(x * x)), [0, 0], 0, [0, 0]),
    # Paddle's are infinite at 0.
    "root": (lambda x: x**0.5, [0, 4], 2, [0, 0.25]),
    "probability of 0": (
        lambda x: fluid.layers.cross_entropy(x, first_class()),
        [0, 1],
        1e20,
        [0, 0],
    ),
}


@pytest.mark.parametrize("name", EDGES)
def test_a_gradient_at_an_edge(name, executor, scope):
    function, row, *wanted = EDGES[name]
    loss = fleet.sum(function(fleet.create_parameter([1, len(row)], "float32", "x")))
    fleet.optimizer.SGD(0).minimize(loss)
    executor.run(static.default_startup_program())
    scope.find_var("x").set(np.float32([row]))
    value, gradient = executor.run(fetch_list=[loss, "x@GRAD"])
    np.testing.assert_allclose(np.r_[value, gradient[0]], np.hstack(wanted), 1e-5, 1e-7)


@pytest.mark.parametrize("ignored", [-100, -1, 3])
def test_a_mean_is_over_the_labels_that_count(ignored, executor):
    x, label = static.data("x", [None, 2, 5]), static.data("label", [None, 2], "int64")
    options = {} if ignored == -100 else {"ignore_index": ignored}
    loss = functional.cross_entropy(x, label, **options)
    for labels, wanted in ([[2, ignored], [ignored] * 2], np.log(5)), ([[ignored] * 2] * 2, 0):
        feed = {"x": np.zeros((2, 2, 5)), "label": np.array(labels)}
        assert executor.run(feed=feed, fetch_list=[loss])[0] == pytest.approx(wanted)


def test_accuracy_counts_no_ignored_label_as_a_miss(executor):
    share = static.accuracy(static.data("x", [None, 4]), static.data("label", [None, 1], "int64"))
    feed = {"x": np.eye(4), "label": [[0], [0], [-100], [-100]]}
    with pytest.raises(fleet.Error, match="label -100 of sample 2"):
        executor.run(feed=feed, fetch_list=[share])


@pytest.mark.parametrize(
    "loss",
    "l1_loss mse_loss square_error_cost log_loss binary_cross_entropy "  # noqa: SIM905
    "binary_cross_entropy_with_logits".split(),
)
def test_a_loss_does_not_pair_each_prediction_with_every_label(loss):
    column, row = static.data("column", [None, 1]), static.data("row", [None])
    for pair in (column, row), (row, column):
        with pytest.raises(fleet.CompileError, match=r", not \["):
            getattr(functional, loss)(*pair)


def test_integers_and_booleans_are_exact(executor):
    large = 2**55 + np.random.default_rng(0).integers(-99, 99, (3, 2, 5))
    narrow = np.int32([[2**31 - 1] * 2, [-(2**31), 0], [2**24 + 1, 2**24]])
    x, y = static.data("x", [None, 2, 5], "int64"), static.data("y", [None, 2], "int32")
    pairs = [
        (getattr(variable, name)(axis), getattr(values, name)(axis))
        for variable, values in [(x, large), (y, narrow), (y > 0, narrow > 0)]
        for name in ("sum", "max", "min")
        for axis in (None, 0, 1)
    ]
    pairs += [
        (x.cumsum(0), large.cumsum(0)),
        (y.cumsum(1, "int64"), narrow.cumsum(1)),
        ((y > 0).cumsum(), (narrow > 0).cumsum()),
        (x.argmax(2), large.argmax(2)),
        (fleet.full_like(x, 2**40 + 1), np.full_like(large, 2**40 + 1)),
        (fleet.ones_like(y > 0), np.ones_like(narrow > 0)),
    ]
    results = executor.run(feed={"x": large, "y": narrow}, fetch_list=[each for each, _ in pairs])
    for result, (_, wanted) in zip(results, pairs, strict=True):
        np.testing.assert_array_equal(result, wanted, strict=True)
    with pytest.raises(fleet.CompileError, match=r"below 2\^53"):
        fluid.layers.equal(x, 2**53 + 1)
    static.data("ids", [None, 1], "int64", lod_level=1)
    with pytest.raises(TypeError, match="cannot take float"):
        executor.run(feed={"ids": fluid.create_lod_tensor(np.array([[0.5]]), [[1]])})


def test_argmax_counts_beyond_the_integers_of_a_float(executor):
    places = fluid.layers.positions(fleet.zeros([2**24 + 2]), 0)
    assert executor.run(fetch_list=[places.argmax(0)]) == [2**24 + 1]


def test_one_hot_refuses_an_id_that_has_no_column(executor):
    ids, words = static.data("ids", [None, 1], "int64"), static.data("words", [None, None], "int64")
    checked, lenient = functional.one_hot(ids, 3), fluid.layers.one_hot(ids, 3, True)
    for wrong in 3, -1:
        with pytest.raises(fleet.Error, match=f"ids {wrong} of sample 0 .* from 0 to 2"):
            executor.run(feed={"ids": [[wrong]]}, fetch_list=[checked])
        assert not executor.run(feed={"ids": [[wrong]]}, fetch_list=[lenient])[0].any()
    (rows,) = executor.run(feed={"words": [[1, -1]]}, fetch_list=[functional.one_hot(words, 2)])
    assert rows.tolist() == [[[0, 1], [0, 0]]]


def test_a_grouped_filter_starts_as_paddles(executor, scope):
    static.nn.conv2d(static.data("x", [None, 256, 3, 3]), 256, 3, groups=64, param_attr="w")
    executor.run(static.default_startup_program())
    assert np.array(scope.find_var("w")).std() == pytest.approx(np.sqrt(2 / (9 * 256)), 0.03)


def test_soft_labels_have_no_ignore_index():
    x = static.data("x", [None, 2, 5, 5])
    with pytest.raises(fleet.CompileError, match="soft labels have no ignore_index"):
        functional.cross_entropy(x, x, soft_label=True, ignore_index=0)


def test_layer_norms_eighth_argument_is_its_activation(executor):
    y = static.nn.layer_norm(static.data("x", [None, 2]), True, True, 1, 1e-9, None, None, "relu")
    executor.run(static.default_startup_program())
    np.testing.assert_allclose(executor.run(feed={"x": [[1, 3]]}, fetch_list=[y])[0], [[0, 1]])


def test_a_data_generator_passes_its_batches_through_generate_batch(monkeypatch, capsys):
    class Reversing(fleet.MultiSlotDataGenerator):
        def generate_sample(self, line):
            return lambda: [None, [("id", [int(line)])]]

        def generate_batch(self, samples):
            return lambda: reversed(samples)

    generator = Reversing()
    generator.set_batch(2)
    monkeypatch.setattr("sys.stdin", io.StringIO("4\n5\n6\n"))
    generator.run_from_stdin()
    assert capsys.readouterr().out == "1 5\n1 4\n1 6\n"
