"""Times fleet-train beside PyTorch on a GPU, at each precision, and prints a Markdown table.

PyTorch's contenders all start at once and stay alive, since compiling is slow. Once they are warm,
everyone is timed alone, in turns. A contender that fails, or is not ready in time, is left out.
The small workloads go together, and then each of the others by itself, to fit in the GPU's memory.
"""

import argparse
import itertools
import json
import math
import os
import select
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from contextlib import ExitStack, suppress
from pathlib import Path

from measuring import BUILD, FLEET, RunError, execute, table_row
from workloads import CPU_WORKLOADS, HERE, SMALL_WORKLOADS, WORKLOADS, preparation

PRECISIONS = {"f32": [], "tf32": ["--tf32"], "bf16": ["--amp"]}
FLEET_MODES = {"plain": "", "exhaustive": "cudnn_exhaustive_search: true"}
TORCH_MODES = {
    "eager": [],
    "reduce-overhead": ["--compile", "reduce-overhead"],
    "compiled": ["--compile", "default"],
}
LAYOUTS = {"": [], ", channels-last": ["--channels_last"]}
LONG = "gpt2-1024"  # It runs only in bf16.
STEPS = dict.fromkeys(WORKLOADS, 200) | {"mnist": 1600, "ctr": 1600, LONG: 48}  # Of Fleet's rounds.
CPU_DIVISOR = 8  # Of those steps.
WARM_UP_SHARE = 0.7  # Of --seconds.
PATIENCE = 60  # Seconds for one measurement.


class Contender(ABC):
    """One way to train one model at one precision, and what has been measured of it."""

    def __init__(self, name: str, kind: str, scratch: Path) -> None:
        self.name, self.kind = name, kind
        self.folder = Path(tempfile.mkdtemp(dir=scratch))
        self.log = self.folder / "log"
        self.times: list[float] = []
        self.failure = ""

    @property
    def ms_per_step(self) -> float:
        return statistics.median(self.times)

    @abstractmethod
    def warm_up(self, seconds: float) -> None: ...

    @abstractmethod
    def measure(self, seconds: float) -> None: ...

    def fail(self, reason: str) -> None:
        self.failure = reason
        output = self.log.read_text(errors="replace")[-4000:]
        print(f"{self.name} {reason}:\n{output}", file=sys.stderr)


class Fleet(Contender):
    """A new process for each measurement."""

    def __init__(self, mode: str, command: list[str], scratch: Path) -> None:
        super().__init__(FLEET if mode == "plain" else f"{FLEET} {mode}", FLEET, scratch)
        self.command = [*command, "--metrics", "metrics.jsonl"]
        self.environment = os.environ | {"FLEET_CACHE_DIR": str(scratch / "kernels")}
        if FLEET_MODES[mode]:
            (self.folder / "strategy").write_text(FLEET_MODES[mode])
            self.command += ["--strategy", "strategy"]

    def warm_up(self, seconds: float) -> None:
        """fleet-train leaves its first steps out by itself."""

    def measure(self, seconds: float) -> None:
        try:
            with self.log.open("w") as log:
                subprocess.run(
                    self.command,
                    cwd=self.folder,
                    env=self.environment,
                    stdout=log,
                    stderr=log,
                    timeout=seconds,
                    check=True,
                )
        except subprocess.TimeoutExpired:
            self.fail("timed out")
        except subprocess.CalledProcessError as error:
            self.fail(f"exited with {error.returncode}")
        else:
            last = (self.folder / "metrics.jsonl").read_text().splitlines()[-1]
            self.times.append(json.loads(last)["summary"]["ms_per_step"])


class Torch(Contender):
    """A process of torch_worker.py."""

    def __init__(self, mode: str, layout: str, command: list[str], scratch: Path) -> None:
        kind = "compiled" if TORCH_MODES[mode] else "eager"
        super().__init__(f"PyTorch {mode}{layout}", kind, scratch)
        variables = {
            "TORCHINDUCTOR_CACHE_DIR": str(self.folder / "cache"),
            "TORCHINDUCTOR_COMPILE_THREADS": "3",
            "TRITON_CACHE_DIR": str(scratch / "triton"),
        }
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, *TORCH_MODES[mode], *LAYOUTS[layout]],
                env=os.environ | variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                process_group=0,
            )

    def answer(self, seconds: float) -> bytes:
        assert self.process.stdout
        ready = select.select([self.process.stdout], [], [], max(0, seconds))[0]
        line = self.process.stdout.readline() if ready else b""
        if not line:
            self.stop()
            self.fail("failed" if ready else "timed out")
        return line

    def warm_up(self, seconds: float) -> None:
        # Its warnings matter: one of them says that it does without CUDA graphs.
        if self.answer(seconds) and (warnings := self.log.read_text(errors="replace")):
            print(f"{self.name} says:\n{warnings[-2000:]}", file=sys.stderr)

    def measure(self, seconds: float) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):
            self.process.stdin.write(b"\n")
        if line := self.answer(seconds):
            self.times.append(float(line))

    def stop(self) -> None:
        """Ends the process and its compilers."""
        if self.process.returncode is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


Groups = dict[tuple[str, str], list[Contender]]


