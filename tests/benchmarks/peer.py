"""What the peers' programs share: their flags, their inputs, and the loop that is timed."""

import argparse
import itertools
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, SupportsFloat

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file
from workloads import BATCHES_FILE, WEIGHTS_FILE, WORKLOADS

Arrays = dict[str, NDArray[Any]]
Step = Callable[[], SupportsFloat]


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--model", choices=WORKLOADS, required=True)
    parser.add_argument("--inputs", type=Path, required=True, help="Fleet's weights, and batches")
    return parser


def timed_argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argument_parser(description)
    parser.add_argument("--iterations", type=int, required=True)
    parser.add_argument("--skip_batch_num", type=int, required=True)
    parser.add_argument("--metrics", type=Path, required=True)
    return parser


def load(inputs: Path) -> tuple[Arrays, list[Arrays]]:
    """The initial weights and the batches."""
    with np.load(inputs / BATCHES_FILE) as file:
        columns = dict(file)
    batches = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return load_file(inputs / WEIGHTS_FILE), batches


def train(set_up: Callable[[], Step], iterations: int, skipped: int) -> list[dict[str, Any]]:
    """Returns lines like those of fleet-train's --metrics. Setting up counts in the first step."""
    lines: list[dict[str, Any]] = []
    ends = [time.perf_counter()]
    step = set_up()
    for number in range(iterations):
        lines.append({"step": number + 1, "loss": float(step())})
        ends.append(time.perf_counter())
    seconds = [end - start for start, end in itertools.pairwise(ends)]
    summary = {
        "ms_per_step": 1000 * statistics.median(seconds[skipped:]),
        "mean_ms_per_step": 1000 * statistics.mean(seconds[skipped:]),
        "first_step_s": seconds[0],
    }
    return [*lines, {"summary": summary}]


def report(path: Path, lines: list[dict[str, Any]]) -> None:
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
