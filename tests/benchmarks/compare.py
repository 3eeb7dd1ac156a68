"""Times fleet-train beside PyTorch, JAX and Paddle, and prints Markdown tables.

Every measurement is a process of its own, pinned to the same cores. Each contender first takes a
few steps from an empty kernel cache, with Fleet's initial weights and batches, and must have
Fleet's losses. Then the contenders and the floor take turns in each round, so that a slow spell of
the machine falls on all of them.
"""

import argparse
import json
import math
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import report
from contenders import PEERS, RANKED, Contender, ours, peer_command, peers, shared_variables
from measuring import (
    BUILD,
    FLEET,
    Run,
    RunError,
    cache_variables,
    cpus_by_preference,
    execute,
    hardware,
    in_turns,
    parse_with_shared_flags,
    processor_has,
    python_of,
    train,
    version_in,
)
from results import MISMATCH, Floor, Outcome, Record, Results
from workloads import CPU_WORKLOADS, SMALL_WORKLOADS, UNTUNED_WORKLOADS, WORKLOADS, preparation

SUITES = {
    "alone": "one process",
    "ranks": "a process for each thread, each with a whole batch, beside DDP",
    "shards": "the same with sharding's stage 3, beside FSDP",
    "strategies": "Fleet's strategies beside peers in bfloat16",
}
ALL = CPU_WORKLOADS + UNTUNED_WORKLOADS
COLD_STEPS = 3
LEAST_STEPS = 5
HOPELESS = 1.5  # A peer's variant that is this much slower than the fastest runs only one round.
# As fleet-train does, the peers keep the memory that they free, or each step would fault it in.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Entrant:
    """A contender on one workload, with its folder and its record."""

    def __init__(self, contender: Contender, folder: Path, cache: Path) -> None:
        self.contender, self.folder, self.cache = contender, folder, cache
        self.record = Record(contender.name, contender.framework)
        self.expected_ms = math.inf
        self.is_dropped = False

    def run(self, steps: int, skipped: int, variables: dict[str, str]) -> Run | None:
        (self.folder.parent / "inputs" / "store").unlink(missing_ok=True)
        flags = ["--iterations", str(steps), "--skip_batch_num", str(skipped)]
        variables = variables | cache_variables(self.cache) | self.contender.variables
        try:
            run = train(self.contender.command + flags, self.folder, variables)
        except RunError as error:
            if self.contender.framework == FLEET:
                raise
            say(f"error: {self.contender.name} failed:\n{error}")
            self.record.failure = "failed"
            return None
        self.expected_ms = run.summary["ms_per_step"]
        self.record.peak_mib = min(self.record.peak_mib or math.inf, run.peak_mib)
        return run

    def start_cold(self, args: argparse.Namespace) -> None:
        is_cold = not any(self.cache.glob("*"))
        if run := self.run(COLD_STEPS, COLD_STEPS - 1, shared_variables(args)):
            self.record.cold_first_step_s = run.summary["first_step_s"] if is_cold else None
            self.record.losses = run.losses

    def check(self, wanted: list[float], tolerances: tuple[float, ...]) -> None:
        if self.record.failure or not self.contender.has_fleets_batches:
            return
        if self.contender.in_bfloat16:
            tolerances = tuple(0.01 + 2 * each for each in tolerances)
        own = self.record.losses
        errors = [abs(own[step] / wanted[step] - 1) for step in range(len(tolerances))]
        self.record.loss_error = max(errors)
        if not all(error <= most for error, most in zip(errors, tolerances, strict=True)):
            self.record.failure = MISMATCH
            say(f"error: {self.record.name} has the losses {own}, but {FLEET} has {wanted}")

    def time(self, args: argparse.Namespace) -> None:
        steps = args.iterations or max(LEAST_STEPS, round(1000 * args.seconds / self.expected_ms))
        variables = shared_variables(args)
        if self.contender.framework != FLEET:
            variables |= KEEP_FREED_MEMORY
        if run := self.run(steps, max(2, steps // 5), variables):
            self.record.rounds_ms.append(run.summary["ms_per_step"])
            self.record.first_steps_s.append(run.summary["first_step_s"])


def entrants_of(name: str, args: argparse.Namespace, scratch: Path) -> list[Entrant]:
    inputs = scratch / "inputs"
    for command in preparation(name, args.fleet_train, inputs):
        execute(command, inputs, {})
    entrants = []
    for number, contender in enumerate([*ours(name, args, inputs), *peers(name, args, inputs)]):
        folder = scratch / str(number)
        cache = folder / "cache"
        if args.cache_dir and contender.framework != FLEET:
            setting = [name, args.suite, *["amp"] * args.amp, *["avx2"] * args.avx2]
            cache = args.cache_dir / "-".join([*setting, *contender.name.replace(",", "").split()])
        folder.mkdir()
        entrants.append(Entrant(contender, folder, cache))
    return entrants


def floor_command(name: str, args: argparse.Namespace, scratch: Path) -> list[str]:
    recorder = peer_command("torch", "torch_products.py", name, scratch / "inputs")
    (scratch / "work").write_text(execute(recorder, scratch, {})[0])
    return [str(args.floor), str(scratch / "work"), "bf16" if args.amp else "f32"]


def compare(name: str, args: argparse.Namespace, scratch: Path) -> Outcome:
    entrants = entrants_of(name, args, scratch)
    outcome = Outcome([each.record for each in entrants])
    floor = floor_command(name, args, scratch) if args.floor and name in CPU_WORKLOADS else None
    for each in entrants:
        say(f"{name}, cold start: {each.record.name}")
        each.start_cold(args)
        if not args.no_check and each.record is not outcome.fleet:
            each.check(outcome.fleet.losses, WORKLOADS[name].tolerances)
    for count, (turn, each) in enumerate(in_turns(entrants, args.rounds), 1):
        if not each.is_dropped and not each.record.failure:
            each.time(args)
            said = each.record.failure or f"{each.record.rounds_ms[-1]:.1f} ms"
            say(f"{name}, round {turn} of {args.rounds}: {each.record.name}: {said}")
        if floor and count % len(entrants) == 0:
            measured = execute(floor, scratch, shared_variables(args))[0]
            outcome.floors.append(Floor(**json.loads(measured)))
        if count == len(entrants) and (best := outcome.fastest()):
            for peer in (each for each in entrants if each.record.framework != FLEET):
                peer.is_dropped = peer.record.ms > HOPELESS * best.ms
    return outcome


def notes(args: argparse.Namespace) -> list[str]:
    packages = dict(PEERS[peer] for peer in args.peers)
    versions = [f"{name} {version_in(python_of(peer), name)}" for peer, name in packages.items()]
    if args.floor:
        versions.append(subprocess.check_output([args.floor, "--version"], text=True).strip())
    setting = [SUITES[args.suite], *["bfloat16"] * args.amp, *["limited to AVX2"] * args.avx2]
    lines = [
        f"{'; '.join([hardware(), f'{args.threads} threads', *setting, *versions])}.",
        f"Times are the median and range of {args.rounds} round{'s' * (args.rounds > 1)} of median "
        "steps. Speed-ups are over the fastest peer.",
        "The losses were not compared."
        if args.no_check
        else "Losses differ from Fleet's by at most the share shown, over the first steps.",
    ]
    if processor_has("AuthenticAMD") and packages.keys() & {"torch", "paddle"}:
        lines.append(
            "PyTorch and Paddle multiply matrices with MKL, which is slow on AMD's processors, so "
            "the floor is the sterner yardstick."
        )
    if args.avx2 and "jax" in packages:
        lines.append(
            "XLA's limit binds the code that it generates, but not the libraries it calls."
        )
    return lines


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--suite", choices=SUITES, default="alone")
    add("--models", nargs="+", choices=ALL, help="default: all, or in other suites a few")
    add("--peers", nargs="*", choices=PEERS, help="eager and compiled are PyTorch's (default: all)")
    add("--seconds", type=float, help="the steps of each measurement take about this (default: 3)")
    add("--amp", action="store_true", help="multiply in bfloat16, without Paddle")
    add("--avx2", action="store_true", help="limit everyone to AVX2")
    add("--no_check", action="store_true", help="do not compare the losses")
    add("--no_floor", action="store_true", help="do not time oneDNN alone")
    add("--cache_dir", type=Path, help="keep what the peers compile here, for quick repeats")
    add("--images", type=Path, help="a folder of images: time Fleet's resnet50 on them too")
    add("--out", type=Path, default=BUILD / "benchmark", help="for results.json and chart.svg")
    args = parse_with_shared_flags(parser, LEAST_STEPS)

    alone = args.suite == "alone"
    usual = {"alone": ALL, "shards": ["gpt2"]}.get(args.suite, SMALL_WORKLOADS)
    args.models = list(dict.fromkeys(args.models or usual))
    able = ["eager", "compiled", *["jax"] * (args.suite not in RANKED)]
    able += ["paddle"] * (alone and not args.amp)
    args.peers = able if args.peers is None else args.peers
    if unable := set(args.peers) - set(able):
        parser.error(f"{', '.join(sorted(unable))} cannot run in this suite or precision")
    if args.amp and args.suite == "strategies":
        parser.error("--amp has no effect in the suite strategies")
    if args.seconds is not None and (args.iterations or not 0 < args.seconds < math.inf):
        parser.error("--seconds must be positive, and contradicts --iterations")
    args.seconds = args.seconds or 3
    if args.images and not (alone and "resnet50" in args.models and args.images.is_dir()):
        parser.error("--images takes a folder, and needs resnet50 in the suite alone")
    args.no_check |= args.suite in RANKED  # DDP's ranks all train on one rank's batches.
    args.floor = args.fleet_train.with_name("floor") if alone and not args.no_floor else None
    needed = [python_of(PEERS[peer][0]) for peer in args.peers]
    for path in [*needed, args.floor, python_of("torch")] if args.floor else needed:
        if not path.is_file():
            parser.error(f"{path} does not exist; tools/benchmark.sh makes it")
    args.cache_dir = args.cache_dir and args.cache_dir.resolve()
    args.images = args.images and args.images.resolve()
    return args


def main() -> None:
    args = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the contender is stopped.
    os.sched_setaffinity(0, cpus_by_preference()[: args.threads])
    args.out.mkdir(parents=True, exist_ok=True)
    (args.out / "chart.svg").unlink(missing_ok=True)
    results = Results(notes(args))
    for name in args.models:
        with tempfile.TemporaryDirectory(prefix="fleet-benchmark-") as scratch:
            try:
                results.outcomes[name] = compare(name, args, Path(scratch))
            except RunError as error:
                sys.exit(str(error))
        results.save(args.out / "results.json")
    print(report.text(results), end="", flush=True)
    report.draw(results, args.out / "chart.svg")
    failures = [
        f"error: {WORKLOADS[name].title}: {record.name} {record.failure}"
        for name, outcome in results.outcomes.items()
        for record in outcome.records
        if record.failure
    ]
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
