"""Prepares images that are arrays of height, width and the channels blue, green and red."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fleet._images import decode, resized

Image = NDArray[Any]


def load_image_bytes(bytes: bytes, is_color: bool = True) -> Image:
    return decode(io.BytesIO(bytes), is_color)


def load_image(file: str, is_color: bool = True) -> Image:
    return decode(Path(file), is_color)


def resize_short(im: Image, size: int) -> Image:
    """The shorter side gets this size."""
    height, width = (size * side // min(im.shape[:2]) for side in im.shape[:2])
    return resized(im, height, width, "bicubic")


def to_chw(im: Image, order: Sequence[int] = (2, 0, 1)) -> Image:
    return im.transpose(order)


def center_crop(im: Image, size: int, is_color: bool = True) -> Image:
    top, left = ((side - size) // 2 for side in im.shape[:2])
    return im[top : top + size, left : left + size]


def random_crop(im: Image, size: int, is_color: bool = True) -> Image:
    top, left = (np.random.randint(side - size + 1) for side in im.shape[:2])
    return im[top : top + size, left : left + size]


def left_right_flip(im: Image, is_color: bool = True) -> Image:
    return im[:, ::-1]


def simple_transform(
    im: Image,
    resize_size: int,
    crop_size: int,
    is_train: bool,
    is_color: bool = True,
    mean: ArrayLike | None = None,
) -> Image:
    """Resizes, crops, for training flips at random, puts the channels first and centres them."""
    im = (random_crop if is_train else center_crop)(resize_short(im, resize_size), crop_size)
    if is_train and np.random.randint(2) == 0:
        im = left_right_flip(im)
    centre = np.asarray(0 if mean is None else mean, np.float32)
    centre = centre[:, None, None] if is_color and centre.ndim == 1 else centre
    return (to_chw(im) if im.ndim == 3 else im).astype(np.float32) - centre


def load_and_transform(
    filename: str,
    resize_size: int,
    crop_size: int,
    is_train: bool,
    is_color: bool = True,
    mean: ArrayLike | None = None,
) -> Image:
    pixels = load_image(filename, is_color)
    return simple_transform(pixels, resize_size, crop_size, is_train, is_color, mean)
