"""Measures how compiling grows with a model and a job, and a step with its batch."""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from batches import CTR_BATCHES, clicks
from measuring import (
    cpus_by_preference,
    execute,
    hardware,
    in_turns,
    parse_with_shared_flags,
    train,
)
from report import markdown
from workloads import MAIN_WORKLOADS, ROWS_FILE, WORKLOADS, Workload, python_command


def timed(command: list[str], folder: Path) -> tuple[float, float]:
    """Seconds and MiB, with an empty kernel cache."""
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as cache:
        _, peak_mib = execute(command, folder, {"FLEET_CACHE_DIR": cache})
    return time.perf_counter() - start, peak_mib


def compiling(args: argparse.Namespace, folder: Path) -> Iterator[list[str]]:
    fleet = [str(args.fleet_train), "--device", "CPU", "--use_fake_data"]
    plan = ["--emit_plan", "plan"]

    def of_program(model: str, size: int) -> list[list[str]]:
        written = python_command(args.fleet_train, "programs.py", model, "program.mlir", str(size))
        return [written, [*fleet, "--program", "program.mlir", *plan]]

    def of_job(trainers: int, *flags: str) -> list[list[str]]:
        return [[*fleet, *flags, "--worker_num", str(trainers), *plan]]

    resnet, ctr = WORKLOADS["resnet"].model_flags, ["--model", "ctr", "--server_num", "2"]
    cases = {
        "Transformer, 12 and 120 layers": [of_program("vit", size) for size in (12, 120)],
        "40 and 400 slots": [of_program("slots", size) for size in (40, 400)],
        "ResNet-32, 2 and 1,024 trainers": [of_job(size, *resnet) for size in (2, 1024)],
        "CTR-DNN on 2 servers, 2 and 1,024 trainers": [of_job(size, *ctr) for size in (2, 1024)],
    }
    for title, sizes in cases.items():
        rounds = [
            [[timed(command, folder) for command in commands] for _ in range(args.rounds)]
            for commands in sizes
        ]
        seconds = [statistics.median(sum(s for s, _ in each) for each in size) for size in rounds]
        peaks = [max(mib for _, mib in size[0]) for size in rounds]
        yield [
            title,
            *[f"{s:.1f}" for s in seconds],
            f"{seconds[1] / seconds[0]:.1f}",
            *[f"{mib:.0f}" for mib in peaks],
        ]


def stepping(args: argparse.Namespace, folder: Path) -> Iterator[list[str]]:
    clicks(CTR_BATCHES * 10 * WORKLOADS["ctr"].batch_size, folder / ROWS_FILE)
    for name in MAIN_WORKLOADS:
        steps = args.iterations or (CTR_BATCHES if name in ("mnist", "ctr") else 4)
        flags = f"--device CPU --iterations {steps} --skip_batch_num 1 --threads {args.threads}"
        small = WORKLOADS[name]
        times: dict[Workload, list[float]] = {
            small: [],
            replace(small, batch_size=10 * small.batch_size): [],
        }
        for _, workload in in_turns(list(times), args.rounds):
            command = [str(args.fleet_train), *workload.fleet_flags(folder), *flags.split()]
            times[workload].append(train(command, folder, {}).summary["ms_per_step"])
        usual, large = map(statistics.median, times.values())
        yield [small.title, f"{usual:.0f}", f"{large:.0f}", f"{large / usual:.1f}"]


def main() -> None:
    args = parse_with_shared_flags(argparse.ArgumentParser(description=__doc__), 2)
    os.sched_setaffinity(0, cpus_by_preference()[: args.threads])
    with tempfile.TemporaryDirectory(prefix="fleet-scaling-") as scratch:
        heads = ["Compiling", "Small, s", "Large, s", "Ratio", "Small, MiB", "Large, MiB"]
        print(markdown(heads, 1, list(compiling(args, Path(scratch)))), end="\n\n", flush=True)
        heads = ["Workload", "ms per step", "At ten times the batch", "Ratio"]
        print(markdown(heads, 1, list(stepping(args, Path(scratch)))), hardware(), sep="\n\n")


if __name__ == "__main__":
    main()
