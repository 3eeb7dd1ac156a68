"""Boston's house prices. A sample is 13 scaled features and the price."""

import numpy as np
from numpy.typing import NDArray

from fleet._reading import reading
from fleet.dataset import common
from fleet.reader import Reader

URL = "http://paddlemodels.bj.bcebos.com/uci_housing/housing.data"
feature_names = "CRIM ZN INDUS CHAS NOX RM AGE DIS RAD TAX PTRATIO B LSTAT".split()  # noqa: SIM905
_TRAINING_SHARE = 0.8


def _rows(path: str) -> NDArray[np.float64]:
    """A row may go on in the next line, as in the data set's first edition."""
    width = len(feature_names) + 1
    rows: list[list[float]] = []
    row: list[float] = []
    for number, line in enumerate(common.text_lines(path), 1):
        with reading(f"{path}:{number}"):
            row += map(float, line.split())
            if not np.isfinite(row).all():
                raise ValueError("a number is missing or infinite")
            if len(row) > width:
                raise ValueError(f"the row that ends here has {len(row)} numbers, not {width}")
        if len(row) == width:
            rows.append(row)
            row = []
    if row:
        raise ValueError(f"{path} is truncated: its last row has {len(row)} of {width} numbers")
    return np.array(rows)


def _parts() -> list[NDArray[np.float64]]:
    rows = _rows(common.download(URL, "uci_housing"))
    features = rows[:, :-1]
    features[:] = (features - features.mean(axis=0)) / np.ptp(features, axis=0)
    return np.split(rows, [int(len(rows) * _TRAINING_SHARE)])


def _reader(rows: NDArray[np.float64]) -> Reader:
    return lambda: zip(rows[:, :-1], rows[:, -1:], strict=True)


def train() -> Reader:
    return _reader(_parts()[0])


def test() -> Reader:
    return _reader(_parts()[1])
