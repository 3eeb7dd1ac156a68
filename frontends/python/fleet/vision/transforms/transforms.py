"""Transforms as objects. The random ones draw from `random` and NumPy's global generator."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fleet.vision.transforms import functional
from fleet.vision.transforms.functional import Size, pair, size_of

Keys = Sequence[str] | None
Range = float | Sequence[float]


class Compose:
    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        self.transforms = transforms

    def __call__(self, data: Any) -> Any:
        for transform in self.transforms:
            data = transform(data)
        return data


class BaseTransform:
    """Each field of a tuple goes to the method `_apply_KEY` of its key, if there is one."""

    def __init__(self, keys: Keys = None) -> None:
        self.keys = ("image",) if keys is None else keys
        if unknown := [key for key in self.keys if not hasattr(self, f"_apply_{key}")]:
            raise ValueError(f"{type(self).__name__} cannot transform {', '.join(unknown)}")

    def _get_params(self, inputs: tuple[Any, ...]) -> Any:
        """What the fields of one sample share. It becomes `self.params`."""

    def __call__(self, inputs: Any) -> Any:
        fields = list(inputs) if isinstance(inputs, tuple) else [inputs]
        self.params = self._get_params(tuple(fields))
        for index, key in enumerate(self.keys[: len(fields)]):
            fields[index] = getattr(self, f"_apply_{key}")(fields[index])
        return fields[0] if len(fields) == 1 else tuple(fields)


class ToTensor(BaseTransform):
    def __init__(self, data_format: str = "CHW", keys: Keys = None) -> None:
        super().__init__(keys)
        self.data_format = data_format

    def _apply_image(self, img: Any) -> Any:
        return functional.to_tensor(img, self.data_format)


class Normalize(BaseTransform):
    """A single number stands for three channels, as in Paddle."""

    def __init__(
        self,
        mean: ArrayLike = 0.0,
        std: ArrayLike = 1.0,
        data_format: str = "CHW",
        to_rgb: bool = False,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.mean, self.std = (own if np.ndim(own) else np.full(3, own) for own in (mean, std))
        self.data_format, self.to_rgb = data_format, to_rgb

    def _apply_image(self, img: Any) -> Any:
        return functional.normalize(img, self.mean, self.std, self.data_format, self.to_rgb)


class Transpose(BaseTransform):
    def __init__(self, order: Sequence[int] = (2, 0, 1), keys: Keys = None) -> None:
        super().__init__(keys)
        self.order = order

    def _apply_image(self, img: Any) -> Any:
        return np.atleast_3d(img).transpose(self.order)


class Resize(BaseTransform):
    def __init__(self, size: Size, interpolation: str = "bilinear", keys: Keys = None) -> None:
        super().__init__(keys)
        self.size, self.interpolation = size, interpolation

    def _apply_image(self, img: Any) -> Any:
        return functional.resize(img, self.size, self.interpolation)


class CenterCrop(BaseTransform):
    def __init__(self, size: Size, keys: Keys = None) -> None:
        super().__init__(keys)
        self.size = pair(size)

    def _apply_image(self, img: Any) -> Any:
        return functional.center_crop(img, self.size)


class Pad(BaseTransform):
    def __init__(
        self, padding: Size, fill: Any = 0, padding_mode: str = "constant", keys: Keys = None
    ) -> None:
        super().__init__(keys)
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def _apply_image(self, img: Any) -> Any:
        return functional.pad(img, self.padding, self.fill, self.padding_mode)


class Grayscale(BaseTransform):
    def __init__(self, num_output_channels: int = 1, keys: Keys = None) -> None:
        super().__init__(keys)
        self.num_output_channels = num_output_channels

    def _apply_image(self, img: Any) -> Any:
        return functional.to_grayscale(img, self.num_output_channels)


class RandomCrop(BaseTransform):
    def __init__(
        self,
        size: Size,
        padding: Size | None = None,
        pad_if_needed: bool = False,
        fill: Any = 0,
        padding_mode: str = "constant",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.size, self.padding, self.pad_if_needed = pair(size), padding, pad_if_needed
        self.fill, self.padding_mode = fill, padding_mode

    def _apply_image(self, img: Any) -> Any:
        if self.padding is not None:
            img = functional.pad(img, self.padding, self.fill, self.padding_mode)
        spare = np.subtract(size_of(img), self.size)
        if spare.min() < 0:
            if not self.pad_if_needed:
                raise ValueError(f"cannot crop {self.size} from {size_of(img)}; set pad_if_needed")
            lacking = np.maximum(-spare, 0)[::-1].tolist()
            img, spare = functional.pad(img, lacking, self.fill, self.padding_mode), abs(spare)
        top, left = (random.randint(0, own) for own in spare.tolist()) if spare.any() else (0, 0)
        return functional.crop(img, top, left, *self.size)


def _boxes(
    area: int, scale: tuple[float, float], ratio: tuple[float, float]
) -> Iterator[tuple[int, int]]:
    """Ten draws of two sides, of which the second over the first is within `ratio`."""
    for _ in range(10):
        side = math.sqrt(np.random.uniform(*scale) * area)
        stretch = math.exp(np.random.uniform(*np.log(ratio)) / 2)
        yield round(side / stretch), round(side * stretch)


class RandomResizedCrop(BaseTransform):
    """Crops a share of the area within `scale`, whose width over height is within `ratio`."""

    def __init__(
        self,
        size: Size,
        scale: tuple[float, float] = (0.08, 1.0),
        ratio: tuple[float, float] = (3 / 4, 4 / 3),
        interpolation: str = "bilinear",
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.size, self.scale, self.ratio = pair(size), scale, ratio
        self.interpolation = interpolation

    def _box(self, rows: int, columns: int) -> tuple[int, int, int, int]:
        narrowest, widest = sorted(self.ratio)
        for height, width in _boxes(rows * columns, self.scale, self.ratio):
            if 0 < height <= rows and 0 < width <= columns:
                top = random.randint(0, rows - height)
                return top, random.randint(0, columns - width), height, width
        height, width = min(rows, round(columns / narrowest)), min(columns, round(rows * widest))
        return (rows - height) // 2, (columns - width) // 2, height, width

    def _apply_image(self, img: Any) -> Any:
        part = functional.crop(img, *self._box(*size_of(img)))
        return functional.resize(part, self.size, self.interpolation)


class _RandomFlip(BaseTransform):
    def __init__(self, prob: float = 0.5, keys: Keys = None) -> None:
        super().__init__(keys)
        self.prob = prob


class RandomHorizontalFlip(_RandomFlip):
    def _apply_image(self, img: Any) -> Any:
        return functional.hflip(img) if random.random() < self.prob else img


class RandomVerticalFlip(_RandomFlip):
    def _apply_image(self, img: Any) -> Any:
        return functional.vflip(img) if random.random() < self.prob else img


def _bounds(value: Range, centre: float, least: float = -math.inf) -> tuple[float, float]:
    """A single number is the greatest distance from the centre."""
    low, high = (
        value if isinstance(value, Sequence) else (max(centre - value, least), centre + value)
    )
    if not least <= low <= high:
        raise ValueError(f"{value} is no range of values")
    return low, high


class RandomRotation(BaseTransform):
    def __init__(
        self,
        degrees: Range,
        interpolation: str = "nearest",
        expand: bool = False,
        center: tuple[float, float] | None = None,
        fill: Any = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.degrees, self.interpolation = _bounds(degrees, 0), interpolation
        self.expand, self.center, self.fill = expand, center, fill

    def _apply_image(self, img: Any) -> Any:
        angle = random.uniform(*self.degrees)
        return functional.rotate(
            img, angle, self.interpolation, self.expand, self.center, self.fill
        )


class RandomAffine(BaseTransform):
    """`translate` is in shares of the width and height. A `shear` of four has two ranges."""

    def __init__(
        self,
        degrees: Range,
        translate: Sequence[float] | None = None,
        scale: tuple[float, float] | None = None,
        shear: Range | None = None,
        interpolation: str = "nearest",
        fill: Any = 0,
        center: Sequence[float] | None = None,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.degrees, self.translate, self.scale = _bounds(degrees, 0), translate, scale
        self.shear = shear if shear is None or isinstance(shear, Sequence) else _bounds(shear, 0)
        self.interpolation, self.fill, self.center = interpolation, fill or 0, center

    def _apply_image(self, img: Any) -> Any:
        angle, shift, shear = random.uniform(*self.degrees), [0, 0], [0.0, 0.0]
        if self.translate is not None:
            shift = [
                int(random.uniform(-most, most))
                for most in np.multiply(self.translate, size_of(img)[::-1])
            ]
        scale = 1.0 if self.scale is None else random.uniform(*self.scale)
        for axis, (low, high) in enumerate(np.reshape(self.shear or [], (-1, 2))):
            shear[axis] = random.uniform(low, high)
        return functional.affine(
            img, angle, shift, scale, shear, self.interpolation, self.fill, self.center
        )


class RandomPerspective(BaseTransform):
    """Moves each corner inwards, by up to `distortion_scale` of the way to the centre."""

    def __init__(
        self,
        prob: float = 0.5,
        distortion_scale: float = 0.5,
        interpolation: str = "nearest",
        fill: Any = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self.prob, self.distortion_scale = prob, distortion_scale
        self.interpolation, self.fill = interpolation, fill

    def _apply_image(self, img: Any) -> Any:
        if random.random() >= self.prob:
            return img
        sides, corners = np.array(size_of(img)[::-1]), np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
        reach = (sides // 2 * self.distortion_scale).astype(int) + 1
        draws = np.reshape([random.random() for _ in range(corners.size)], corners.shape)
        moved = (corners * (sides - reach) + draws * reach).astype(int)
        return functional.perspective(
            img, corners * (sides - 1), moved, self.interpolation, self.fill
        )


class RandomErasing(BaseTransform):
    """Fills a share of the area within `scale` with `value`, which may be "random"."""

    def __init__(
        self,
        prob: float = 0.5,
        scale: tuple[float, float] = (0.02, 0.33),
        ratio: tuple[float, float] = (0.3, 3.3),
        value: Any = 0,
        inplace: bool = False,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        if isinstance(value, str) and value != "random":
            raise ValueError(f"value is a colour or 'random', not {value!r}")
        self.prob, self.scale, self.ratio = prob, scale, ratio
        self.value, self.inplace = value, inplace

    def _apply_image(self, img: Any) -> Any:
        if random.random() >= self.prob:
            return img
        rows, columns = size_of(img)
        for width, height in _boxes(rows * columns, self.scale, self.ratio):
            if height < rows and width < columns:
                value = self.value
                if isinstance(value, str):
                    value = 255 * np.random.normal(size=(height, width, *np.shape(img)[2:]))
                top, left = (np.random.randint(own + 1) for own in (rows - height, columns - width))
                return functional.erase(img, top, left, height, width, value, self.inplace)
        return img


class _RandomAdjustment(BaseTransform):
    _NEUTRAL, _LEAST = 1.0, 0.0
    _adjust: Callable[[Any, float], Any]

    def __init__(self, value: Range, keys: Keys = None) -> None:
        super().__init__(keys)
        self.value = _bounds(value, self._NEUTRAL, self._LEAST)

    def _apply_image(self, img: Any) -> Any:
        is_neutral = self.value == (self._NEUTRAL, self._NEUTRAL)
        return img if is_neutral else self._adjust(img, random.uniform(*self.value))


class BrightnessTransform(_RandomAdjustment):
    _adjust = staticmethod(functional.adjust_brightness)


class ContrastTransform(_RandomAdjustment):
    _adjust = staticmethod(functional.adjust_contrast)


class SaturationTransform(_RandomAdjustment):
    _adjust = staticmethod(functional.adjust_saturation)


class HueTransform(_RandomAdjustment):
    _NEUTRAL, _LEAST = 0.0, -0.5
    _adjust = staticmethod(functional.adjust_hue)


class ColorJitter(BaseTransform):
    """Applies the four adjustments in a random order."""

    def __init__(
        self,
        brightness: Range = 0,
        contrast: Range = 0,
        saturation: Range = 0,
        hue: Range = 0,
        keys: Keys = None,
    ) -> None:
        super().__init__(keys)
        self._adjustments = (
            BrightnessTransform(brightness),
            ContrastTransform(contrast),
            SaturationTransform(saturation),
            HueTransform(hue),
        )

    def _apply_image(self, img: Any) -> Any:
        adjustments = list(self._adjustments)
        random.shuffle(adjustments)
        return Compose(adjustments)(img)
