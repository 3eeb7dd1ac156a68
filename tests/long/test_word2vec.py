"""word2vec on Penn Treebank."""

import gzip
from collections import Counter

import numpy as np
import pytest
from harness import ALONE, SERVERS, real_data
from test_sparse_models import summary_of


def words_of(file):
    with gzip.open(file, "rt") as lines:
        return [word for line in lines for word in [*line.split(), "<end>"]]


@pytest.mark.parametrize(
    ("mode", "flags"), [(ALONE, []), (SERVERS, ["--sync_mode", "geo_async"])], ids=["local", "geo"]
)
def test_word2vec_beats_a_unigram_model(mode, flags):
    folder = real_data("ptb")
    known = words_of(folder / "ptb.train.txt.gz")
    counts = Counter(known)
    unigram = -np.mean(
        [np.log(counts[w] / len(known)) for w in words_of(folder / "ptb.test.txt.gz")]
    )
    run = ["--data_path", folder, "--batch_size", 128, "--iterations", 900]
    print("unigram", unigram)
    assert summary_of(mode, "--model", "word2vec", *run, *flags)["test_loss"] < unigram - 0.05
