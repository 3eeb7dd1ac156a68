"""Each function gives the kind of image that it got, except `to_tensor` and `normalize`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fleet._images import in_type, pillow, resized

Size = int | Sequence[int]


def _is_array(img: Any) -> bool:
    if isinstance(img, np.ndarray) and img.ndim in (2, 3):
        return True
    if not hasattr(img, "getbands"):
        kind = f"an array of rank {img.ndim}" if isinstance(img, np.ndarray) else type(img).__name__
        raise TypeError(f"an image is one of Pillow or an array of rank 2 or 3, not {kind}")
    return False


def size_of(img: Any) -> tuple[int, int]:
    """The height and the width."""
    return (img.shape[0], img.shape[1]) if _is_array(img) else (img.height, img.width)


def pair(size: Size) -> tuple[int, int]:
    first, second = np.broadcast_to(size, 2).tolist()
    return int(first), int(second)


def _on_pixels(img: Any, change: Callable[[NDArray[Any]], NDArray[Any]]) -> Any:
    if _is_array(img):
        return change(img)
    result = pillow().fromarray(change(np.asarray(img)))
    if img.mode == "P":
        result.putpalette(img.getpalette())
    return result


def _in_pillow(img: Any, change: Callable[[Any], Any]) -> Any:
    """An array must hold values from 0 to 255."""
    if not _is_array(img):
        return change(img)
    pixels = in_type(img[..., 0] if img.shape[2:] == (1,) else img, np.dtype(np.uint8))
    result = np.array(change(pillow().fromarray(pixels)), img.dtype)
    return np.atleast_3d(result) if img.ndim == 3 else result


def _filter(name: str) -> Any:
    filters = pillow().Resampling.__members__
    if name.upper() not in filters:
        raise ValueError(f"interpolation is one of {', '.join(filters).lower()}, not {name!r}")
    return filters[name.upper()]


def _has_channels_first(data_format: str) -> bool:
    if data_format not in ("CHW", "HWC"):
        raise ValueError(f"data_format is 'CHW' or 'HWC', not {data_format!r}")
    return data_format == "CHW"


def to_tensor(pic: Any, data_format: str = "CHW") -> NDArray[Any]:
    """An array with an axis of channels, in which bytes have become floats from 0 to 1."""
    size_of(pic)
    pixels = np.atleast_3d(np.array(pic))
    if pixels.dtype in (np.uint8, np.bool_):
        pixels = pixels.astype(np.float32) / (255 if pixels.dtype == np.uint8 else 1)
    return pixels.transpose(2, 0, 1) if _has_channels_first(data_format) else pixels


def normalize(
    img: Any, mean: ArrayLike, std: ArrayLike, data_format: str = "CHW", to_rgb: bool = False
) -> NDArray[Any]:
    """`to_rgb` first reverses the order of the channels."""
    pixels = img if _is_array(img) else np.asarray(img, np.float32)
    axis, shape = (-3, (-1, 1, 1)) if _has_channels_first(data_format) else (-1, (1, 1, -1))
    centre, spread = (np.asarray(own, np.float32).reshape(shape) for own in (mean, std))
    return np.asarray(((np.flip(pixels, axis) if to_rgb else pixels) - centre) / spread)


def resize(img: Any, size: Size, interpolation: str = "bilinear") -> Any:
    """A single size is that of the shorter side."""
    old = size_of(img)
    height, width = (size * side // min(old) for side in old) if isinstance(size, int) else size
    if _is_array(img):
        return resized(img, height, width, interpolation)
    return img.resize((width, height), _filter(interpolation))


def crop(img: Any, top: int, left: int, height: int, width: int) -> Any:
    if not _is_array(img):
        return img.crop((left, top, left + width, top + height))
    if min(top, left) < 0:
        raise ValueError(f"cannot crop {height} x {width} at ({top}, {left}) from {size_of(img)}")
    return img[top : top + height, left : left + width]


def center_crop(img: Any, output_size: Size) -> Any:
    (height, width), (rows, columns) = pair(output_size), size_of(img)
    return crop(img, round((rows - height) / 2), round((columns - width) / 2), height, width)


def pad(img: Any, padding: Size, fill: Any = 0, padding_mode: str = "constant") -> Any:
    """`padding` is one number, two for the sides and for top and bottom, or four from the left."""
    if np.size(padding) not in (1, 2, 4):
        raise ValueError(f"padding has one, two or four numbers, not {padding}")
    if padding_mode not in ("constant", "edge", "reflect", "symmetric"):
        raise ValueError(f"there is no padding_mode {padding_mode!r}")
    left, top, right, bottom = np.resize(padding, 4).tolist()
    if padding_mode == "constant" and not _is_array(img):
        colour = tuple(fill) if isinstance(fill, list) else fill
        return pillow("ImageOps").expand(img, (left, top, right, bottom), colour)

    def padded(pixels: NDArray[Any]) -> NDArray[Any]:
        widths = [(top, bottom), (left, right), (0, 0)][: pixels.ndim]
        result: NDArray[Any] = np.pad(pixels, widths, padding_mode)  # type: ignore[call-overload]
        if padding_mode == "constant":
            result[...] = fill
            result[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
        return result

    return _on_pixels(img, padded)


def hflip(img: Any) -> Any:
    return _on_pixels(img, lambda pixels: pixels[:, ::-1].copy())


def vflip(img: Any) -> Any:
    return _on_pixels(img, lambda pixels: pixels[::-1].copy())


def erase(img: Any, i: int, j: int, h: int, w: int, v: ArrayLike, inplace: bool = False) -> Any:
    def erased(pixels: NDArray[Any]) -> NDArray[Any]:
        result = pixels if inplace and pixels is img else pixels.copy()
        result[i : i + h, j : j + w] = v
        return result

    return _on_pixels(img, erased)


def _warped(img: Any, warp: Callable[[Any, Any], Any], fill: Any) -> Any:
    """`warp` takes an image of Pillow and a colour. An array goes through it channel by channel."""
    if not _is_array(img):
        return warp(img, tuple(np.broadcast_to(fill, len(img.getbands())).tolist()))
    planes = np.moveaxis(np.atleast_3d(img).astype(np.float32), 2, 0)
    colours = np.broadcast_to(fill, len(planes)).tolist()
    result = np.dstack([*map(warp, map(pillow().fromarray, planes), colours)])
    return in_type(result if img.ndim == 3 else result[..., 0], img.dtype)


def rotate(
    img: Any,
    angle: float,
    interpolation: str = "nearest",
    expand: bool = False,
    center: tuple[float, float] | None = None,
    fill: Any = 0,
) -> Any:
    """Counter-clockwise, in degrees."""

    def turned(image: Any, colour: Any) -> Any:
        return image.rotate(angle, _filter(interpolation), expand, center, fillcolor=colour)

    return _warped(img, turned, fill)


def _projected(img: Any, inverse: NDArray[Any], interpolation: str, fill: Any) -> Any:
    """The 3 x 3 matrix maps each new position (x, y, 1) to an old one."""
    factors, kind = inverse.ravel()[:8].tolist(), pillow().Transform.PERSPECTIVE

    def moved(image: Any, colour: Any) -> Any:
        return image.transform(image.size, kind, factors, _filter(interpolation), fillcolor=colour)

    return _warped(img, moved, fill)


def affine(
    img: Any,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: str = "nearest",
    fill: Any = 0,
    center: Sequence[float] | None = None,
) -> Any:
    """Shears, scales and turns clockwise around the centre, and then moves. Angles are degrees."""
    if scale <= 0:
        raise ValueError(f"scale must be above 0, not {scale}")
    shears = np.broadcast_to(shear, 2) if np.ndim(shear) else np.array([shear, 0])
    across, down = -np.tan(np.radians(shears))
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    turn = scale * np.array([[cos, -sin], [sin, cos]])
    linear = turn @ np.array([[1, 0], [down, 1]]) @ np.array([[1, across], [0, 1]])
    pivot = np.divide(size_of(img)[::-1], 2) if center is None else np.array(center)
    forward = np.eye(3)
    forward[:2] = np.column_stack([linear, pivot - linear @ pivot + np.array(translate)])
    return _projected(img, np.linalg.inv(forward), interpolation, fill)


def perspective(
    img: Any,
    startpoints: ArrayLike,
    endpoints: ArrayLike,
    interpolation: str = "nearest",
    fill: Any = 0,
) -> Any:
    """Moves four points (x, y) to four others."""
    old, new = np.asarray(startpoints, float), np.asarray(endpoints, float)
    if not old.shape == new.shape == (4, 2):
        raise ValueError("startpoints and endpoints are four points (x, y) each")
    # Each coordinate gives one linear equation for the first eight elements of the matrix.
    equations = [
        [*np.kron(np.eye(2)[axis], [*target, 1]), *(-source[axis] * target)]
        for source, target in zip(old, new, strict=True)
        for axis in (0, 1)
    ]
    factors = np.linalg.lstsq(np.array(equations), old.ravel(), rcond=None)[0]
    return _projected(img, np.append(factors, 1).reshape(3, 3), interpolation, fill)


def to_grayscale(img: Any, num_output_channels: int = 1) -> Any:
    if num_output_channels not in (1, 3):
        raise ValueError(f"num_output_channels is 1 or 3, not {num_output_channels}")
    mode = "L" if num_output_channels == 1 else "RGB"
    return _in_pillow(img, lambda image: image.convert("L").convert(mode))


def _enhanced(img: Any, quality: str, factor: float) -> Any:
    enhancer = getattr(pillow("ImageEnhance"), quality)
    return _in_pillow(img, lambda image: enhancer(image).enhance(factor))


def adjust_brightness(img: Any, brightness_factor: float) -> Any:
    return _enhanced(img, "Brightness", brightness_factor)


def adjust_contrast(img: Any, contrast_factor: float) -> Any:
    return _enhanced(img, "Contrast", contrast_factor)


def adjust_saturation(img: Any, saturation_factor: float) -> Any:
    return _enhanced(img, "Color", saturation_factor)


def adjust_hue(img: Any, hue_factor: float) -> Any:
    """Turns the circle of colours by this share."""
    if abs(hue_factor) > 0.5:
        raise ValueError(f"hue_factor must be from -0.5 to 0.5, not {hue_factor}")
    same = list(range(256))
    table = [(hue + int(hue_factor * 255)) % 256 for hue in same] + same + same

    def turned(image: Any) -> Any:
        is_grey = len(image.getbands()) == 1
        return image if is_grey else image.convert("HSV").point(table).convert(image.mode)

    return _in_pillow(img, turned)
