"""Metrics that count across steps, in a clone for testing."""

import numpy as np
import pytest

from fleet import static

SCORES = np.array([[0.9], [0.6], [0.7], [0.2]], "float32")
LABELS = np.array([[1], [0], [0], [1]])


def model():
    x, label = static.data("x", [None, 1]), static.data("label", [None, 1], "int64")
    scores = x * 1.0
    return x, scores, static.auc(scores, label)[0]


def test_a_clone_for_testing_counts_all_its_batches(executor):
    _, _, auc = model()
    clone = static.default_main_program().clone(for_test=True)
    executor.run(static.default_startup_program())
    areas = [
        executor.run(clone, {"x": SCORES[rows], "label": LABELS[rows]}, [auc])[0].item()
        for rows in (slice(0, 2), slice(2, 4))
    ]
    assert areas == pytest.approx([1, 0.5])


def test_a_model_for_inference_needs_no_labels(executor):
    x, scores, _ = model()
    executor.run(static.default_startup_program())
    static.save_inference_model("model", [x], [scores], executor)
    program, feeds, fetches = static.load_inference_model("model", executor)
    assert feeds == ["x"]
    np.testing.assert_array_equal(executor.run(program, {"x": SCORES}, fetches)[0], SCORES)
