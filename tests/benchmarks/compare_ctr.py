"""Times fleet-train's CTR model beside PyTorch or Paddle, on Criteo's rows, as a Markdown table.

Every measurement is a job of its own, pinned to the same cores, and the contenders take turns in
each round. A turn times steps at a large batch. Then, in a new job with the round's seed, it trains
one pass at a small batch and takes the test AUC. Start-up and loading are not timed.
"""

import argparse
import os
import signal
import statistics
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from measuring import (
    FLEET,
    RunError,
    cache_variables,
    cpus_by_preference,
    hardware,
    in_turns,
    median_and_range,
    paddle_variables,
    parse_with_shared_flags,
    python_of,
    table_row,
    train,
    version_in,
)
from workloads import HERE

TIMED_BATCH_SIZE = 1000
TESTED_BATCH_SIZE = 100
ITERATIONS = 240
MIN_ITERATIONS = 6  # Both sides leave the first five steps out of the median.
TRAIN_FILE, TEST_FILE = "train.tsv.gz", "test.tsv.gz"
PEERS = {"local": "PyTorch", "servers": "Paddle"}
ALONE = f"{FLEET} alone"


@dataclass
class Contender:
    """One way to train the model, and what has been measured of it."""

    name: str
    command: list[str]
    threads: int | None
    tested: bool = True
    ms_per_step: list[float] = field(default_factory=list)
    examples_per_s: list[float] = field(default_factory=list)
    test_auc: list[float] = field(default_factory=list)

    @property
    def speed(self) -> float:
        return statistics.median(self.examples_per_s)

    def measure(self, args: argparse.Namespace, folder: Path, seed: int) -> None:
        def run(batch_size: int, *flags: str) -> dict[str, float]:
            command = [*self.command, "--data_path", str(args.data / TRAIN_FILE)]
            command += ["--batch_size", str(batch_size), "--seed", str(seed), *flags]
            variables = cache_variables(folder / "cache")
            if self.threads:
                command += ["--threads", str(self.threads)]
                variables["OMP_NUM_THREADS"] = str(self.threads)
            try:
                return train(command, folder, variables).summary
            except RunError as error:
                sys.exit(str(error))

        summary = run(TIMED_BATCH_SIZE, "--iterations", str(args.iterations or ITERATIONS))
        self.ms_per_step.append(summary["ms_per_step"])
        self.examples_per_s.append(summary["examples_per_s"])
        if self.tested and not args.no_test:
            test = ["--with_test", "--test_data_path", str(args.data / TEST_FILE)]
            self.test_auc.append(run(TESTED_BATCH_SIZE, "--pass_num", "1", *test)["test_auc"])


def with_server(args: argparse.Namespace, command: list[str]) -> list[str]:
    """The command as one server and one trainer. Paddle reads fleetrun's variables too."""
    launcher = [str(args.fleet_train.with_name("fleetrun")), "--log_dir", "roles"]
    return [*launcher, "--server_num", "1", "--worker_num", "1", *command]


def fleet_contenders(args: argparse.Namespace) -> list[Contender]:
    fleet = [str(args.fleet_train), "--model", "ctr"]
    jobs = [
        Contender(
            f"{FLEET} with a server, {mode}",
            with_server(args, [*fleet, "--sync_mode", mode]),
            args.job_threads,
        )
        for mode in ("sync", "async")
    ]
    return [Contender(ALONE, fleet, args.threads), *jobs] if args.suite == "local" else jobs


def peer_contenders(args: argparse.Namespace) -> list[Contender]:
    if args.suite == "local":
        torch = [sys.executable, str(HERE / "torch_ctr.py")]
        return [
            Contender("PyTorch eager", torch, args.threads),
            # A test would compile again for its batch, only to repeat eager's AUC.
            Contender("PyTorch compiled", [*torch, "--compile"], args.threads, tested=False),
        ]
    # Paddle's threads each train on batches of their own, and OpenMP's would only fight them.
    variables = paddle_variables() | {"OMP_NUM_THREADS": "1"}
    settings = [f"{name}={value}" for name, value in variables.items()]
    script = [str(args.paddle_python), str(HERE / "paddle_ctr.py")]
    paddle = with_server(args, ["env", *settings, *script])
    return [
        Contender(f"Paddle async, {threads} thread{'s' * (threads > 1)}", paddle, threads)
        for threads in args.paddle_threads or sorted({1, args.threads, 2 * args.threads})
    ]


