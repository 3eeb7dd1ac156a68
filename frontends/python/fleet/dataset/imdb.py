"""Reviews of films. A sample is the ids of the words, and 0 for praise or 1 for blame."""

import codecs
import itertools
import re
import string
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from fleet._reading import files_in_tar
from fleet.dataset import common
from fleet.reader import Reader, cache

URL = "https://dataset.bj.bcebos.com/imdb%2FaclImdb_v1.tar.gz"


def tokenize(pattern: re.Pattern[str]) -> Iterator[list[bytes]]:
    """The words of each file whose name matches, in lower case and without punctuation."""
    path = common.download(URL, "imdb")
    for _, data in files_in_tar(path, pattern.match, f"file like {pattern.pattern}"):
        text = data.removeprefix(codecs.BOM_UTF8).lower()
        yield text.translate(None, string.punctuation.encode()).split()


def build_dict(pattern: re.Pattern[str], cutoff: int) -> dict[Any, int]:
    return common.vocabulary(Counter(itertools.chain.from_iterable(tokenize(pattern))), cutoff)


def _files(split: str, verdict: str) -> re.Pattern[str]:
    return re.compile(rf"aclImdb/({split})/({verdict})/.*\.txt$")


def word_dict() -> dict[Any, int]:
    return build_dict(_files("train|test", "pos|neg"), 150)


def _reader(split: str, ids: Mapping[Any, int]) -> Reader:
    return cache(
        lambda: (
            ([ids.get(word, ids["<unk>"]) for word in words], label)
            for label, verdict in enumerate(("pos", "neg"))
            for words in tokenize(_files(split, verdict))
        )
    )


def train(word_idx: Mapping[Any, int]) -> Reader:
    return _reader("train", word_idx)


def test(word_idx: Mapping[Any, int]) -> Reader:
    return _reader("test", word_idx)
