"""Times fleet-train beside PyTorch and prints a Markdown table.

Every measurement is a process of its own, pinned to the same cores. The contenders take turns in
each round, so that a slow spell of the machine falls on all of them. A one-off run before the
rounds starts each from an empty kernel cache and gives the cold first step; the rounds reuse that
cache, so no compiler's memory counts in the peak.
"""

import argparse
import importlib.metadata
import json
import os
import platform
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

HERE = Path(__file__).resolve().parent
FLEET = "Fleet"
BATCH_SIZE = 128
MIN_ITERATIONS = 6  # Both sides leave the first five steps out of the median.

T = TypeVar("T")


@dataclass(frozen=True)
class Workload:
    fleet_flags: list[str]
    iterations: int


WORKLOADS = {
    "mnist": Workload([], iterations=200),
    "resnet": Workload(["--data_set", "cifar10"], iterations=25),
}

SUITES = {
    "alone": "one process, in float32",
    "ranks": "a process for each thread, in float32, beside DDP",
    "strategies": "one process, beside autocast to bfloat16",
}

TORCH_MODES = {
    "eager": [],
    "eager-channels-last": ["--channels_last"],
    "compiled": ["--compile"],
    "compiled-channels-last": ["--compile", "--channels_last"],
}


@dataclass(frozen=True)
class Measurement:
    ms_per_step: float
    first_step_s: float
    peak_mib: float


def train(command: list[str], folder: Path, threads: int | None) -> tuple[dict[str, float], float]:
    """Runs a training command in a folder. Returns its summary and its peak memory in MiB."""
    folder.mkdir(exist_ok=True)
    metrics, log = folder / "metrics.jsonl", folder / "log"
    metrics.unlink(missing_ok=True)
    command = [*command, "--metrics", str(metrics)]
    environment = os.environ | {
        "FLEET_CACHE_DIR": str(folder / "cache"),
        "TORCHINDUCTOR_CACHE_DIR": str(folder / "cache"),
        "TMPDIR": str(folder),  # Where torch.compile keeps its precompiled headers.
    }
    if threads:
        command += ["--threads", str(threads)]
        environment["OMP_NUM_THREADS"] = str(threads)
    with log.open("w") as output:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=output, stderr=output
        )
    try:
        _, status, usage = os.wait4(process.pid, 0)
    except KeyboardInterrupt:
        process.terminate()
        process.wait()
        raise
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        sys.exit(f"{log.read_text()}{shlex.join(command)} exited with {process.returncode}")
    return json.loads(metrics.read_text().splitlines()[-1])["summary"], usage.ru_maxrss / 1024


def in_turns(contenders: list[T], rounds: int) -> Iterator[tuple[int, T]]:
    """Each contender in each round, counted from 1. A different one opens each round."""
    for turn in range(rounds):
        first = turn % len(contenders)
        for contender in contenders[first:] + contenders[:first]:
            yield turn + 1, contender


def table_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def median_and_range(values: list[float], style: str) -> list[str]:
    return [
        f"{statistics.median(values):{style}}",
        f"{min(values):{style}} to {max(values):{style}}",
    ]


@dataclass
class Contender:
    """One way to train one model, and what has been measured of it."""

    name: str
    command: list[str]
    folder: Path
    cold_first_step_s: float = 0
    rounds: list[Measurement] = field(default_factory=list)

    @property
    def ms_per_step(self) -> float:
        return statistics.median(run.ms_per_step for run in self.rounds)

    def measure(self, iterations: int, threads: int) -> Measurement:
        self.folder.with_name("store").unlink(missing_ok=True)
        command = [*self.command, "--iterations", str(iterations)]
        summary, peak_mib = train(command, self.folder, threads)
        return Measurement(summary["ms_per_step"], summary["first_step_s"], peak_mib)


def commands(model: str, args: argparse.Namespace, scratch: Path) -> dict[str, list[str]]:
    """The suite's contenders by name."""
    shared = ["--model", model, "--batch_size", str(BATCH_SIZE)]
    fleet = [str(args.fleet_train), *shared, *WORKLOADS[model].fleet_flags, "--use_fake_data"]
    torch = [sys.executable, str(HERE / "torch_models.py"), *shared]
    ours = {FLEET: fleet}
    if args.suite == "strategies":
        (scratch / "recompute").write_text("recompute: true")
        ours[f"{FLEET} recompute"] = [*fleet, "--strategy", str(scratch / "recompute")]
        ours[f"{FLEET} bfloat16"] = [*fleet, "--amp"]
        torch.append("--amp")
    elif args.suite == "ranks":
        launcher = [str(args.fleet_train.with_name("fleetrun")), "--log_dir", str(scratch / "log")]
        launcher += ["--nproc_per_node", str(args.threads)]
        ours = {f"{FLEET}, one rank": fleet, FLEET: launcher + fleet}
        torch = [*launcher, *torch, "--store", str(scratch / "store")]
    return ours | {f"PyTorch {mode}": torch + TORCH_MODES[mode] for mode in args.modes}