def table(contenders: list[Contender], peer: str) -> str:
    best_peer = max(each.speed for each in contenders if each.name.startswith(peer))
    alone = next((each.speed for each in contenders if each.name == ALONE), None)
    heads = ["Run", "Examples per s", "Range", "ms per step", "Speed-up"]
    heads += [f"Share of {ALONE}"] if alone else []
    heads += ["Test AUC", "Range"]
    lines = [table_row(heads), "|---|" + "--:|" * (len(heads) - 1)]
    for each in contenders:
        cells = [
            each.name,
            *median_and_range(each.examples_per_s, ",.0f"),
            f"{statistics.median(each.ms_per_step):.1f}",
            f"{each.speed / best_peer:.2f}x",
        ]
        if alone:
            cells.append(f"{each.speed / alone:.0%}" if each.name.startswith(FLEET) else "")
        cells += median_and_range(each.test_auc, ".3f") if each.test_auc else ["", ""]
        lines.append(table_row(cells))
    return "\n".join(lines)


def peer_version(args: argparse.Namespace) -> str:
    if args.suite == "local":
        return version_in(Path(sys.executable), "torch")
    return version_in(args.paddle_python, "paddlepaddle")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data", type=Path, required=True, help=f"a folder with {TRAIN_FILE} and {TEST_FILE}"
    )
    parser.add_argument("--suite", choices=PEERS, default="local")
    parser.add_argument("--no_fleet", action="store_true", help="run only the peer")
    parser.add_argument("--no_test", action="store_true", help="measure only the speed")
    parser.add_argument(
        "--job_threads", type=int, help="for Fleet's server and its trainer (default: their own)"
    )
    parser.add_argument(
        "--paddle_threads",
        type=int,
        nargs="+",
        help="a contender for each (default: 1, --threads and twice as many)",
    )
    parser.add_argument("--paddle_python", type=Path, default=python_of("paddle"))
    args = parse_with_shared_flags(parser, MIN_ITERATIONS)
    counts = [args.job_threads, *(args.paddle_threads or [])]
    if any(count is not None and count < 1 for count in counts):
        parser.error("--job_threads and --paddle_threads must be positive")
    args.data = args.data.resolve()
    args.paddle_python = args.paddle_python.absolute()  # Resolving would leave the environment.
    needed = [args.data / TRAIN_FILE, args.data / TEST_FILE]
    for path in [*needed, args.paddle_python] if args.suite == "servers" else needed:
        if not path.is_file():
            parser.error(f"{path} does not exist")
    return args


def main() -> None:
    args = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the job is stopped.
    peer, version = PEERS[args.suite], peer_version(args)
    os.sched_setaffinity(0, cpus_by_preference()[: args.threads])
    contenders = ([] if args.no_fleet else fleet_contenders(args)) + peer_contenders(args)
    with tempfile.TemporaryDirectory(prefix="fleet-benchmark-") as scratch:
        for turn, (number, contender) in in_turns(list(enumerate(contenders)), args.rounds):
            print(f"round {turn} of {args.rounds}: {contender.name}", file=sys.stderr)
            contender.measure(args, Path(scratch, str(number)), seed=turn)
    print(table(contenders, peer))
    print(
        f"\n{hardware()}, {args.threads} cores for each job; {peer} {version}.\n"
        f"Figures are the median and range of {args.rounds} rounds. Speeds are at batch "
        f"{TIMED_BATCH_SIZE}, and the AUC is after one pass at batch {TESTED_BATCH_SIZE}. "
        f"Speed-up is in examples per second, over {peer}'s best run."
    )
    if args.suite == "servers":
        print("Paddle's ms per step is the whole time over all its threads' steps, not a median.")


if __name__ == "__main__":
    main()
