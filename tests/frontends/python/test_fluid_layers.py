"""Paddle 1's keywords and conventions, against NumPy. Paddle 2.6 no longer has these layers."""

import numpy as np
import pytest

from fleet import fluid
from fleet.fluid import layers

X = np.float32([[1, -2, 3, 4], [0.5, 6, -7, 8], [2, 1, 0, -1]])


def check(executor, feed, pairs):
    executor.run(fluid.default_startup_program())
    results = executor.run(feed=feed, fetch_list=[variable for variable, _ in pairs])
    for number, (result, (_, expected)) in enumerate(zip(results, pairs, strict=True)):
        assert result.shape == np.shape(expected), number
        np.testing.assert_allclose(result, expected, 1e-5, 1e-6, err_msg=str(number))


def test_arithmetic(executor):
    x = layers.data("x", [4])
    first = layers.reshape(layers.slice(x, [1], [0], [1]), [-1])
    weight = layers.fill_constant([2, 2, 3], "float32", 2)
    check(
        executor,
        {"x": X},
        [
            (layers.sums([x, x, x]), 3 * X),
            (layers.scale(x, 2, 1, bias_after_scale=False, act="relu"), np.maximum(2 * X + 2, 0)),
            (layers.matmul(x, x, transpose_x=True, alpha=0.5), X.T @ X / 2),
            (layers.mul(x, weight, y_num_col_dims=2), 2 * X.sum(1, keepdims=True).repeat(3, 1)),
            (layers.elementwise_mod(x, first, axis=0), X % X[:, :1]),
            (layers.reduce_prod(x, dim=1), X.prod(1)),
            (layers.reduce_any(layers.greater_than(x, 7)), [True]),
            (layers.clip_by_norm(x, 2), 2 * X / np.linalg.norm(X)),
            (layers.cumsum(x, exclusive=True), X.cumsum(1) - X),
            (layers.isfinite(1 / x), [False]),
            (layers.brelu(x, 1, 5), X.clip(1, 5)),
            (layers.soft_relu(x, 3), np.log1p(np.exp(X.clip(-3, 3)))),
            (layers.huber_loss(x, x * 0, 2), np.where(abs(X) < 2, X**2 / 2, 2 * abs(X) - 2)),
            (layers.margin_rank_loss(x * 0 + 1, x, -x, 0.5), np.maximum(0.5 - 2 * X, 0)),
        ],
    )


def test_shapes_and_images(executor):
    x = layers.data("x", [None, 4], append_batch_size=False)
    image, pixels = layers.reshape(x, [0, 1, 2, 2], act="abs"), abs(X).reshape(3, 1, 2, 2)
    values, positions = layers.argsort(x, descending=True)
    check(
        executor,
        {"x": X},
        [
            (layers.fill_constant_batch_size_like(x, [2, 1], "int64", 5, 0, 1), [[5] * 3] * 2),
            (layers.expand_as(layers.slice(x, [1], [0], [2]), x), np.tile(X[:, :2], 2)),
            (layers.flatten(image, 0), abs(X).reshape(1, -1)),
            (values, -np.sort(-X)),
            (positions, np.argsort(-X)),
            (layers.reverse(x, 1), X[:, ::-1]),
            (layers.eye(2, batch_shape=[3]), [np.eye(2)] * 3),
            (layers.pad2d(image, [1, 0, 0, 1], "edge"), pixels[:, :, [0, 0, 1]][..., [0, 1, 1]]),
            (layers.pool2d(image, -1, "avg", 1, 0, True), pixels.mean((2, 3), keepdims=True)),
            (layers.resize_bilinear(image, [3, 2])[:, :, 1], pixels.mean(2)),
            (layers.lrn(image, 3, 2, 0.1, 0.5), pixels / np.sqrt(2 + 0.1 * pixels**2)),
        ],
    )


def test_means_and_sums_cover_the_rows_of_lists(executor):
    x = layers.data("x", [4], lod_level=1)
    rows = layers.square(layers.sequence_reverse(x))
    feed = {"x": fluid.create_lod_tensor(X, [[2, 0, 1]])}
    squares = X**2
    expected = [
        (layers.mean(rows), [squares.mean()]),
        (layers.reduce_sum(rows), [squares.sum()]),
        (rows, squares[[1, 0, 2]]),
    ]
    check(executor, feed, expected)


def test_accuracy_gives_its_counts(executor):
    correct, total = layers.create_tensor("int32"), layers.create_tensor("int64")
    label = layers.data("label", [1], dtype="int64")
    share = layers.accuracy(layers.data("x", [4]), label, correct=correct, total=total)
    check(executor, {"x": X, "label": [3, 1, 0]}, [(share, [2 / 3]), (correct, [2]), (total, [3])])


def test_a_py_reader_feeds_until_its_end(executor):
    reader = layers.py_reader(2, [[-1, 4], [-1, 1]], ["float32", "int64"])
    share, mean = layers.accuracy(*layers.read_file(reader)), fluid.metrics.Accuracy()
    reader.decorate_paddle_reader(fluid.io.batch(lambda: zip(X, [3, 0, 0], strict=True), 2))
    reader.start()
    for samples in (2, 1):
        mean.update(executor.run(fetch_list=[share])[0], samples)
    with pytest.raises(fluid.core.EOFException):
        executor.run(fetch_list=[share])
    reader.reset()
    assert mean.eval() == 2 / 3


def test_accuracy_of_one_column_counts_the_labels_of_0(executor):
    share = layers.accuracy(layers.data("x", [1]), layers.data("label", [1], dtype="int64"))
    check(executor, {"x": X[:, :1], "label": [1, 0, 0]}, [(share, [2 / 3])])
