"""Finds the files of data sets. Nothing here uses the network."""

import codecs
import hashlib
from collections import Counter
from os import PathLike
from pathlib import Path
from typing import Any

from fleet._reading import reading

DATA_HOME = str(Path("~/.cache/paddle/dataset").expanduser())


def md5file(fname: str | PathLike[str]) -> str:
    digest = hashlib.md5(usedforsecurity=False)
    with Path(fname).open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def download(
    url: str, module_name: str, md5sum: str | None = None, save_name: str | None = None
) -> str:
    """The path at which Paddle keeps this download. The file must be there already."""
    path = Path(DATA_HOME, module_name, save_name or url.rpartition("/")[2])
    if not path.is_file():
        raise FileNotFoundError(f"Fleet does not download this data set; save {url} as {path}")
    if md5sum is not None and (found := md5file(path)) != md5sum:
        raise ValueError(f"the MD5 sum of {path} is {found}, not {md5sum}")
    return str(path)


def lines_of(data: bytes) -> list[bytes]:
    """Without the white space around each, and without blank lines at the end."""
    lines = data.removeprefix(codecs.BOM_UTF8).rstrip().splitlines()
    if not lines:
        raise ValueError("the file is empty")
    return [line.strip() for line in lines]


def text_lines(path: str) -> list[str]:
    with reading(path):
        return [line.decode() for line in lines_of(Path(path).read_bytes())]


def vocabulary(counts: Counter[Any], cutoff: int) -> dict[Any, int]:
    """The words that occur over `cutoff` times, the most frequent first, and then `<unk>`."""
    frequent = [word for word in counts if counts[word] > cutoff]
    frequent.sort(
        key=lambda word: (-counts[word], word if isinstance(word, bytes) else word.encode())
    )
    return {word: index for index, word in enumerate([*frequent, "<unk>"])}
