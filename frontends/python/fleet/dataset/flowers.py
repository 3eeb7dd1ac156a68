"""Oxford's 102 kinds of flower. By default, a sample is 3 x 224 x 224 floats and the class.

As in Paddle, `train` reads the large part, which the data set's makers meant for testing.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

from fleet._reading import files_in_tar
from fleet.dataset import common, image
from fleet.dataset._matlab import read_vector
from fleet.reader import Reader, map_readers, xmap_readers

_SITE = "http://paddlemodels.bj.bcebos.com/flowers/"
_MEAN_BGR = [103.94, 116.78, 123.68]
_THREADS = 4

Mapper = Callable[[tuple[bytes, int]], Any]


def default_mapper(is_train: bool, sample: tuple[bytes, int]) -> tuple[Any, int]:
    pixels = image.load_image_bytes(sample[0])
    return image.simple_transform(pixels, 256, 224, is_train, mean=_MEAN_BGR).ravel(), sample[1]


train_mapper = functools.partial(default_mapper, True)
test_mapper = functools.partial(default_mapper, False)


def _reader(part: str, mapper: Mapper, ahead: int, use_xmap: bool, cycle: bool) -> Reader:
    files = "102flowers.tgz", "imagelabels.mat", "setid.mat"
    photos, labels, parts = (common.download(_SITE + file, "flowers") for file in files)
    classes, numbers = read_vector(labels, "labels"), list(map(int, read_vector(parts, part)))
    if strays := [number for number in numbers if not 1 <= number <= len(classes)]:
        raise ValueError(f"{parts} lists photo {strays[0]}, which has no label in {labels}")
    wanted = {f"jpg/image_{number:05}.jpg": int(classes[number - 1]) - 1 for number in numbers}

    def samples() -> Iterator[tuple[bytes, int]]:
        while True:
            for name, data in files_in_tar(photos, wanted.__contains__, "photo of this part"):
                yield data, wanted[name]
            if not cycle:
                return

    return (
        xmap_readers(mapper, samples, _THREADS, ahead) if use_xmap else map_readers(mapper, samples)
    )


def train(
    mapper: Mapper = train_mapper,
    buffered_size: int = 1024,
    use_xmap: bool = True,
    cycle: bool = False,
) -> Reader:
    return _reader("tstid", mapper, buffered_size, use_xmap, cycle)


def test(
    mapper: Mapper = test_mapper,
    buffered_size: int = 1024,
    use_xmap: bool = True,
    cycle: bool = False,
) -> Reader:
    return _reader("trnid", mapper, buffered_size, use_xmap, cycle)


def valid(mapper: Mapper = test_mapper, buffered_size: int = 1024, use_xmap: bool = True) -> Reader:
    return _reader("valid", mapper, buffered_size, use_xmap, cycle=False)