def start(models: list[str], args: argparse.Namespace, scratch: Path, stack: ExitStack) -> Groups:
    """The contenders of each model and precision."""
    for model in models:
        for command in preparation(model, args.fleet_train, scratch / model):
            execute(command, scratch / model, {})
    groups: Groups = {}
    on_gpu = args.device == "GPU"
    for model, precision in itertools.product(models, args.precisions):
        if model == LONG and precision != "bf16":
            continue
        workload, inputs = WORKLOADS[model], scratch / model
        fleet = [str(args.fleet_train), *workload.fleet_flags(inputs), *PRECISIONS[precision]]
        fleet += ["--device", args.device]
        fleet += ["--iterations", str(STEPS[model] // (1 if on_gpu else CPU_DIVISOR))]
        torch = [sys.executable, str(HERE / "torch_worker.py"), "--model", model]
        torch += ["--inputs", str(inputs), "--precision", precision]
        torch += ["--device", "cuda" if on_gpu else "cpu", "--lock", str(scratch / "lock")]
        group: list[Contender] = [Fleet(mode, fleet, scratch) for mode in args.fleet_modes]
        for mode, layout in itertools.product(args.modes, LAYOUTS if workload.image else [""]):
            group.append(worker := Torch(mode, layout, torch, scratch))
            stack.callback(worker.stop)
        groups[model, precision] = group
    return groups


def compete(groups: Groups, rounds: int, seconds: float) -> None:
    begin = time.monotonic()

    def elapsed() -> float:
        return time.monotonic() - begin

    everyone = [(" ".join(key), each) for key, group in groups.items() for each in group]
    for _, each in everyone:
        each.warm_up(WARM_UP_SHARE * seconds - elapsed())
    print(f"{elapsed():.0f} s: warm", file=sys.stderr)
    for _ in range(rounds):
        round_begin = elapsed()
        for label, each in everyone:
            if not each.failure:
                each.measure(min(PATIENCE, seconds - elapsed()))
            outcome = each.failure or f"{each.times[-1]:.3f} ms"
            print(f"{elapsed():.0f} s: {label}, {each.name}: {outcome}", file=sys.stderr)
        if 1.2 * (elapsed() - round_begin) > seconds - elapsed():
            break


def table(groups: Groups) -> str:
    lines = [
        "| Model | Precision | Run | ms per step | Range | Tokens/s | Over eager | Over compiled |",
        "|---|---|---|--:|--:|--:|--:|--:|",
    ]
    for key, group in groups.items():
        workload = WORKLOADS[key[0]]
        tokens = workload.batch_size * (workload.seq_len or 0)
        timed = [each for each in group if not each.failure]
        rivals = [
            min((each.ms_per_step for each in timed if each.kind == kind), default=None)
            for kind in ("eager", "compiled")
        ]
        for each in group:
            cells = [each.failure, "", "", "", ""]
            if not each.failure:
                cells = [
                    f"{each.ms_per_step:.3f}",
                    f"{min(each.times):.3f} to {max(each.times):.3f}",
                    f"{1000 * tokens / each.ms_per_step:,.0f}" if tokens else "",
                ]
                for best in rivals:
                    cells.append(
                        f"{best / each.ms_per_step:.2f}x" if best and each.kind == FLEET else ""
                    )
            lines.append(table_row([*key, each.name, *cells]))
    rounds = max(len(each.times) for group in groups.values() for each in group)
    batches = {model: f"{model} {WORKLOADS[model].batch_size}" for model, _ in groups}
    return "\n".join(lines) + (
        f"\n\nBatches: {', '.join(batches.values())}. Times are the median and range of up to "
        f"{rounds} rounds. Speed-ups are over PyTorch's best run of each kind. Fleet copies each "
        "batch from the host and reads each loss; PyTorch does neither.\n"
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["GPU", "CPU"], default="GPU")
    parser.add_argument(
        "--models", nargs="+", choices=[*CPU_WORKLOADS, LONG], help="default: all that suit"
    )
    parser.add_argument("--precisions", nargs="+", choices=PRECISIONS, default=list(PRECISIONS))
    parser.add_argument("--fleet_modes", nargs="+", choices=FLEET_MODES, default=list(FLEET_MODES))
    parser.add_argument(
        "--modes",
        nargs="*",
        choices=TORCH_MODES,
        default=["eager", "reduce-overhead"],
        help="PyTorch's; with none, Fleet runs alone (default: all but compiled)",
    )
    parser.add_argument("--rounds", type=int, default=3, help="fewer if time runs out")
    parser.add_argument("--seconds", type=float, default=3600, help="the time for everything")
    parser.add_argument("--table", type=Path, help="write the table to this file too")
    parser.add_argument("--fleet_train", type=Path, default=BUILD / "bin" / "fleet-train")
    args = parser.parse_args()
    if args.rounds < 1 or not 0 < args.seconds < math.inf:
        parser.error("--rounds and --seconds must be positive")
    has_bf16 = "bf16" in args.precisions
    args.models = args.models or CPU_WORKLOADS + [LONG] * (has_bf16 and args.device == "GPU")
    if LONG in args.models and not has_bf16:
        parser.error(f"{LONG} runs only in bf16")
    args.fleet_train = args.fleet_train.resolve()
    if not args.fleet_train.is_file():
        parser.error(f"{args.fleet_train} does not exist; build it, or give --fleet_train")
    return args


def main() -> None:
    args = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the workers are stopped.
    end = time.monotonic() + args.seconds
    small = [model for model in SMALL_WORKLOADS if model in args.models]
    waves = [small] * bool(small) + [[model] for model in args.models if model not in small]
    groups: Groups = {}
    for number, models in enumerate(waves):
        with ExitStack() as stack:
            folder = tempfile.TemporaryDirectory(
                prefix="fleet-benchmark-", ignore_cleanup_errors=True
            )
            try:
                wave = start(models, args, Path(stack.enter_context(folder)), stack)
            except RunError as error:
                sys.exit(str(error))
            compete(wave, args.rounds, (end - time.monotonic()) / (len(waves) - number))
            groups |= wave
            if args.table:
                args.table.write_text(table(groups))
    print(table(groups))
    if failed := sum(bool(each.failure) for group in groups.values() for each in group):
        sys.exit(f"contenders that failed: {failed}")


if __name__ == "__main__":
    main()
