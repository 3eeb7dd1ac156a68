"""The sections of the bundle's run. Each runs its commands and says what came of them."""

import importlib.util
import itertools
import json
import re
import shutil
import sys
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from commands import BUILD, CORES, CUDA, ROOT, Result, Shell
from workloads import SMALL_WORKLOADS, WORKLOADS

TRAIN = BUILD / "bin" / "fleet-train"
ACCURACY = 0.86
PASSES = 8  # The bundle has a third of the training set.

SANITIZERS = {
    # NVIDIA's libraries probe the driver with calls that fail, and Fleet checks its own calls.
    "memcheck": ["--report-api-errors", "no"],
    # The libraries' kernels are slow to check, and synchronise in ways that the tool misreads.
    "racecheck": [
        word
        for part in ("cudnn", "cublas", "cutlass", "xmma", "nvjet")
        for word in ("--kernel-name-exclude", f"kns={part}")
    ],
}


@dataclass
class Outcome:
    summary: str
    failures: list[str] = field(default_factory=list)
    details: str = ""
    skipped: bool = False

    @property
    def verdict(self) -> str:
        return "FAILED" if self.failures else "skipped" if self.skipped else "passed"


def run_all(shell: Shell, commands: dict[str, list[object]]) -> dict[str, Result]:
    with ThreadPoolExecutor(max(1, CORES // 2)) as pool:
        return dict(zip(commands, pool.map(shell.run, commands.values()), strict=True))


def failures_of(results: dict[str, Result]) -> list[str]:
    return [f"{name}: {result.ending}" for name, result in results.items() if result.status]


def tally(verdicts: dict[str, str], failures: list[str]) -> Outcome:
    """The outcome of test cases, given each one's verdict and any other failures."""
    counts = Counter(verdicts.values())
    summary = ", ".join(f"{counts[each]} {each}" for each in sorted(counts)) or "no case ran"
    failed = [name for name, verdict in verdicts.items() if verdict in ("failed", "error")]
    return Outcome(summary, sorted(failed) + failures if verdicts else failures or [summary])


def machine(shell: Shell) -> Outcome:
    result = shell.run([sys.executable, ROOT / "tests" / "bundle" / "machine.py"])
    gpus = re.search(r"driver: (.*)", result.output)
    return Outcome(gpus[1] if gpus else "", failures_of({"machine.py": result}), result.output)


def ops(shell: Shell) -> Outcome:
    def run_shard(program: str, shard: int) -> Result:
        place = {"GTEST_TOTAL_SHARDS": str(CORES), "GTEST_SHARD_INDEX": str(shard)}
        return shell.run([BUILD / "tests" / program], GTEST_COLOR="no", **place)

    programs = sorted((path.name for path in BUILD.glob("tests/*_test")), reverse=True)
    with ThreadPoolExecutor(CORES) as pool:
        shards = {
            (program, shard): pool.submit(run_shard, program, shard)
            for program, shard in itertools.product(programs, range(CORES))
        }
    verdicts, failures = {}, []
    for (program, shard), future in shards.items():
        result = future.result()
        marks = re.findall(r"\[ +(RUN|OK|FAILED|SKIPPED) +\] (\S+\.[^\s,]+)", result.output)
        for mark, case in marks:
            verdicts[f"{program} {case}"] = {"RUN": "failed", "OK": "passed"}.get(
                mark, mark.lower()
            )
        if result.status and not (result.status == 1 and " ran. (" in result.output):
            failures.append(f"{program} left shard {shard} unfinished; {result.ending}")
    return tally(verdicts, failures)


def jobs(shell: Shell) -> Outcome:
    command = [sys.executable, "-m", "pytest", ROOT / "tests" / "tools", "-m", "gpu", "-v"]
    command += ["-p", "xdist.plugin", "-p", "no:cacheprovider", "-n", str(max(2, CORES // 2))]
    command += ["--color=no", "--tb=short", "--durations=10", "--maxschedchunk=1"]
    result = shell.run(command, PYTHONPATH=str(ROOT / "python"), PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    lines = re.findall(r"^\[gw\d+\] (?:\[.*?\] )?([A-Z]+) \S*?(\w+\.py::.*\S)", result.output, re.M)
    verdicts = {case: verdict.lower() for verdict, case in lines}
    outcome = tally(verdicts, [])
    if result.status and not (result.status == 1 and verdicts and outcome.failures):
        outcome.failures.append(f"pytest: {result.ending}")
    return outcome


def accuracy(shell: Shell) -> Outcome:
    train = [TRAIN, "--model", "mnist", "--device", shell.device, "--data_path", ROOT / "data"]
    train += ["--pass_num", PASSES, "--with_test", "--threads", 1, "--metrics", "metrics.jsonl"]
    servers = [TRAIN.with_name("fleetrun"), "--server_num", 2, "--worker_num", 2]
    results = run_all(
        shell,
        {
            "alone": [*train, "--batch_size", 128],
            "under servers": [*servers, *train, "--batch_size", 64],
        },
    )
    reached, failures = [], failures_of(results)
    for name, result in results.items():
        if result.status == 0:
            last = (result.folder / "metrics.jsonl").read_text().splitlines()[-1]
            value = json.loads(last)["summary"]["test_accuracy"]
            reached.append(f"{value:.4f} {name}")
            if value < ACCURACY:
                failures.append(f"{name}: {value:.4f} is under {ACCURACY}")
    images = (ROOT / "data" / "train-labels-idx1-ubyte").stat().st_size - 8
    details = f"mnist after {PASSES} passes over the first {images:,} images of Fashion-MNIST."
    return Outcome(", ".join(reached), failures, details)


def sanitizer(shell: Shell) -> Outcome:
    if shell.device != "GPU":
        return Outcome("the device is the CPU", skipped=True)
    program = shutil.which("compute-sanitizer") or shutil.which(CUDA / "bin" / "compute-sanitizer")
    if not program:
        return Outcome("compute-sanitizer is absent", skipped=True)
    commands: dict[str, list[object]] = {}
    for tool, model, amp in itertools.product(SANITIZERS, SMALL_WORKLOADS, ([], ["--amp"])):
        commands[" ".join([tool, model, *amp])] = [
            *[program, "--tool", tool, "--error-exitcode", 1, *SANITIZERS[tool]],
            *[TRAIN, *WORKLOADS[model].model_flags, *amp, "--device", "GPU"],
            *["--use_fake_data", "--batch_size", 5, "--iterations", 3, "--threads", 1],
        ]
    results = run_all(shell, commands)
    if all("Device not supported" in result.output for result in results.values()):
        return Outcome("compute-sanitizer does not support this device", skipped=True)
    failures = failures_of(results)
    return Outcome(f"{len(results) - len(failures)} of {len(results)} runs clean", failures)


def benchmark(shell: Shell, flags: Sequence[str] = ()) -> Outcome:
    if not importlib.util.find_spec("torch"):
        return Outcome("PyTorch is absent", skipped=True)
    command = [sys.executable, ROOT / "tests" / "benchmarks" / "compare_gpu.py"]
    command += ["--fleet_train", TRAIN, "--device", shell.device, "--table", "table.md"]
    command += ["--models", *SMALL_WORKLOADS]  # The others do not fit in the section's time.
    if shell.device == "CPU":
        command += ["--precisions", "f32", "--modes", "eager", "--rounds", "1"]
    result = shell.run([*command, "--seconds", shell.seconds_left - 10, *flags])
    table = result.folder / "table.md"
    details = table.read_text() if table.exists() else ""
    summary = "see its table" if details else "no table"
    return Outcome(summary, failures_of({"compare_gpu.py": result}), details)
