"""What the comparisons with Paddle leave out: Fleet's own functions, state, and wrong arguments."""

import re

import numpy as np
import pytest

import fleet
from fleet import static
from fleet.nn import functional as f

X = np.random.default_rng(0).normal(size=(2, 4, 3, 6)).astype("float32")


def test_the_functions_that_paddle_lacks(executor):
    x, places = static.data("x", [None, 4, 3, 6]), static.data("places", [None, 4], "int64")
    positions = np.array([[3, 0, 9, 1], [2, 2, 5, 7]])
    scale = np.linspace(1, 2, 6, dtype="float32")
    groups = X.reshape(2, 2, -1)
    centred = groups - groups.mean(2, keepdims=True)

    def turns(at):
        return np.exp(1j * at[..., None, None] * 100 ** -(np.arange(3) / 3))

    halves = (X[..., :3] + 1j * X[..., 3:]) * turns(np.arange(4))
    pairs = [
        (
            f.rms_norm(x, 6, fleet.assign(scale), 0.1),
            X / np.sqrt((X**2).mean(3, keepdims=True) + 0.1) * scale,
        ),
        (
            f.group_norm(x, 2, 0.1),
            (centred / np.sqrt(groups.var(2, keepdims=True) + 0.1)).reshape(X.shape),
        ),
        (f.rotary_embedding(x, base=100), np.concatenate([halves.real, halves.imag], 3)),
        (
            f.rotary_embedding(x, places, 100, True),
            (X.view("complex64") * turns(positions)).view("float64"),
        ),
    ]
    found = executor.run(feed={"x": X, "places": positions}, fetch_list=[y for y, _ in pairs])
    for values, (_, wanted) in zip(found, pairs, strict=True):
        np.testing.assert_allclose(values, wanted, atol=1e-5)


def test_one_program_resamples_images_of_any_size(executor):
    def network(x):
        large = f.interpolate(f.adaptive_avg_pool2d(x, 3), fleet.shape(x)[2:], mode="bicubic")
        return f.avg_pool2d(f.upsample(large, scale_factor=1.5), 3, 2, "SAME")

    y = network(static.data("x", [None, 4, None, None]))
    for images in (X, X[:1, :, :2, :5], np.tile(X, (1, 1, 3, 2))):
        (found,) = executor.run(feed={"x": images}, fetch_list=[y])
        with static.program_guard(static.Program(), static.Program()):
            fixed = network(static.data("x", [None, *images.shape[1:]]))
            (wanted,) = executor.run(feed={"x": images}, fetch_list=[fixed])
        np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_a_clone_for_testing_draws_nothing(executor):
    x = static.data("x", [None, 4, 3, 6])
    outputs = [f.dropout2d(x), f.alpha_dropout(x), f.rrelu(x, 0.1, 0.3)]
    test = static.default_main_program().clone(for_test=True)
    executor.run(static.default_startup_program())
    found = executor.run(test, feed={"x": X}, fetch_list=outputs)
    np.testing.assert_allclose(found, [X, X, np.maximum(X, 0.2 * X)], atol=1e-6)


def test_data_norm_adds_each_step_to_its_sums(executor):
    rows = X.reshape(-1, 6)
    first = {"batch_size": 2, "batch_sum": 1, "batch_square": 4}
    y = static.nn.data_norm(static.data("x", [None, 6]), param_attr=first, summary_decay_rate=0.5)
    executor.run(static.default_startup_program())
    executor.run(feed={"x": rows}, fetch_list=[y])
    (found,) = executor.run(feed={"x": rows}, fetch_list=[y])
    variance = (2 + ((rows - 0.5) ** 2).mean(0)) / 2
    np.testing.assert_allclose(found, (rows - (0.5 + rows.mean(0)) / 2) / variance**0.5, atol=1e-4)


def test_nce_draws_from_zipfs_law(executor):
    x, label = static.data("x", [None, 1]), static.data("label", [None, 1], "int64")
    zeros = fleet.nn.initializer.Constant(0)
    loss = static.nn.nce(x, label, 3, None, zeros, False, 1, sampler="log_uniform")
    executor.run(static.default_startup_program())
    feed = {"x": np.zeros((4000, 1)), "label": np.zeros((4000, 1), "int64")}
    (found,) = executor.run(feed=feed, fetch_list=[loss])
    noise = np.log([2, 3 / 2, 4 / 3]) / np.log(4)
    losses = (np.log(2) + np.log1p(0.5 / noise)) / 2
    np.testing.assert_allclose(np.isclose(found, losses).mean(0), noise, atol=0.03)


WRONG = {
    "the reduction is 'mean', 'sum' or 'none', not 'avg'": lambda x: f.l1_loss(x, x, "avg"),
    "the data format is 'NCHW' or 'NHWC', not 'CHW'": lambda x: f.dropout2d(x, data_format="CHW"),
    "alpha must be a number": lambda x: f.celu(x, "one"),
    "x must be a Variable": lambda x: f.relu(X),
    "must hold floats, not int64": lambda x: f.softsign(x.astype("int64")),
    "must have 3 dimensions": lambda x: f.max_pool1d(x, 2),
    "kernel_size must be one number or 2": lambda x: f.avg_pool2d(x, [2, 2, 2]),
    "the strides must be 2 numbers from 1": lambda x: f.max_pool2d(x, 2, 0),
    "pads the batch or the channels": lambda x: f.max_pool2d(x, 2, 1, [[0, 1]] * 4),
    "3 groups do not divide 4 channels": lambda x: static.nn.conv2d(x, 3, 1, groups=3),
    "must be from 6 to 7, not 9": lambda x: static.nn.conv2d_transpose(x, 1, 9, 2, stride=2),
    "cannot pad 6 positions with 6 and 0": lambda x: f.pad(x, [6, 0, 0, 0], "reflect"),
    "either a size or a scale_factor": f.interpolate,
    "the window [4, 4] does not fit": lambda x: f.unfold(x, 4),
    "the weight must have 6 elements": lambda x: f.layer_norm(x, 6, fleet.ones([4])),
    "integers unless soft_label is true": lambda x: f.cross_entropy(x, x),
    "cannot have labels of": lambda x: f.cross_entropy(x, x.astype("int64")),
    "give maxlen": f.sequence_mask,
    "the activation 'rule' is none of": lambda x: static.nn.batch_norm(x, "rule"),
}


@pytest.mark.parametrize("words", WRONG)
def test_a_wrong_argument_is_refused_at_its_line(words):
    with pytest.raises((ValueError, TypeError), match=re.escape(words)) as raised:
        WRONG[words](static.data("x", [None, 4, 3, 6]))
    assert re.match(rf"{re.escape(__file__)}:\d+: \w+: ", str(raised.value))
