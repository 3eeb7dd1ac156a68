"""The test set of CoNLL 2005, for semantic roles.

A sample is nine lists of one length: the words, the five words around the verb, the verb, a mark
on those five words, and the tags.
"""

import gzip
import itertools
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from fleet.dataset import common
from fleet.reader import Reader

_SITE = "http://paddlemodels.bj.bcebos.com/conll05st"
UNK_IDX = 0


def _file(name: str) -> str:
    return common.download(_SITE + name, "conll05st")


def _lines(name: str) -> list[str]:
    return [line.strip() for line in Path(_file(f"%2F{name}Dict.txt")).read_text().splitlines()]


def get_dict() -> tuple[dict[str, int], ...]:
    """The ids of the words, of the verbs and of the tags."""
    roles = sorted({tag[2:] for tag in _lines("target") if tag.startswith(("B-", "I-"))})
    tags = [*(f"{place}-{role}" for role in roles for place in "BI"), "O"]
    lists = _lines("word"), _lines("verb"), tags
    return tuple({name: index for index, name in enumerate(names)} for names in lists)


def get_embedding() -> str:
    """The path of the trained word vectors."""
    return _file("%2Femb")


def _tags(brackets: Sequence[str]) -> Iterator[str]:
    """`(A0*`, `*`, `*)` and `*` give B-A0, I-A0, I-A0 and O."""
    inside = "O"
    for mark in brackets:
        if mark.startswith("("):
            role = mark[1:].partition("*")[0]
            inside = f"I-{role}"
            yield f"B-{role}"
        else:
            yield inside
        if mark.endswith(")"):
            inside = "O"


def _propositions(path: str) -> Iterator[tuple[Sequence[str], str, list[str]]]:
    """The words, the verb and the tags, once for each verb of each sentence."""

    def lines(kind: str) -> list[str]:
        with tarfile.open(path) as archive:
            file = archive.extractfile(f"conll05st-release/test.wsj/{kind}/test.wsj.{kind}.gz")
            return gzip.decompress(file.read() if file else b"").decode().splitlines()

    rows = (
        f"{word} {marks}".split()
        for word, marks in zip(lines("words"), lines("props"), strict=False)
    )
    for is_sentence, own in itertools.groupby(rows, bool):
        if is_sentence:
            words, lemmas, *columns = zip(*own, strict=True)
            verbs = [lemma for lemma in lemmas if lemma != "-"]
            for verb, brackets in zip(verbs, columns, strict=False):
                yield words, verb, list(_tags(brackets))


def test() -> Reader:
    word_ids, verb_ids, tag_ids = get_dict()
    path = _file("/conll05st-tests.tar.gz")

    def samples() -> Iterator[tuple[list[int], ...]]:
        for words, verb, tags in _propositions(path):
            at, length = tags.index("B-V"), len(words)
            padded = [word_ids.get(word, UNK_IDX) for word in ("bos", "bos", *words, "eos", "eos")]
            repeated = [[own] * length for own in (*padded[at : at + 5], verb_ids[verb])]
            marks = [int(abs(position - at) <= 2) for position in range(length)]
            yield padded[2:-2], *repeated, marks, [tag_ids[tag] for tag in tags]

    return samples
