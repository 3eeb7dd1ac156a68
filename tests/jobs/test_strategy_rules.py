"""Strategies with a rule of their own match that rule, written in NumPy, on linear.mlir."""

import math
from pathlib import Path

import numpy as np
import pytest
from harness import (
    ALL_REDUCE,
    NOTICEABLE,
    PROGRAMS,
    TOLERANCE,
    distance,
    merge,
    metrics,
    read,
    strategy,
    train,
    write_idx,
)
from numpy.linalg import norm

LINEAR = PROGRAMS / "linear.mlir"
W, BIAS = "fc.w", "fc.bias"
RATE, MOMENTUM, BATCH = 0.25, 0.9, 12
# The last step of a pass is short on trainer 0 and empty on trainer 1.
SAMPLES = 4 * BATCH + 5


class Problem:
    def __init__(self, folder):
        write_idx(folder, SAMPLES, side=8)
        pixels = np.fromfile(folder / "train-images-idx3-ubyte", np.uint8, offset=16)
        self.x = pixels.reshape(SAMPLES, 64) / 127.5 - 1
        self.y = np.fromfile(folder / "train-labels-idx1-ubyte", np.uint8, offset=8)
        self.flags = ["--program", LINEAR, "--data_path", folder, "--no_random"]

    def train(self, text, *flags, **options):
        return train(*self.flags, *strategy(text), *flags, batch=BATCH, **options)

    def start(self):
        return {name: values.astype(float) for name, values in self.train("", steps=0).items()}

    @staticmethod
    def rows(step):
        first = step % math.ceil(SAMPLES / BATCH) * BATCH
        return np.arange(first, min(first + BATCH, SAMPLES))

    def parts(self, step):
        """The samples of each of two trainers."""
        return np.split(self.rows(step), [BATCH // 2])

    def errors(self, p, rows):
        return self.x[rows] @ p[W] + p[BIAS] - self.y[rows, None]

    def gradients(self, p, rows, samples=None):
        """Of the sum of the rows' losses, divided by `samples` or by their number."""
        slopes = 2 * self.errors(p, rows) / 256 / (samples or len(rows))
        return {W: self.x[rows].T @ slopes, BIAS: slopes.sum(axis=0)}


@pytest.fixture(scope="module")
def problem(tmp_path_factory):
    return Problem(tmp_path_factory.mktemp("linear"))


def zeros_like(p):
    return {name: np.zeros_like(values) for name, values in p.items()}


def apply_momentum(p, velocity, gradients, rate=RATE):
    for name, g in gradients.items():
        velocity[name] = MOMENTUM * velocity[name] + g
        p[name] = p[name] - rate * velocity[name]


@pytest.mark.parametrize("average", [True, False], ids=["avg", "sum"])
def test_merge_with_short_batches_a_schedule_and_a_partial_window(problem, mode, average):
    p = problem.start()
    velocity = zeros_like(p)
    for update, window in enumerate([range(3), range(3, 6), range(6, 8)]):
        batches = [problem.rows(step) for step in window]
        terms = [problem.gradients(p, rows) for rows in batches]
        summed = {name: sum(term[name] for term in terms) for name in p}
        merged = problem.gradients(p, np.concatenate(batches)) if average else summed
        apply_momentum(p, velocity, merged, RATE * 0.5**update)
    halving = ["--learning_rate_decay_method", "exponential", "--decay_steps", 1]
    trained = problem.train(merge(3, f"avg: {average}"), *halving, mode=mode, steps=8)
    assert distance(trained, p) < TOLERANCE


def test_the_weights_are_cut_between_two_servers(problem):
    problem.train("lars: true", "--dump_ir", "dump", mode=(1, 2), steps=0)
    assert any("@fc.w.block1 " in read(file) for file in Path("dump").rglob("*.mlir"))


@pytest.mark.parametrize("excluded", [".w", "c.bi"])
def test_lars(problem, mode, excluded):
    coefficient, epsilon = 0.1, 0.01
    p = problem.start()
    velocity = zeros_like(p)
    for step in range(6):
        for name, g in problem.gradients(p, problem.rows(step)).items():
            decay = 0 if excluded in name else 0.05
            rate = RATE
            if min(decay, norm(p[name]), norm(g)) > 0:
                rate *= coefficient * norm(p[name]) / (norm(g) + decay * norm(p[name]) + epsilon)
            velocity[name] = MOMENTUM * velocity[name] + rate * (g + decay * p[name])
            p[name] -= velocity[name]
    text = f"""lars: true lars_configs {{ lars_coeff: {coefficient} lars_weight_decay: 0.05
               epsilon: {epsilon} exclude_from_weight_decay: '{excluded}' }}"""
    assert distance(problem.train(text, mode=mode, steps=6), p) < TOLERANCE


@pytest.mark.parametrize("excluded", ["bias", ".w"])
def test_lamb(problem, mode, excluded):
    rate, beta1, beta2, epsilon = 0.05, 0.8, 0.95, 0.01
    p = problem.start()
    m, v = zeros_like(p), zeros_like(p)
    for t in range(1, 7):
        for name, g in problem.gradients(p, problem.rows(t - 1)).items():
            m[name] = beta1 * m[name] + (1 - beta1) * g
            v[name] = beta2 * v[name] + (1 - beta2) * g**2
            r = m[name] / (1 - beta1**t) / (np.sqrt(v[name] / (1 - beta2**t)) + epsilon)
            r += (0 if name.endswith(excluded) else 0.1) * p[name]
            p[name] -= rate * (norm(p[name]) / norm(r) if p[name].any() else 1) * r
    adam = f'"adam", beta1 = {beta1}, beta2 = {beta2}, epsilon = {epsilon}'
    Path("adam.mlir").write_text(read(LINEAR).replace('"momentum", momentum = 0.9', adam))
    text = f"""lamb: true lamb_configs {{
               lamb_weight_decay: 0.1 exclude_from_weight_decay: '{excluded}' }}"""
    flags = ["--program", "adam.mlir", "--learning_rate", rate]
    assert distance(problem.train(text, *flags, mode=mode, steps=6), p) < TOLERANCE


def dgc(sparsity, begin=0, ramp=1):
    return f"""dgc: true dgc_configs {{
               rampup_begin_step: {begin} rampup_step: {ramp} sparsity: {sparsity} }}"""


@pytest.mark.parametrize(
    ("sparsity", "begin", "ramp", "decay"),
    [([], 0, 1, 0), ([0.99], 0, 1, 0.01), ([0.75, 0.9375, 0.99], 2, 4, 0)],
    ids=["default", "regularized", "ramp"],
)
def test_dgc(problem, sparsity, begin, ramp, decay):
    p = problem.start()
    velocity = zeros_like(p)
    u, v = np.zeros((2, 2, p[W].size))
    shares = sparsity or [0.999]
    for step in range(8):
        samples = len(problem.rows(step))
        terms = [problem.gradients(p, rows, samples / 2) for rows in problem.parts(step)]
        local = {name: np.array([term[name] + decay * p[name] for term in terms]) for name in p}
        dense = [W, BIAS] if step < begin else [BIAS]
        apply_momentum(p, velocity, {name: local[name].mean(axis=0) for name in dense})
        if step < begin:
            u[:] = velocity[W].ravel()
            continue
        share = shares[min(len(shares) - 1, (step - begin) * len(shares) // ramp)]
        u = MOMENTUM * u + local[W].reshape(2, -1)
        v += u
        for trainer in range(2):
            sent = np.argsort(-np.abs(v[trainer]))[: int(p[W].size * (1 - share))]
            p[W].flat[sent] -= RATE * v[trainer, sent] / 2
            u[trainer, sent] = v[trainer, sent] = 0
    flags = ["--weight_decay_regularizer_method", "L2", "--weight_decay", decay] if decay else []
    trained = problem.train(dgc(sparsity, begin, ramp), *flags, mode=ALL_REDUCE, steps=8)
    assert distance(trained, p) < TOLERANCE


def local_sgd(problem, steps, period, begin, *, adaptive=False, decay=1.0):
    """Returns the parameters, and the periods that followed the averages."""
    ps = [problem.start()]
    ps.append(dict(ps[0]))
    velocities = [zeros_like(p) for p in ps]

    def mean():
        return {name: (ps[0][name] + ps[1][name]) / 2 for name in ps[0]}

    due, periods, ratios = 1, [], []
    for t, step in enumerate(range(steps), 1):
        rate = RATE * decay**step
        errors = []
        for p, velocity, rows in zip(ps, velocities, problem.parts(step), strict=True):
            if len(rows):
                errors.append(problem.errors(p, rows))
                apply_momentum(p, velocity, problem.gradients(p, rows), rate)
        ratios.append(np.square(np.concatenate(errors)).mean() / rate)
        if t == due:
            ps = [mean(), mean()]
            adapted = min(16, math.ceil(math.sqrt(period * ratios[-1] / ratios[0])))
            periods.append(1 if t < begin else adapted if adaptive and t > begin else period)
            due += periods[-1]
    return mean(), periods


@pytest.mark.parametrize(("period", "begin"), [(4, 1), (3, 4)])
def test_localsgd(problem, period, begin):
    text = f"localsgd: true localsgd_configs {{ k_steps: {period} begin_step: {begin} }}"
    trained = problem.train(text, mode=ALL_REDUCE, steps=12)
    assert distance(trained, local_sgd(problem, 12, period, begin)[0]) < TOLERANCE
    assert distance(trained, local_sgd(problem, 12, period + 1, begin)[0]) > NOTICEABLE


@pytest.mark.parametrize(("begin", "decay"), [(1, 1.0), (3, 0.75)])
def test_adaptive_localsgd(problem, begin, decay):
    expected, periods = local_sgd(problem, 44, 6, begin, adaptive=True, decay=decay)
    assert len(set(periods)) > 2
    text = f"""adaptive_localsgd: true
               adaptive_localsgd_configs {{ init_k_steps: 6 begin_step: {begin} }}"""
    flags = f"--learning_rate_decay_method exponential --decay_steps 1 --decay_rate {decay}".split()
    assert distance(problem.train(text, *flags, mode=ALL_REDUCE, steps=44), expected) < TOLERANCE


def test_the_bytes_sent_follow_the_rules(problem):
    steps, loss, weights, bias = 12, 4, 4 * 64 * 256, 4 * 256

    def sent(text):
        problem.train(text, mode=ALL_REDUCE, steps=steps)
        # Trainers also tell each other their batch sizes, in a few bytes for each step.
        return pytest.approx(metrics()[1]["collective_bytes"], abs=12 * steps)

    assert sent("") == steps * (loss + bias + weights)
    entries = 8 * int(64 * 256 * 0.01)
    assert sent(dgc([0.99], begin=2)) == steps * (loss + bias) + 2 * weights + 10 * entries
    # The closing step sums a loss too. LocalSGD averages in it, and after updates 1, 5 and 9.
    local = "localsgd: true localsgd_configs { k_steps: 4 }"
    assert sent(local) == (steps + 1) * loss + 4 * (bias + weights)
    assert sent(merge(4)) == (steps + 1) * loss + 3 * (bias + weights)
