"""The Penn Treebank. A sample is an n-gram of ids, or a sentence and its next words."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from fleet._reading import file_in_tar, reading
from fleet.dataset import common
from fleet.reader import Reader

URL = "https://dataset.bj.bcebos.com/imikolov%2Fsimple-examples.tgz"


class DataType:
    NGRAM = 1
    SEQ = 2


def _sentences(split: str) -> list[list[Any]]:
    """As in Paddle, words are bytes and the marks around a sentence are strings."""
    path, name = common.download(URL, "imikolov"), f"simple-examples/data/ptb.{split}.txt"
    with reading(f"{name} in {path}"):
        return [["<s>", *line.split(), "<e>"] for line in common.lines_of(file_in_tar(path, name))]


def build_dict(min_word_freq: int = 50) -> dict[Any, int]:
    words = itertools.chain.from_iterable(_sentences("train") + _sentences("valid"))
    return common.vocabulary(Counter(words), min_word_freq)


def _reader(split: str, ids: Mapping[Any, int], n: int, data_type: int) -> Reader:
    if data_type not in (DataType.NGRAM, DataType.SEQ) or (data_type == DataType.NGRAM and n < 1):
        raise ValueError("data_type must be DataType.SEQ, or DataType.NGRAM with an n of 1 or more")
    sentences = [[ids.get(word, ids["<unk>"]) for word in words] for words in _sentences(split)]

    def samples() -> Iterator[tuple[Any, ...]]:
        for sentence in sentences:
            if data_type == DataType.NGRAM:
                yield from zip(*(sentence[start:] for start in range(n)), strict=False)
            elif n <= 0 or len(sentence) - 1 <= n:
                yield sentence[:-1], sentence[1:]

    return samples


def train(word_idx: Mapping[Any, int], n: int, data_type: int = DataType.NGRAM) -> Reader:
    """With `DataType.SEQ`, an `n` above 0 is the greatest length."""
    return _reader("train", word_idx, n, data_type)


def test(word_idx: Mapping[Any, int], n: int, data_type: int = DataType.NGRAM) -> Reader:
    return _reader("valid", word_idx, n, data_type)
