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

from commands import BUILD, CORES, CUDA, ROOT, SILENT, VERBOSE, Result, Shell
from workloads import HEADLINE_WORKLOADS, SMALL_WORKLOADS, WORKLOADS

TRAIN = BUILD / "bin" / "fleet-train"
ACCURACY = 0.86
PASSES = 8  # The bundle has a third of the training set.

# One test of each way in which Fleet uses a GPU, each against the CPU or plain loops.
SMOKE = {
    "kernel": ("kernel_test", "Kernels/Sizes.SoftmaxOfEveryRow/2"),
    "product": ("kernel_test", "Kernels.ALinearLayerHasItsBiasAndReluAtAnySize"),
    "convolution": ("kernel_test", "*.EqualsPlainLoops/resnet_64"),
    "conditional": ("frontend_test", "Strategy.StopWorkerAppliesAPartialWindowInAProcessAlone"),
    "attention": ("sequence_layers_test", "Attention.EqualsThePlainFormulaAcrossTiles"),
}

SANITIZED = {name: WORKLOADS[name].model_flags for name in SMALL_WORKLOADS} | {
    "attention": ["--model", "gpt2", "--model_size", "tiny"],
    "sort": [
        "--program",
        str(ROOT / "tests" / "support" / "programs" / "embedding.mlir"),
    ],  # It merges rows.
}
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
    failures: dict[str, str] = field(default_factory=dict)  # The reason of each.
    details: str = ""
    skipped: bool = False

    @property
    def verdict(self) -> str:
        return "FAILED" if self.failures else "skipped" if self.skipped else "passed"


def run_all(shell: Shell, commands: dict[str, list[object]]) -> dict[str, Result]:
    with ThreadPoolExecutor(CORES) as pool:
        return dict(zip(commands, pool.map(shell.run, commands.values()), strict=True))


def failures_of(results: dict[str, Result]) -> dict[str, str]:
    return {
        f"{name}: {result.ending}": result.output
        for name, result in results.items()
        if result.status
    }


Cases = dict[str, tuple[str, str]]  # The verdict of each test case, and its reason.


def tally(cases: Cases, failures: dict[str, str]) -> Outcome:
    """The outcome of test cases, given any failures outside them."""
    counts = Counter(verdict for verdict, _ in cases.values())
    summary = ", ".join(f"{counts[each]} {each}" for each in sorted(counts)) or "no case ran"
    failed = {
        name if verdict == "failed" else f"{name} ({verdict})": reason
        for name, (verdict, reason) in sorted(cases.items(), key=lambda case: case[1][0])
        if verdict not in ("passed", "skipped")
    }
    return Outcome(summary, failed | failures if cases else failures or {summary: ""})


def gtest_cases(program: str, output: str) -> Cases:
    """What a case prints before its verdict is its reason."""
    verdicts = {"OK": "passed", "FAILED": "failed", "SKIPPED": "skipped", "": "unfinished"}
    pattern = r"\[ RUN +\] (\S+)\n(.*?)(?:\[ +(OK|FAILED|SKIPPED) +\] \1|\Z)"
    return {
        f"{program} {case}": (verdicts[mark], reason)
        for case, reason, mark in re.findall(pattern, output, re.DOTALL)
    }


def smoke(shell: Shell) -> Outcome:
    def run_case(name: str) -> Result:
        program, case = SMOKE[name]
        return shell.run([BUILD / "tests" / program, f"--gtest_filter={case}"], **VERBOSE)

    with ThreadPoolExecutor(CORES) as pool:
        results = dict(zip(SMOKE, pool.map(run_case, SMOKE), strict=True))
    failures = failures_of(results)
    for name, result in results.items():
        if not result.status and "[  PASSED  ] 1 test." not in result.output:
            failures[name] = f"{SMOKE[name][1]} does not name one test"
    return Outcome(f"{len(SMOKE) - len(failures)} of {len(SMOKE)} passed", failures)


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
    cases: Cases = {}
    unfinished = {}
    for (program, shard), future in shards.items():
        result = future.result()
        cases |= gtest_cases(program, result.output)
        if not (result.status == 1 and " ran. (" in result.output):
            unfinished[f"{program}, shard {shard}"] = result
    return tally(cases, failures_of(unfinished))


def jobs(shell: Shell) -> Outcome:
    command = [sys.executable, "-m", "pytest", ROOT / "tests", "-m", "gpu", "-v"]
    command += ["-p", "xdist.plugin", "-p", "record_cases", "-p", "no:cacheprovider"]
    command += ["-n", str(max(2, CORES)), "--maxschedchunk=1"]
    command += ["--color=no", "--tb=short", "--durations=10"]
    result = shell.run(
        command,
        PYTHONPATH=f"{ROOT / 'python'}:{ROOT / 'tests' / 'bundle'}",
        PYTEST_DISABLE_PLUGIN_AUTOLOAD="1",
    )
    file = result.folder / "cases.jsonl"
    lines = map(json.loads, file.read_text().splitlines()) if file.exists() else []
    cases = {case: (verdict, reason) for case, verdict, reason in lines}
    has_failed = any(verdict == "failed" for verdict, _ in cases.values())
    return tally(
        cases, {} if result.status == 1 and has_failed else failures_of({"pytest": result})
    )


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
                failures[name] = f"{value:.4f} is under {ACCURACY}"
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
    for tool, model, amp in itertools.product(SANITIZERS, SANITIZED, ([], ["--amp"])):
        commands[" ".join([tool, model, *amp])] = [
            *[program, "--tool", tool, "--error-exitcode", 1, *SANITIZERS[tool]],
            *[TRAIN, *SANITIZED[model], *amp, "--device", "GPU"],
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
    if shell.device == "CPU":
        command += ["--models", *SMALL_WORKLOADS, "--precisions", "f32", "--modes", "eager"]
        command += ["--rounds", "1"]
    else:
        command += ["--models", *HEADLINE_WORKLOADS, "--precisions", "bf16"]
        command += ["--fleet_modes", "plain", "--layouts", "channels-last", "--profile"]
    result = shell.run([*command, "--seconds", shell.seconds_left - 10, *flags], **SILENT)
    table = result.folder / "table.md"
    details = table.read_text() if table.exists() else ""
    summary = "see its table" if details else "no table"
    return Outcome(summary, failures_of({"compare_gpu.py": result}), details)
