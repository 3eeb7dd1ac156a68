"""Small photos. A sample is 3 x 32 x 32 floats from 0 to 1 in one row, and the class."""

import io
import pickle
import posixpath
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleet._reading import files_in_tar, reading
from fleet.dataset import common
from fleet.reader import Reader

CIFAR10_URL = "https://dataset.bj.bcebos.com/cifar/cifar-10-python.tar.gz"
CIFAR100_URL = "https://dataset.bj.bcebos.com/cifar/cifar-100-python.tar.gz"
_PIXELS = 3 * 32 * 32


class _ArrayUnpickler(pickle.Unpickler):
    """Builds only arrays and Python's own containers, so that a file cannot run code."""

    def find_class(self, module: str, name: str) -> Any:
        known = {
            "numpy.ndarray": np.ndarray,
            "numpy.dtype": np.dtype,
            "numpy.core.multiarray._reconstruct": np.empty(0).__reduce__()[0],
            "numpy.core.multiarray.scalar": np.int64(0).__reduce__()[0],
            "_codecs.encode": str.encode,
        }
        path = f"{module}.{name}".replace("._core.", ".core.")
        if path not in known:
            raise ValueError(f"a file of CIFAR holds only arrays, but this one has a {path}")
        return known[path]


def read_archive(path: str, part: str) -> Iterator[tuple[str, NDArray[np.uint8], list[int]]]:
    """The name, the rows of pixels and the labels of each file whose name begins with `part`."""
    for name, data in files_in_tar(
        path, lambda name: posixpath.basename(name).startswith(part), f"file named {part}"
    ):
        with reading(f"{name} in {path}"):
            if name.endswith((".bin", ".mat")):
                raise ValueError("Fleet reads only CIFAR's version for Python")
            saved = _ArrayUnpickler(io.BytesIO(data), encoding="bytes").load()
            batch = {key.decode() if isinstance(key, bytes) else key: saved[key] for key in saved}
            rows = np.asarray(batch["data"])
            labels = list(map(int, batch["fine_labels" if "fine_labels" in batch else "labels"]))
            if rows.shape != (len(labels), _PIXELS):
                raise ValueError(
                    f"its {len(labels)} labels do not fit pixels of shape {rows.shape}"
                )
        yield name, rows, labels


def _reader(url: str, part: str, cycle: bool = False) -> Reader:
    path = common.download(url, "cifar")

    def samples() -> Iterator[tuple[NDArray[np.float32], int]]:
        while True:
            for _, rows, labels in read_archive(path, part):
                yield from zip(rows.astype(np.float32) / 255, labels, strict=True)
            if not cycle:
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
