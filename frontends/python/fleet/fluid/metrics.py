"""Paddle 1's metrics, whose result is `eval()`."""

from typing import Any

import numpy as np

from fleet import metric


class Accuracy:
    """The mean of the accuracies of batches, each with its weight."""

    def __init__(self, name: str | None = None) -> None:
        self.reset()

    def reset(self) -> None:
        self.value, self.weight = 0.0, 0.0

    def update(self, value: Any, weight: Any) -> None:
        value, weight = np.asarray(value).item(), np.asarray(weight).item()
        if weight < 0:
            raise ValueError(f"a weight cannot be {weight}")
        self.value, self.weight = self.value + value * weight, self.weight + weight

    def eval(self) -> float:
        if self.weight == 0:
            raise ValueError("there is no accuracy before the first update")
        return self.value / self.weight


class Auc(metric.Auc):
    def __init__(self, name: str, curve: str = "ROC", num_thresholds: int = 4095) -> None:
        super().__init__(curve, num_thresholds, name)

    eval = metric.Auc.accumulate


class Precision(metric.Precision):
    eval = metric.Precision.accumulate


class Recall(metric.Recall):
    eval = metric.Recall.accumulate