def compare(model: str, args: argparse.Namespace, scratch: Path) -> list[Contender]:
    workload = WORKLOADS[model]
    threads = 1 if args.suite == "ranks" else args.threads
    contenders = [
        Contender(name, command, scratch / str(number))
        for number, (name, command) in enumerate(commands(model, args, scratch).items())
    ]

    for contender in contenders:
        print(f"{model}, cold start: {contender.name}", file=sys.stderr)
        contender.cold_first_step_s = contender.measure(MIN_ITERATIONS, threads).first_step_s
    for turn, contender in in_turns(contenders, args.rounds):
        print(f"{model}, round {turn} of {args.rounds}: {contender.name}", file=sys.stderr)
        contender.rounds.append(contender.measure(args.iterations or workload.iterations, threads))
    return contenders


def table(results: dict[str, list[Contender]]) -> str:
    lines = [
        "| Model | Run | ms per step | Range | Speed-up | Peak RSS, MiB | Cold first step, s |",
        "|---|---|--:|--:|--:|--:|--:|",
    ]
    for model, contenders in results.items():
        best_torch = min(each.ms_per_step for each in contenders if FLEET not in each.name)
        for each in contenders:
            cells = [
                model,
                each.name,
                *median_and_range([run.ms_per_step for run in each.rounds], ".1f"),
                f"{best_torch / each.ms_per_step:.2f}x",
                f"{max(run.peak_mib for run in each.rounds):.0f}",
                f"{each.cold_first_step_s:.2f}",
            ]
            lines.append(table_row(cells))
    return "\n".join(lines)


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.+)$", cpuinfo, re.MULTILINE)
    name = model[1] if model else platform.machine()
    return f"{name} with AVX-512" if "avx512f" in cpuinfo else name


def parse_with_shared_flags(parser: argparse.ArgumentParser) -> argparse.Namespace:
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--iterations", type=int, help="steps in a round (default: by model)")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--fleet_train", type=Path, default=HERE / "../../build/bin/fleet-train")
    args = parser.parse_args()
    if args.rounds < 1 or args.threads < 1:
        parser.error("--rounds and --threads must be positive")
    if args.iterations is not None and args.iterations < MIN_ITERATIONS:
        parser.error(f"--iterations must be at least {MIN_ITERATIONS}")
    args.fleet_train = args.fleet_train.resolve()
    if not args.fleet_train.is_file():
        parser.error(f"{args.fleet_train} does not exist; build it, or give --fleet_train")
    return args


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", choices=SUITES, default="alone")
    parser.add_argument("--models", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--modes", nargs="+", choices=TORCH_MODES, default=list(TORCH_MODES))
    return parse_with_shared_flags(parser)


def cpus_by_preference() -> list[int]:
    """The CPUs that this process may use, with second hardware threads of a core last."""

    def is_sibling(cpu: int) -> bool:
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        return siblings.exists() and re.split(r"\D", siblings.read_text())[0] != str(cpu)

    return sorted(os.sched_getaffinity(0), key=lambda cpu: (is_sibling(cpu), cpu))


def main() -> None:
    args = parse_arguments()
    torch_version = importlib.metadata.version("torch")
    os.sched_setaffinity(0, cpus_by_preference()[: args.threads])
    results = {}
    for model in args.models:
        with tempfile.TemporaryDirectory(prefix="fleet-benchmark-") as scratch:
            results[model] = compare(model, args, Path(scratch))
    print(table(results))
    print(
        f"\n{hardware()}, {args.threads} threads; PyTorch {torch_version}; {SUITES[args.suite]}; "
        f"batch {BATCH_SIZE} in each process.\n"
        f"Times are the median and range of {args.rounds} rounds' median steps. "
        "Speed-up is over PyTorch's best mode."
    )


if __name__ == "__main__":
    main()
