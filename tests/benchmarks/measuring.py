"""What the comparisons share: running a contender, taking turns, and describing the machine."""

import argparse
import json
import os
import platform
import re
import shlex
import statistics
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from workloads import HERE

FLEET = "Fleet"
BUILD = HERE.parents[1] / "build"

T = TypeVar("T")


class RunError(Exception):
    """A command has failed. The message has the end of its output."""


@dataclass(frozen=True)
class Run:
    summary: dict[str, float]
    losses: list[float]
    peak_mib: float


def execute(command: list[str], folder: Path, variables: Mapping[str, str]) -> tuple[str, float]:
    """Runs a command in a folder. Returns what it printed, and its peak memory in MiB."""
    folder.mkdir(exist_ok=True)
    output, log = folder / "output", folder / "log"
    environment = {**os.environ, "FLEET_CACHE_DIR": str(folder / "cache"), **variables}
    with output.open("w") as stdout, log.open("w") as stderr:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=stdout, stderr=stderr
        )
    try:
        _, status, usage = os.wait4(process.pid, 0)
    except KeyboardInterrupt:
        process.terminate()
        process.wait()
        raise
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0:
        said = "".join(file.read_text(errors="replace")[-4000:] for file in (output, log))
        raise RunError(f"{said}{shlex.join(command)} exited with {process.returncode}")
    return output.read_text(errors="replace"), usage.ru_maxrss / 1024


def train(command: list[str], folder: Path, variables: Mapping[str, str]) -> Run:
    """Runs a command that takes fleet-train's --metrics."""
    metrics = folder / "metrics.jsonl"
    metrics.unlink(missing_ok=True)
    _, peak_mib = execute([*command, "--metrics", str(metrics)], folder, variables)
    *steps, last = map(json.loads, metrics.read_text().splitlines())
    # JSON has null for a loss that is not finite.
    losses = [float("nan") if step["loss"] is None else step["loss"] for step in steps]
    return Run(last["summary"], losses, peak_mib)


def cache_variables(folder: Path) -> dict[str, str]:
    """Makes the peers' compilers keep their work in a folder, which it creates."""
    folder.mkdir(parents=True, exist_ok=True)
    return {
        "TORCHINDUCTOR_CACHE_DIR": str(folder),
        "TMPDIR": str(folder),  # Where torch.compile keeps its precompiled headers.
        "JAX_COMPILATION_CACHE_DIR": str(folder),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }


def python_of(peer: str) -> Path:
    return BUILD / f"{peer}-venv" / "bin" / "python"


def version_in(python: Path, package: str) -> str:
    script = f"import importlib.metadata as m; print(m.version({package!r}))"
    return subprocess.check_output([python, "-c", script], text=True).strip()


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


def processor_has(word: str) -> bool:
    return word in Path("/proc/cpuinfo").read_text().split()


def paddle_variables() -> dict[str, str]:
    """On AMD, Paddle's MKL does without AVX2 unless it is told otherwise."""
    return {"MKL_DEBUG_CPU_TYPE": "5"} if processor_has("AuthenticAMD") else {}


def hardware() -> str:
    model = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    name = model[1] if model else platform.machine()
    units = {"avx2": "AVX2", "avx512f": "AVX-512", "avx512_bf16": "bf16", "amx_bf16": "AMX"}
    found = [unit for word, unit in units.items() if processor_has(word)]
    return f"{name} ({', '.join(found)})" if found else name


def cpus_by_preference() -> list[int]:
    """The CPUs that this process may use, with second hardware threads of a core last."""

    def is_sibling(cpu: int) -> bool:
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        return siblings.exists() and re.split(r"\D", siblings.read_text())[0] != str(cpu)

    return sorted(os.sched_getaffinity(0), key=lambda cpu: (is_sibling(cpu), cpu))


def parse_with_shared_flags(
    parser: argparse.ArgumentParser, least_steps: int
) -> argparse.Namespace:
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--iterations", type=int, help="a fixed number of steps for each round")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--fleet_train", type=Path, default=BUILD / "bin" / "fleet-train")
    args = parser.parse_args()
    if args.rounds < 1 or args.threads < 1:
        parser.error("--rounds and --threads must be positive")
    if args.iterations is not None and args.iterations < least_steps:
        parser.error(f"--iterations must be at least {least_steps}")
    args.fleet_train = args.fleet_train.resolve()
    if not args.fleet_train.is_file():
        parser.error(f"{args.fleet_train} does not exist; build it, or give --fleet_train")
    return args
