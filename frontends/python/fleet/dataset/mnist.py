"""Handwritten digits. A sample is 784 floats from -1 to 1, and the digit."""

import gzip
import math
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fleet._reading import reading
from fleet.dataset import common
from fleet.reader import Reader

_FILES = "images-idx3-ubyte.gz", "labels-idx1-ubyte.gz"


def files_of(name: str, is_train: bool) -> list[str]:
    """The addresses of the images and of the labels."""
    split = "train" if is_train else "t10k"
    return [f"https://dataset.bj.bcebos.com/{name}/{split}-{file}" for file in _FILES]


def _read_idx(path: str) -> NDArray[np.uint8]:
    data = Path(path).read_bytes()
    if data.startswith(b"\x1f\x8b"):  # Some browsers unpack a download.
        with reading(path):
            data = gzip.decompress(data)
    if len(data) > 3 and data[:3] == b"\0\0\x08" and len(data) >= (start := 4 + 4 * data[3]):
        shape = np.frombuffer(data[4:start], ">u4").tolist()
        if len(data) == start + math.prod(shape):
            return np.frombuffer(data, np.uint8, offset=start).reshape(shape)
    raise ValueError(f"{path} is not a whole IDX file of bytes")


def read_files(image_path: str, label_path: str) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    images, labels = _read_idx(image_path), _read_idx(label_path)
    if images.ndim != 3 or labels.shape != images.shape[:1]:
        raise ValueError(
            f"{image_path} must hold images and {label_path} a label for each, but their shapes"
            f" are {list(images.shape)} and {list(labels.shape)}"
        )
    return images, labels


def _reader(is_train: bool) -> Reader:
    paths = [common.download(url, "mnist") for url in files_of("mnist", is_train)]
    images, labels = read_files(*paths)
    return lambda: (
        (image.ravel().astype(np.float32) / 255 * 2 - 1, int(label))
        for image, label in zip(images, labels, strict=True)
    )


def train() -> Reader:
    return _reader(is_train=True)


def test() -> Reader:
    return _reader(is_train=False)
