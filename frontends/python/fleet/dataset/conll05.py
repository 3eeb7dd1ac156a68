"""The test set of CoNLL 2005, for semantic roles.

A sample is nine lists of one length: the words, the five words around the verb, the verb, a mark
on those five words, and the tags.
"""

import gzip
import itertools
from collections.abc import Iterator, Sequence

from fleet._reading import file_in_tar, reading
from fleet.dataset import common
from fleet.reader import Reader

_SITE = "http://paddlemodels.bj.bcebos.com/conll05st"
UNK_IDX = 0


def _file(name: str) -> str:
    return common.download(_SITE + name, "conll05st")


def _lines(name: str) -> list[str]:
    return common.text_lines(_file(f"%2F{name}Dict.txt"))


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
        name = f"conll05st-release/test.wsj/{kind}/test.wsj.{kind}.gz"
        with reading(f"{name} in {path}"):
            return gzip.decompress(file_in_tar(path, name)).decode("utf-8-sig").splitlines()

    pairs = itertools.zip_longest(lines("words"), lines("props"), fillvalue="")
    rows = (f"{word} {marks}".split() for word, marks in pairs)
    sentences = (list(own) for is_sentence, own in itertools.groupby(rows, bool) if is_sentence)
    for number, sentence in enumerate(sentences, 1):
        if len({len(row) for row in sentence}) > 1 or len(sentence[0]) < 2:
            raise ValueError(f"{path}: the words of sentence {number} do not fit its marks")
        words, lemmas, *columns = zip(*sentence, strict=True)
        verbs = [lemma for lemma in lemmas if lemma != "-"]
        for verb, brackets in zip(verbs, columns, strict=False):
            yield words, verb, list(_tags(brackets))


def test() -> Reader:
    word_ids, verb_ids, tag_ids = get_dict()
    path = _file("/conll05st-tests.tar.gz")

    def samples() -> Iterator[tuple[list[int], ...]]:
        for words, verb, tags in _propositions(path):
            if "B-V" not in tags or verb not in verb_ids or not tag_ids.keys() >= set(tags):
                raise ValueError(
                    f"{path}: the verb '{verb}' in '{' '.join(words)}' has no mark, or the"
                    " dictionaries lack it or one of its tags"
                )
            at, length = tags.index("B-V"), len(words)
            padded = [word_ids.get(word, UNK_IDX) for word in ("bos", "bos", *words, "eos", "eos")]
            repeated = [[own] * length for own in (*padded[at : at + 5], verb_ids[verb])]
            marks = [int(abs(position - at) <= 2) for position in range(length)]
            yield padded[2:-2], *repeated, marks, [tag_ids[tag] for tag in tags]

    return samples
