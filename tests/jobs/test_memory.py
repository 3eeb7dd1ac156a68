"""Running out of memory names what needs it, and how much."""

import re
from pathlib import Path

import pytest
from harness import TRAIN, refusal
from limits import unsanitized

pytestmark = unsanitized
LIMITED = ["prlimit", f"--as={1200 << 20}", TRAIN, "--threads", 1, "--iterations", 1]


def test_rows_that_do_not_fit():
    Path("rows.csv").write_text("1" + ",1" * 39)
    flags = ["--model", "ctr", "--is_distributed", "--data_path", "rows.csv"]
    message = refusal(*LIMITED, *flags, "--pipe_command", 'yes "$(cat)"', MALLOC_ARENA_MAX="1")
    rows, size = re.search(
        r"memory: loading (\d+) rows, .*rows.csv, needs (\d+) MiB", message
    ).groups()
    assert int(size) == pytest.approx(int(rows) * (13 * 4 + 27 * 8) / 2**20, abs=1)


def test_text_that_does_not_fit():
    Path("characters.txt").write_text("a\n")
    Path("book.txt").write_text(("a" * 9999 + "\n") * 8000)
    flags = ["--model", "gru_lm", "--model_size", "tiny", "--vocab_path", "characters.txt"]
    message = refusal(*LIMITED, *flags, "--data_path", "book.txt", MALLOC_ARENA_MAX="1")
    assert re.search(r"book.txt: out of memory: the array of tokens needs \d+ MiB", message)


def test_a_variable_that_does_not_fit():
    flags = ["--model", "gru_lm", "--vocab_size", 2_000_000, "--use_fake_data"]
    message = refusal(*LIMITED, *flags, MALLOC_ARENA_MAX="1")
    assert re.search(r"variable '.+': out of memory: .* 200\] needs 1526 MiB", message)


def test_a_batch_that_does_not_fit():
    flags = ["--model", "mnist", "--use_fake_data", "--batch_size", 40_000]
    message = refusal(*LIMITED, *flags, MALLOC_ARENA_MAX="1")
    assert re.search(r"out of memory: a step on 40000 samples needs \d+ MiB", message)
