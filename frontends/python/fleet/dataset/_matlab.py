"""Reads the vectors of a little-endian MAT file of version 5."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleet._reading import reading

_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_NUMBERS = {1: "i1", 2: "u1", 3: "<i2", 4: "<u2", 5: "<i4", 6: "<u4", 7: "<f4", 9: "<f8", 12: "<i8"}


def _elements(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The type and the content of each element."""
    at = 0
    while at < len(data):
        kind, size = struct.unpack_from("<II", data, at)
        if kind >> 16 == 0 and at + 8 + size > len(data):
            raise EOFError("it ends within an element")
        if small := kind >> 16:  # Up to four bytes lie in the tag itself.
            yield kind & 0xFFFF, data[at + 4 : at + 4 + small]
            size = 0
        elif kind == _COMPRESSED:
            yield from _elements(zlib.decompress(data[at + 8 : at + 8 + size]))
        else:
            yield kind, data[at + 8 : at + 8 + size]
            size += -size % 8
        at += 8 + size


def read_vector(path: str, name: str) -> NDArray[Any]:
    data = Path(path).read_bytes()
    if data[_HEADER_BYTES - 4 : _HEADER_BYTES] != b"\x00\x01IM":
        raise ValueError(f"{path} is not a little-endian MAT file of version 5")
    with reading(path):
        for kind, content in _elements(data[_HEADER_BYTES:]):
            # They are the flags, the shape, the name and the values.
            parts = list(_elements(content)) if kind == _MATRIX else []
            if len(parts) == 4 and parts[2][1] == name.encode() and parts[3][0] in _NUMBERS:
                return np.frombuffer(parts[3][1], _NUMBERS[parts[3][0]])
    raise ValueError(f"{path} has no vector '{name}'")
