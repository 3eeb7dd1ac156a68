"""Boston's house prices. A sample is 13 scaled features and the price."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fleet.dataset import common
from fleet.reader import Reader

URL = "http://paddlemodels.bj.bcebos.com/uci_housing/housing.data"
feature_names = "CRIM ZN INDUS CHAS NOX RM AGE DIS RAD TAX PTRATIO B LSTAT".split()  # noqa: SIM905
_TRAINING_SHARE = 0.8


def _parts() -> list[NDArray[np.float64]]:
    numbers = Path(common.download(URL, "uci_housing")).read_text().split()
    rows = np.array(numbers, np.float64).reshape(-1, len(feature_names) + 1)
    features = rows[:, :-1]
    features[:] = (features - features.mean(axis=0)) / np.ptp(features, axis=0)
    return np.split(rows, [int(len(rows) * _TRAINING_SHARE)])


def _reader(rows: NDArray[np.float64]) -> Reader:
    return lambda: zip(rows[:, :-1], rows[:, -1:], strict=True)


def train() -> Reader:
    return _reader(_parts()[0])


def test() -> Reader:
    return _reader(_parts()[1])
