"""Single operations, each written for Fleet and for PyTorch, at a small and a large size.

A function gets its framework's module, and then its inputs.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Function = Callable[..., Any]


@dataclass(frozen=True)
class Positions:
    """An int64 input whose elements are below `limit`."""

    shape: tuple[int, ...]
    limit: int


Inputs = list[tuple[int, ...] | Positions]


@dataclass(frozen=True)
class Operation:
    small: Inputs
    large: Inputs
    in_fleet: Function
    in_torch: Function | None = None  # Null if PyTorch spells it as Fleet does.


def rows(function: Function, in_torch: Function | None = None) -> Operation:
    return Operation([(32, 128)], [(1024, 2048)], function, in_torch)


def attention(m: Any, q: Any, k: Any, v: Any) -> Any:
    return m.nn.functional.softmax(m.einsum("bhqd,bhkd->bhqk", q, k) * 0.125, -1) @ v


def grouped_in_torch(m: Any, q: Any, k: Any, v: Any) -> Any:
    by_head = [x.transpose(1, 2) for x in (q, k, v)]
    attend = m.nn.functional.scaled_dot_product_attention
    return attend(*by_head, is_causal=True, enable_gqa=True).transpose(1, 2)


def biased_in_torch(m: Any, q: Any, k: Any, v: Any, bias: Any) -> Any:
    by_head = [x.transpose(1, 2) for x in (q, k, v)]
    return m.nn.functional.scaled_dot_product_attention(*by_head, bias).transpose(1, 2)


def rms_norm(m: Any, x: Any, scale: Any) -> Any:
    return x * m.rsqrt((x * x).mean(-1, True) + 1e-6) * scale


IMAGES: tuple[Inputs, Inputs] = [(4, 16, 16, 16)], [(16, 64, 64, 64)]

OPERATIONS = {
    "top 50": Operation([(8, 1000)], [(256, 20_000)], lambda m, x: m.topk(x, 50)[0]),
    "attention by hand": Operation([(4, 4, 32, 16)] * 3, [(16, 8, 256, 64)] * 3, attention),
    "DLRM's product": Operation(
        [(64, 27, 16)],
        [(2048, 27, 128)],
        lambda m, x: m.matmul(x, x, transpose_y=True),
        lambda m, x: x @ x.mT,
    ),
    "log_softmax over channels": Operation(*IMAGES, lambda m, x: m.nn.functional.log_softmax(x, 1)),
    "transposed convolution": Operation(
        [(4, 16, 8, 8), (16, 8, 4, 4)],
        [(16, 128, 32, 32), (128, 64, 4, 4)],
        lambda m, x, w: m.nn.functional.conv2d_transpose(x, w, None, 2, 1),
        lambda m, x, w: m.nn.functional.conv_transpose2d(x, w, None, 2, 1),
    ),
    "1-D convolution": Operation(
        [(4, 16, 64), (16, 16, 3)],
        [(32, 128, 1024), (128, 128, 3)],
        lambda m, x, w: m.nn.functional.conv1d(x, w, None, 1, 1),
    ),
    "3-D convolution": Operation(
        [(2, 4, 8, 8, 8), (8, 4, 3, 3, 3)],
        [(4, 32, 16, 32, 32), (32, 32, 3, 3, 3)],
        lambda m, x, w: m.nn.functional.conv3d(x, w, None, 1, 1),
    ),
    "batched product": Operation(
        [(8, 32, 32)] * 2, [(64, 256, 256)] * 2, lambda m, x, y: m.matmul(x, y)
    ),
    "grouped queries": Operation(
        [(2, 32, 8, 16), (2, 32, 2, 16), (2, 32, 2, 16)],
        [(4, 512, 16, 64), (4, 512, 4, 64), (4, 512, 4, 64)],
        lambda m, *x: m.nn.functional.scaled_dot_product_attention(*x, is_causal=True),
        grouped_in_torch,
    ),
    "attention with a bias": Operation(
        [*[(2, 32, 4, 16)] * 3, (1, 4, 32, 32)],
        [*[(8, 256, 8, 64)] * 3, (1, 8, 256, 256)],
        lambda m, *x: m.nn.functional.scaled_dot_product_attention(*x),
        biased_in_torch,
    ),
    "sort": rows(lambda m, x: m.sort(x), lambda m, x: m.sort(x)[0]),
    "cumsum": rows(lambda m, x: m.cumsum(x, 1)),
    "sin": rows(lambda m, x: m.sin(x)),
    "tan": rows(lambda m, x: m.tan(x)),
    "flip": rows(lambda m, x: m.flip(x, [1])),
    "strided slice": rows(lambda m, x: x[:, 1::2]),
    "gather along an axis": Operation(
        [(32, 128), Positions((32, 64), 128)],
        [(1024, 2048), Positions((1024, 1024), 2048)],
        lambda m, x, at: m.take_along_axis(x, at, 1),
        lambda m, x, at: m.gather(x, 1, at),
    ),
    "scatter along an axis": Operation(
        [(32, 128), Positions((32, 64), 128), (32, 64)],
        [(1024, 2048), Positions((1024, 1024), 2048), (1024, 1024)],
        lambda m, x, at, values: m.put_along_axis(x, at, values, 1, "add"),
        lambda m, x, at, values: m.scatter_add(x, 1, at, values),
    ),
    "index_select": Operation(
        [(8, 64, 32), Positions((48,), 64)],
        [(64, 512, 128), Positions((384,), 512)],
        lambda m, x, at: m.index_select(x, at, 1),
        lambda m, x, at: m.index_select(x, 1, at),
    ),
    "group norm": Operation(*IMAGES, lambda m, x: m.nn.functional.group_norm(x, 4)),
    "instance norm": Operation(*IMAGES, lambda m, x: m.nn.functional.instance_norm(x)),
    "RMS norm": Operation(
        [(32, 128), (128,)],
        [(2048, 1024), (1024,)],
        rms_norm,
        lambda m, x, scale: m.nn.functional.rms_norm(x, scale.shape, scale, 1e-6),
    ),
}
