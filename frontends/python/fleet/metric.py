"""Metrics that count fetched arrays over many steps."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fleet import tensor
from fleet._core import Variable, job
from fleet.static import accuracy


class Metric(ABC):
    @abstractmethod
    def reset(self) -> None: ...

    @abstractmethod
    def update(self, *args: Any, **options: Any) -> Any: ...

    @abstractmethod
    def accumulate(self) -> Any: ...

    @abstractmethod
    def name(self) -> Any: ...

    def compute(self, *args: Any, **options: Any) -> Any:
        """Turns a model's outputs and the labels into what `update` takes."""
        return args


def _values(given: Any) -> NDArray[Any]:
    if isinstance(given, Variable):
        raise TypeError(f"a metric is updated with arrays; fetch '{given.name}' first")
    return np.asarray(given)


class Accuracy(Metric):
    """The share of samples whose label is among the best k classes, for each k of `topk`."""

    def __init__(self, topk: Sequence[int] = (1,), name: str | None = None) -> None:
        self.topk, self.maxk, self._name = topk, max(topk), name or "acc"
        self.reset()

    def reset(self) -> None:
        self.total, self.count = [0.0] * len(self.topk), [0] * len(self.topk)

    def compute(self, pred: Any, label: Any, *args: Any) -> Any:
        """Whether each of the best classes is the label, which may be one-hot.

        Variables give a Variable to fetch, and arrays give an array.
        """
        is_static = isinstance(pred, Variable)
        if not is_static:
            pred, label = _values(pred), _values(label)
        if len(label.shape) == len(pred.shape) and label.shape[-1] != 1:
            label = label.argmax(axis=-1)
        if len(label.shape) < len(pred.shape):
            label = label[..., None]
        if is_static:
            best: Any = tensor.topk(pred, min(self.maxk, pred.shape[-1]))[1]
        else:
            best = np.argsort(-pred, kind="stable")[..., : self.maxk]
        return (best == label.astype("int64")).astype("float32")

    def update(self, correct: ArrayLike, *args: Any) -> float | list[float]:
        """Returns the accuracy of these samples alone."""
        hits = _values(correct)
        samples, found = hits[..., 0].size, [float(hits[..., :k].sum()) for k in self.topk]
        self.total = [total + own for total, own in zip(self.total, found, strict=True)]
        self.count = [count + samples for count in self.count]
        return self._shares(found, samples)

    def accumulate(self) -> float | list[float]:
        return self._shares(self.total, self.count[0])

    def name(self) -> list[str]:
        return [self._name] if self.maxk == 1 else [f"{self._name}_top{k}" for k in self.topk]

    def _shares(self, hits: list[float], samples: int) -> float | list[float]:
        shares = [own / max(samples, 1) for own in hits]
        return shares if len(shares) > 1 else shares[0]


def _pairs(preds: ArrayLike, labels: ArrayLike) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Each sample's probability, and whether it is positive."""
    scores, classes = _values(preds), _values(labels)
    if scores.size != classes.size:
        raise ValueError(
            f"each label needs one probability, not {scores.shape} for {classes.shape}"
        )
    return scores.ravel(), classes.ravel() == 1


class Precision(Metric):
    """The share of positive samples among those with a probability of 0.5 or more."""

    def __init__(self, name: str = "precision") -> None:
        self._name = name
        self.reset()

    def reset(self) -> None:
        self.tp = self.fp = 0

    def update(self, preds: ArrayLike, labels: ArrayLike) -> None:
        scores, is_positive = _pairs(preds, labels)
        self.tp += int(np.sum(scores[is_positive] >= 0.5))
        self.fp += int(np.sum(scores[~is_positive] >= 0.5))

    def accumulate(self) -> float:
        return self.tp / max(self.tp + self.fp, 1)

    def name(self) -> str:
        return self._name


class Recall(Metric):
    """The share of positive samples that have a probability above 0.5."""

    def __init__(self, name: str = "recall") -> None:
        self._name = name
        self.reset()

    def reset(self) -> None:
        self.tp = self.fn = 0

    def update(self, preds: ArrayLike, labels: ArrayLike) -> None:
        scores, is_positive = _pairs(preds, labels)
        found = scores[is_positive] > 0.5
        self.tp += int(np.sum(found))
        self.fn += int(np.sum(~found))

    def accumulate(self) -> float:
        return self.tp / max(self.tp + self.fn, 1)

    def name(self) -> str:
        return self._name


class Auc(Metric):
    """The area under the ROC curve, from one or two probabilities for each sample."""

    def __init__(self, curve: str = "ROC", num_thresholds: int = 4095, name: str = "auc") -> None:
        if curve != "ROC":
            raise ValueError(f"Fleet has only the curve 'ROC', not {curve!r}")
        self._counts, self._name = job.Auc(num_thresholds), name

    def reset(self) -> None:
        self._counts.reset()

    def update(self, preds: ArrayLike, labels: ArrayLike) -> None:
        classes = _values(labels)
        is_whole = classes.dtype.kind == "f" and np.isin(classes, (0, 1)).all()
        self._counts.update(_values(preds), classes.astype("int64") if is_whole else classes)

    def eval(self) -> float:
        """NaN until there are samples of both classes."""
        return self._counts.eval()

    def accumulate(self) -> float:
        """0 until there are samples of both classes."""
        return float(np.nan_to_num(self.eval()))

    def over_trainers(self) -> float:
        """The area for the samples of all trainers, each of which must call this."""
        return self._counts.over_trainers()

    def name(self) -> str:
        return self._name
