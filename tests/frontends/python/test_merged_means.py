"""Gradient merge gives the update of one large batch, however the loss's means are written."""

import numpy as np
import pytest

import fleet
from fleet import static
from fleet.fluid import layers
from fleet.nn import functional

RANDOM = np.random.default_rng(1)
X, FIRST = RANDOM.normal(size=(7, 4, 3)), RANDOM.normal(size=(3, 5))
LABELS = np.where(RANDOM.random((7, 4)) < 0.6, RANDOM.integers(0, 5, (7, 4)), -1)
LABELS[2] = -1
STEPS = [slice(0, 2), slice(2, 3), slice(3, 7)]  # The second has no label that counts.


class Terms:
    def __init__(self):
        x, self.labels = static.data("x", [None, 4, 3]), static.data("y", [None, 4], "int64")
        self.weight = static.create_parameter([3, 5], "float32", "w")
        self.logits = x @ self.weight
        self.each = functional.cross_entropy(
            self.logits, self.labels, ignore_index=-1, reduction="none"
        )
        self.mask = (self.labels >= 0).astype("float32")
        self.sum, self.count = fleet.sum(self.each), fleet.sum(self.mask)

    def by_tokens(self):
        return functional.cross_entropy(self.logits, self.labels, ignore_index=-1)

    def by_samples(self):
        return fleet.mean(self.logits**2)

    def penalty(self):
        return fleet.sum(self.weight**2)


def detached(value):
    value.stop_gradient = True
    return value


LOSSES = {
    "tokens": Terms.by_tokens,
    "samples": Terms.by_samples,
    "sum": lambda t: t.sum,
    "unguarded": lambda t: t.sum / t.count,
    "epsilon": lambda t: t.sum / (t.count + 0.5),
    "reciprocal": lambda t: (1 / t.count) * t.sum,
    "where": lambda t: fleet.where(t.count > 0, t.sum / t.count, 0),
    "weights": lambda t: fleet.sum(t.each * (t.mask / t.count.clip(min=1))),
    "ratio of means": lambda t: fleet.mean(t.each) / fleet.mean(t.mask),
    "by column": lambda t: fleet.sum(fleet.mean(t.each, 0) * fleet.mean(t.weight)),
    "detached divisor": lambda t: t.sum / detached(fleet.sum(t.logits**2)),
    "two means": lambda t: t.by_tokens() - 0.3 * t.by_samples(),
    "stacked": lambda t: fleet.mean(layers.stack([t.by_tokens(), t.by_samples(), t.sum])),
    "penalty": lambda t: t.by_tokens() + 0.1 * t.penalty(),
    "penalty over tokens": lambda t: (t.sum + t.penalty()) / t.count.clip(min=1),
    "learnt factor": lambda t: fleet.exp(-fleet.mean(t.weight)) * (t.by_tokens() + 1),
}
NOT_MEANS = {
    "root": lambda t: fleet.sqrt(t.by_samples()),
    "learnt divisor": lambda t: t.sum / fleet.sum(t.logits**2),
    "centred": lambda t: fleet.mean((t.logits - fleet.mean(t.logits, 0)) ** 2),
    "largest": lambda t: fleet.max(t.each),
}


def update(loss, steps, **merging):
    """The change of the weight, and the program."""
    strategy = fleet.DistributedStrategy()
    if merging:
        strategy.gradient_merge, strategy.gradient_merge_configs = True, merging
    fleet.init()
    with static.program_guard(static.Program(), static.Program()):
        fleet.distributed_optimizer(fleet.optimizer.SGD(1.0), strategy).minimize(loss(Terms()))
    scope = static.Scope()
    executor = static.Executor(fleet.CPUPlace(1), scope=scope)
    executor.run(fleet.startup_program)
    scope.find_var("w").set(FIRST)
    for rows in steps:
        executor.run(fleet.main_program, {"x": X[rows], "y": LABELS[rows]})
    fleet.stop_worker()
    return FIRST - np.array(scope.find_var("w"))


@pytest.mark.parametrize("name", LOSSES)
def test_a_window_equals_one_batch(name):
    whole = update(LOSSES[name], [slice(0, 7)])
    assert np.abs(whole).max() > 1e-3
    # The closing step ends this window.
    assert update(LOSSES[name], STEPS, k_steps=4) == pytest.approx(whole, abs=1e-5)


def test_two_means_have_numpys_gradient():
    logits = X @ FIRST
    chances = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)
    slopes = (chances - np.eye(5)[LABELS]) * (LABELS >= 0)[..., None] / (LABELS >= 0).sum()
    slopes -= 0.3 * 2 * logits / logits.size
    expected = np.einsum("btf,btc->fc", X, slopes)
    assert update(LOSSES["two means"], STEPS, k_steps=3) == pytest.approx(expected, abs=1e-5)


def test_equal_counts_share_one_backward_pass():
    update(lambda t: t.by_tokens() + t.by_tokens(), [], k_steps=2)
    assert str(fleet.main_program).count('fleet.var state @"w@GRAD@MERGED') == 1


@pytest.mark.parametrize("name", NOT_MEANS)
def test_another_loss_is_refused_unless_the_steps_are_summed(name):
    with pytest.raises(fleet.CompileError, match=r"test_merged_means.py:\d+: .* avg: false"):
        update(NOT_MEANS[name], STEPS, k_steps=3)
    steps = [STEPS[0], STEPS[2]]
    summed = sum(update(NOT_MEANS[name], [rows]) for rows in steps)
    assert update(NOT_MEANS[name], steps, k_steps=2, avg=False) == pytest.approx(summed, abs=1e-5)


def test_a_declared_count_weighs_a_loss_that_hides_its_divisor():
    def loss(t):
        static.default_main_program().set_loss_count(t.count)
        return fleet.exp(fleet.log(t.sum) - fleet.log(t.count))

    whole = update(Terms.by_tokens, [slice(0, 7)])
    assert update(loss, STEPS, k_steps=3) == pytest.approx(whole, abs=1e-5)
