"""Images as arrays of height, width and perhaps channels, with OpenCV's conventions."""

import importlib
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

_REACH = {"bilinear": 1, "bicubic": 2, "lanczos": 4}
"""How many pixels on each side an interpolation reads."""
_CUBIC_SLOPE = -0.75


def pillow(module: str = "Image") -> Any:
    try:
        return importlib.import_module(f"PIL.{module}")
    except ImportError:
        raise ImportError("this needs Pillow; run `pip install pillow`") from None


def decode(file: Path | IO[bytes], is_color: bool = True) -> NDArray[np.uint8]:
    """Upright, and with the channels blue, green and red."""
    with pillow().open(file) as image:
        upright = pillow("ImageOps").exif_transpose(image).convert("RGB" if is_color else "L")
    return np.array(upright)[..., ::-1].copy() if is_color else np.array(upright)


def _taps(old: int, new: int, interpolation: str) -> tuple[NDArray[Any], NDArray[Any]]:
    """For each new pixel of an axis, the old pixels that it reads and their weights."""
    scale = old / new
    starts = np.arange(new)[:, None] * scale
    if interpolation == "nearest":
        return starts.astype(int), np.ones((new, 1))
    if interpolation == "area":
        pixels = np.floor(starts) + np.arange(np.ceil(scale) + 1)
        weights = np.maximum(np.minimum(pixels + 1, starts + scale) - np.maximum(pixels, starts), 0)
    else:
        centres, reach = starts + (scale - 1) / 2, _REACH[interpolation]
        pixels = np.floor(centres) + np.arange(1 - reach, reach + 1)
        x, a = abs(pixels - centres), _CUBIC_SLOPE
        if interpolation == "bicubic":
            weights = (x - 1) * np.where(x < 1, (a + 2) * x * x - x - 1, a * (x - 2) ** 2)
        else:
            weights = 1 - x if interpolation == "bilinear" else np.sinc(x) * np.sinc(x / reach)
    return np.clip(pixels, 0, old - 1).astype(int), weights / weights.sum(axis=1, keepdims=True)


def resized(image: NDArray[Any], height: int, width: int, interpolation: str) -> NDArray[Any]:
    """Unlike Pillow, it does not blur before it shrinks, except by `area`."""
    if interpolation not in (choices := ["nearest", "area", *_REACH]):
        raise ValueError(f"an array is resized by {', '.join(choices)}, not {interpolation!r}")
    result: Any = image
    for size in (height, width):
        pixels, weights = _taps(len(result), size, interpolation)
        shaped = weights.T.astype(np.float32).reshape(-1, size, *[1] * (image.ndim - 1))
        result = sum(result[own] * weight for own, weight in zip(pixels.T, shaped, strict=True))
        result = result.swapaxes(0, 1)
    return in_type(result, image.dtype)


def in_type(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    if dtype.kind in "iu":
        values = np.clip(np.rint(values), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)
