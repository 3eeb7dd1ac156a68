"""Schedulers of learning rates, and metrics."""

import numpy as np
from case_registry import case


def makers(lr):
    class Halving(lr.LRScheduler):
        def get_lr(self):
            return self.base_lr / 2**self.last_epoch

    return [
        lambda: Halving(3, 1),
        lambda: lr.NoamDecay(16, 4, 2.0),
        lambda: lr.PiecewiseDecay([2, 5], [0.3, 0.2, 0.1]),
        lambda: lr.NaturalExpDecay(0.5, 0.2),
        lambda: lr.InverseTimeDecay(0.5, 0.2, 3),
        lambda: lr.PolynomialDecay(0.5, 6, 0.01, 2.0),
        lambda: lr.PolynomialDecay(0.5, 4, cycle=True),
        lambda: lr.LinearWarmup(0.4, 3, 0.1, 0.5),
        lambda: lr.LinearWarmup(lr.CosineAnnealingDecay(0.5, 6), 3, 0, 0.5),
        lambda: lr.ExponentialDecay(0.5, 0.9),
        lambda: lr.MultiStepDecay(0.5, [2, 3, 7], 0.5),
        lambda: lr.StepDecay(0.5, 3, last_epoch=1),
        lambda: lr.LambdaDecay(0.5, lambda epoch: 1 / (epoch + 2)),
        lambda: lr.MultiplicativeDecay(0.5, lambda epoch: 1 - epoch / 20),
        lambda: lr.CosineAnnealingDecay(0.5, 4, 0.1),
        lambda: lr.CosineAnnealingWarmRestarts(0.5, 3, eta_min=0.1),
        lambda: lr.CosineAnnealingWarmRestarts(0.5, 2, 2),
        lambda: lr.LinearLR(0.5, 6, 0.25, 0.75),
        lambda: lr.OneCycleLR(0.5, 12),
        lambda: lr.OneCycleLR(0.5, 13, 10, 0.01, 0.25, "linear", True),
        lambda: lr.CyclicLR(0.1, 0.5, 2),
        lambda: lr.CyclicLR(0.1, 0.5, 3, 2, "triangular2"),
        lambda: lr.CyclicLR(0.1, 0.5, 2, 3, "exp_range", 0.9),
        lambda: lr.CyclicLR(0.1, 0.5, 2, scale_fn=lambda cycle: 1 / cycle),
    ]


def rates(scheduler, steps):
    return np.array([(scheduler.step(), scheduler())[1] for _ in range(steps)], float) * 1000


@case(
    "paddle.optimizer.lr.LRScheduler NoamDecay PiecewiseDecay NaturalExpDecay InverseTimeDecay",
    "PolynomialDecay LinearWarmup ExponentialDecay MultiStepDecay StepDecay LambdaDecay LinearLR",
    "MultiplicativeDecay CosineAnnealingDecay CosineAnnealingWarmRestarts OneCycleLR CyclicLR",
)
def schedulers(paddle, t):
    lr, results = paddle.optimizer.lr, []
    for make in makers(lr):
        scheduler, resumed = make(), make()
        results.append([scheduler(), rates(scheduler, 7), state := scheduler.state_dict()])
        resumed.set_state_dict(state)
        # Paddle's state of a scheduler with restarts lacks the position in the cycle.
        later = scheduler if isinstance(scheduler, lr.CosineAnnealingWarmRestarts) else resumed
        results.append([resumed.last_lr, rates(later, 5)])
    restarts, steps = lr.CosineAnnealingWarmRestarts(0.5, 2, 3), lr.StepDecay(0.5, 2)
    restarts.step(3.25)
    steps.step(5)
    return [results, restarts(), rates(restarts, 6), steps(), steps.last_epoch]


@case("paddle.optimizer.lr.ReduceOnPlateau")
def plateaus(paddle, t):
    make, results = paddle.optimizer.lr.ReduceOnPlateau, []
    losses = [5, 4, 3.9, 4.2, 3.95, 4, 2, 2.1, 2.1, 2.2, 2.3, 2.4, 6, 6, 6, 6]
    for options in (
        {"patience": 1, "threshold": 0.05, "cooldown": 2},
        {"mode": "max", "factor": 0.5, "patience": 2, "threshold_mode": "abs", "min_lr": 0.2},
    ):
        scheduler = make(1.0, **options)
        for loss in losses:
            scheduler.step(loss)
            state, scheduler = scheduler.state_dict(), make(1.0, **options)
            scheduler.set_state_dict(state)
            results.append(scheduler())
        results.append(state)
    return results


@case("paddle.optimizer.lr.ReduceOnPlateau CyclicLR")
def rates_reach_the_optimizer(paddle, t):
    lr = paddle.optimizer.lr
    plateau = lr.ReduceOnPlateau(0.2, "max", 0.5, patience=0)
    loss = paddle.mean(paddle.static.nn.fc(t.floats(3, 4), 2) ** 2)
    paddle.optimizer.SGD(plateau).minimize(loss)
    executor, losses = t.start(), []
    for step in range(6):
        losses += executor.run(feed=t.feed, fetch_list=[loss])
        plateau.step(losses[-1])
        if step == 3:
            plateau.set_state_dict({**plateau.state_dict(), **lr.CyclicLR(0.3, 1, 2).state_dict()})
    return losses


@case("paddle.metric.Metric Precision Recall Auc")
def binary_metrics(paddle, t):
    metric, results = paddle.metric, []
    for own in (metric.Precision(), metric.Recall("found"), metric.Auc(), metric.Auc("ROC", 7)):
        results.append([isinstance(own, metric.Metric), own.name(), own.accumulate()])
        for step in range(3):
            scores = np.append(t.rng.rand(19), 0.5).astype("float32")[:, None]
            labels = (scores + t.rng.rand(20, 1) > 0.9).astype("int64")
            labels[-1] = 1
            is_auc = isinstance(own, metric.Auc)
            own.update(*own.compute(np.hstack([1 - scores, scores]) if is_auc else scores, labels))
            results.append(float(own.accumulate()))
            if step == 1:
                own.reset()
    return results


@case("paddle.metric.Accuracy accuracy")
def accuracies(paddle, t):
    scores, labels = t.floats(9, 5), t.ints(9, 1, high=5)
    both, best = paddle.metric.Accuracy((1, 3)), paddle.metric.Accuracy(name="best")
    fetches = [
        both.compute(scores, labels),
        both.compute(scores, t.ints(9, high=5)),
        best.compute(scores, t.input(np.eye(5)[t.rng.randint(5, size=9)])),
        paddle.metric.accuracy(scores, labels, k=2),
        paddle.metric.accuracy(scores, t.ints(9, 1, high=5, dtype="int32"), 3, name="top"),
    ]
    fetched = t.start().run(feed=t.feed, fetch_list=fetches)
    results = [both.update(fetched[0]), both.update(fetched[1]), best.update(fetched[2])]
    with t.eager_in_paddle():
        given = [t.feed[x.name] for x in (scores, labels)]
        computed = np.array(both.compute(*(given if t.on_fleet else map(paddle.to_tensor, given))))
    return [fetched, computed, results, [[own.name(), own.accumulate()] for own in (both, best)]]
