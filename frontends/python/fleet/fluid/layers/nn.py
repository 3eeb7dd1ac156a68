"""The layers of networks."""

from collections.abc import Sequence as _Sequence
from typing import Any as _Any

from fleet._core import Variable
from fleet._core import layers as _layers
from fleet.fluid.layers.tensor import _unseeded
from fleet.nn import functional as _functional
from fleet.nn.functional import (
    affine_grid,
    label_smooth,
    maxout,
    pixel_shuffle,
    temporal_shift,
    unfold,
)
from fleet.static.nn import (
    batch_norm,
    bilinear_tensor_product,
    conv2d,
    conv2d_transpose,
    conv3d,
    conv3d_transpose,
    data_norm,
    group_norm,
    instance_norm,
    layer_norm,
    prelu,
    row_conv,
    spectral_norm,
)
from fleet.tensor._arguments import Name as _Name
from fleet.tensor._arguments import refuse as _refuse


def _pooling(sides: int, usual_format: str) -> _Any:
    def layer(
        input: Variable,
        pool_size: _Any = -1,
        pool_type: str = "max",
        pool_stride: _Any = 1,
        pool_padding: _Any = 0,
        global_pooling: bool = False,
        use_cudnn: bool = True,
        ceil_mode: bool = False,
        name: _Name = None,
        exclusive: bool = True,
        data_format: str = usual_format,
    ) -> Variable:
        if pool_type not in ("max", "avg"):
            _refuse(f"pool{sides}d", f"pool_type must be 'max' or 'avg', not {pool_type!r}")
        if global_pooling:
            first = 2 if data_format.startswith("NC") else 1
            reduce = _layers.reduce_max if pool_type == "max" else _layers.reduce_mean
            pool_size, pool_padding = input.shape[first : first + sides], 0
            if -1 in pool_size:
                return reduce(input, list(range(first, first + sides)), True, name)
        options: dict[str, _Any] = {"exclusive": exclusive} if pool_type == "avg" else {}
        options |= {"ceil_mode": ceil_mode, "data_format": data_format, "name": name}
        pool = getattr(_functional, f"{pool_type}_pool{sides}d")
        result: Variable = pool(input, pool_size, pool_stride, pool_padding, **options)
        return result

    return layer


pool2d, pool3d = _pooling(2, "NCHW"), _pooling(3, "NCDHW")


def dropout(
    x: Variable,
    dropout_prob: float,
    is_test: bool | None = None,
    seed: int | None = None,
    name: _Name = None,
    dropout_implementation: str = "downgrade_in_infer",
) -> Variable:
    _unseeded("dropout", seed)
    mode = dropout_implementation
    return _layers.dropout(x, dropout_prob, bool(is_test), dropout_implementation=mode, name=name)


def softmax(
    input: Variable, use_cudnn: bool = True, name: _Name = None, axis: int = -1
) -> Variable:
    if not isinstance(use_cudnn, bool):
        _refuse("softmax", f"use_cudnn must be a bool, not {use_cudnn!r}; give axis=", TypeError)
    return _layers.softmax(input, axis=axis, name=name)


def lrn(
    input: Variable,
    n: int = 5,
    k: float = 1.0,
    alpha: float = 1e-4,
    beta: float = 0.75,
    name: _Name = None,
    data_format: str = "NCHW",
) -> Variable:
    """`alpha` multiplies the sum of the squares, and not their mean."""
    return _functional.local_response_norm(input, n, alpha * n, beta, k, data_format, name)


def pad2d(
    input: Variable,
    paddings: _Sequence[int] = (0, 0, 0, 0),
    mode: str = "constant",
    pad_value: float = 0.0,
    data_format: str = "NCHW",
    name: _Name = None,
) -> Variable:
    top, bottom, left, right = paddings
    mode = "replicate" if mode == "edge" else mode
    return _functional.pad(input, [left, right, top, bottom], mode, pad_value, data_format, name)


def image_resize(
    input: Variable,
    out_shape: _Any = None,
    scale: _Any = None,
    name: _Name = None,
    resample: str = "BILINEAR",
    actual_shape: Variable | None = None,
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: str = "NCHW",
) -> Variable:
    size = out_shape if actual_shape is None else actual_shape
    if resample == "NEAREST" and align_corners:
        size = [int(side * scale) for side in input.shape[2:]] if size is None else size
        if data_format != "NCHW":
            _refuse("resize_nearest", "with align_corners, the data_format must be 'NCHW'")
        height, width = map(int, size)
        return _layers.resize(input, (height, width), False, True, name=name)
    settings = resample.lower(), align_corners, align_mode, data_format, name
    return _functional.interpolate(input, size, scale if size is None else None, *settings)


def resize_bilinear(
    input: Variable,
    out_shape: _Any = None,
    scale: _Any = None,
    name: _Name = None,
    actual_shape: Variable | None = None,
    align_corners: bool = True,
    align_mode: int = 1,
    data_format: str = "NCHW",
) -> Variable:
    settings = actual_shape, align_corners, align_mode, data_format
    return image_resize(input, out_shape, scale, name, "BILINEAR", *settings)


def resize_nearest(
    input: Variable,
    out_shape: _Any = None,
    scale: _Any = None,
    name: _Name = None,
    actual_shape: Variable | None = None,
    align_corners: bool = True,
    data_format: str = "NCHW",
) -> Variable:
    settings = actual_shape, align_corners, 1, data_format
    return image_resize(input, out_shape, scale, name, "NEAREST", *settings)


def grid_sampler(x: Variable, grid: Variable, name: _Name = None) -> Variable:
    return _functional.grid_sample(x, grid, name=name)


def shuffle_channel(x: Variable, group: int, name: _Name = None) -> Variable:
    return _functional.channel_shuffle(x, group, name=name)
