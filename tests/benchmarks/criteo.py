"""What the CTR model's peers share: its sizes, Criteo's rows, the AUC and fleet-train's flags."""

import argparse
import gzip
import json
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

INTEGERS = 13
CATEGORIES = 26
TABLE_ROWS = 1_000_001
EMBEDDING_SIZE = 10
EMBEDDING_RANGE = 0.01
WIDTHS = [CATEGORIES * EMBEDDING_SIZE + INTEGERS, 400, 400, 400, 2]
LEARNING_RATE = 0.001
WARM_UP_STEPS = 5  # As fleet-train's --skip_batch_num.


@dataclass(frozen=True)
class Rows:
    labels: NDArray[np.int64]
    dense: NDArray[np.float32]
    ids: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, places: NDArray[np.int64]) -> "Rows":
        return Rows(self.labels[places], self.dense[places], self.ids[places])


def read(path: Path) -> Rows:
    """Parses gzipped rows. A missing integer is 0, and a missing category is one of its own."""
    labels, integers, ids = [], [], []
    with gzip.open(path, "rt") as lines:
        for number, line in enumerate(lines, 1):
            label, *fields = line.rstrip("\n").split("\t")
            if label not in ("0", "1") or len(fields) != INTEGERS + CATEGORIES:
                raise SystemExit(f"{path}:{number}: expected a label, 13 integers, 26 categories")
            labels.append(int(label))
            integers.append([max(int(field or 0), 0) for field in fields[:INTEGERS]])
            keys = (f"{column}:{field}" for column, field in enumerate(fields[INTEGERS:]))
            ids.append([zlib.crc32(key.encode()) % TABLE_ROWS for key in keys])
    if not labels:
        raise SystemExit(f"{path} has no rows")
    return Rows(np.array(labels), np.log1p(integers).astype(np.float32), np.array(ids))


def training_rows(args: argparse.Namespace) -> Rows:
    """The rows of all the steps, in order: whole batches, shuffled anew for each pass."""
    rows = read(args.data_path)
    per_pass = len(rows) // args.batch_size
    if per_pass == 0:
        raise SystemExit(f"{args.data_path} has fewer rows than a batch")
    steps = args.iterations or args.pass_num * per_pass
    if steps <= WARM_UP_STEPS:
        raise SystemExit(f"{steps} steps are too few: the first {WARM_UP_STEPS} are not timed")
    random = np.random.default_rng(args.seed)
    passes = [
        random.permutation(len(rows))[: per_pass * args.batch_size]
        for _ in range(0, steps, per_pass)
    ]
    return rows.take(np.concatenate(passes)[: steps * args.batch_size])


def auc(labels: NDArray[np.int64], scores: NDArray[np.float32]) -> float:
    """The chance that a click scores above a row without one. A tie counts as half."""
    clicks, others = scores[labels == 1], np.sort(scores[labels == 0])
    below = np.searchsorted(others, clicks, "left") + np.searchsorted(others, clicks, "right")
    return float(below.mean() / (2 * len(others)))


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data_path", type=Path, required=True)
    parser.add_argument("--test_data_path", type=Path, help="needed by --with_test")
    parser.add_argument("--with_test", action="store_true")
    parser.add_argument("--batch_size", type=int, required=True)
    parser.add_argument("--pass_num", type=int, default=1)
    parser.add_argument("--iterations", type=int, help="steps in all, in place of --pass_num")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--metrics", type=Path, required=True)
    return parser


def report(path: Path, summary: dict[str, float]) -> None:
    path.write_text(json.dumps({"summary": summary}) + "\n")
