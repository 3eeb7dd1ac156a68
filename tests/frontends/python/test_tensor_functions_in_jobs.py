"""The functions of tensors give a job the steps of one process, along the samples too."""

import pytest
from harness import TOLERANCE, distance
from inline_models import trained

WITHIN_SAMPLES = """
def model(x):
    h = fleet.tanh(layers.fc(x, 6, 2))
    h = fleet.static.setitem(h, np.s_[:, 1:3, ::2], h[:, :2, 1::2] * 2)
    h = h.flip(1) + h.roll(2, -1).tril() + h.sort(1) + h.cummax(2)[0] + h[:, [3, 0, 0, 1]]
    h = h + fleet.randn(fleet.shape(h)) * 0.1
    parts = [h.std(1), h.median(1), h.logsumexp(1), h.prod(1) * 0.01, h.diagonal(0, 1, 2)]
    return layers.fc(fleet.concat([*parts, h.topk(2)[0].flatten(1)], 1), 5)
"""
ACROSS_SAMPLES = """
def model(x):
    h = fleet.tanh(layers.fc(x, 5))
    count = fleet.shape(h)[0]
    h = h + h.var(0) + h.logsumexp(0) + h.median(0) + h.flip(0) + h.roll(1, 0) + h[0]
    scores = fleet.matmul(h, h, transpose_y=True) * 0.01
    own = scores.diagonal() + scores[fleet.arange(count), scores.argmin(1)]
    return h * own[:, None] + fleet.cdist(h, h).mean(1, True) * h
"""


@pytest.mark.parametrize("model", [WITHIN_SAMPLES, ACROSS_SAMPLES], ids=["within", "across"])
def test_two_trainers_equal_one_process(model):
    expected = trained(model, {})
    assert distance(trained(model, {}, (2, 0)), expected) < TOLERANCE
