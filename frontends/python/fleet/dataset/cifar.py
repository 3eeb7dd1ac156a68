"""Small photos. A sample is 3 x 32 x 32 floats from 0 to 1 in one row, and the class."""

import pickle
import tarfile
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleet.dataset import common
from fleet.reader import Reader

CIFAR10_URL = "https://dataset.bj.bcebos.com/cifar/cifar-10-python.tar.gz"
CIFAR100_URL = "https://dataset.bj.bcebos.com/cifar/cifar-100-python.tar.gz"


class _ArrayUnpickler(pickle.Unpickler):
    """Builds only arrays and Python's own containers, so that a file cannot run code."""

    def find_class(self, module: str, name: str) -> Any:
        known = {
            "numpy.ndarray": np.ndarray,
            "numpy.dtype": np.dtype,
            "numpy.core.multiarray._reconstruct": np.empty(0).__reduce__()[0],
            "_codecs.encode": str.encode,
        }
        path = f"{module}.{name}".replace("._core.", ".core.")
        if path not in known:
            raise ValueError(f"a file of CIFAR holds only arrays, but this one has a {path}")
        return known[path]


def read_archive(path: str, part: str) -> Iterator[tuple[str, NDArray[np.uint8], list[int]]]:
    """The name, the rows of pixels and the labels of each file whose name holds `part`."""
    with tarfile.open(path) as archive:
        for member in archive:
            if part in member.name and (file := archive.extractfile(member)):
                batch = _ArrayUnpickler(file, encoding="bytes").load()
                labels = batch[b"labels" if b"labels" in batch else b"fine_labels"]
                yield member.name, batch[b"data"], list(map(int, labels))


def _reader(url: str, part: str, cycle: bool = False) -> Reader:
    path = common.download(url, "cifar")

    def samples() -> Iterator[tuple[NDArray[np.float32], int]]:
        while True:
            is_empty = True
            for _, rows, labels in read_archive(path, part):
                is_empty = False
                yield from zip(rows.astype(np.float32) / 255, labels, strict=True)
            if is_empty or not cycle:
                return

    return samples


def train10(cycle: bool = False) -> Reader:
    return _reader(CIFAR10_URL, "data_batch", cycle)


def test10(cycle: bool = False) -> Reader:
    return _reader(CIFAR10_URL, "test_batch", cycle)


def train100() -> Reader:
    return _reader(CIFAR100_URL, "train")


def test100() -> Reader:
    return _reader(CIFAR100_URL, "test")
