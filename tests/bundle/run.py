#!/usr/bin/env python3
"""Checks and times Fleet on this machine, and writes report.md and log.txt.

GTEST_FILTER narrows the section "ops", and PYTEST_ADDOPTS the section "jobs".
"""

import argparse
import functools
import os
import shlex
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import TextIO

sys.path.append(str(Path(__file__).resolve().parents[1] / "benchmarks"))

import commands
import sections
from commands import CORES, Shell
from sections import Outcome

# The limits are seconds on 16 cores. The checks run side by side, and then the timings alone.
CHECKS = {"machine": 60, "ops": 190, "jobs": 190, "accuracy": 190, "sanitizer": 190}
TIMINGS = {"benchmark": 275}
LIMITS = CHECKS | TIMINGS
SHOWN_FAILURES = 10

Results = dict[str, tuple[Outcome, float]]


def has_gpu() -> bool:
    return any(Path("/dev").glob("nvidia[0-9]*"))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["GPU", "CPU"], default="GPU" if has_gpu() else "CPU")
    parser.add_argument("--out", type=Path, default=Path("report"), metavar="DIR")
    parser.add_argument("--only", nargs="+", choices=LIMITS, default=list(LIMITS))
    parser.add_argument(
        "--benchmark", type=shlex.split, default=[], metavar="FLAGS", help="for compare_gpu.py"
    )
    parser.add_argument(
        "--exec", nargs=argparse.REMAINDER, help="run only this command, with the libraries found"
    )
    return parser.parse_args()


def run_section(
    name: str, args: argparse.Namespace, scratch: Path, log: TextIO
) -> tuple[Outcome, float]:
    section: Callable[[Shell], Outcome] = getattr(sections, name)
    if name == "benchmark":
        section = functools.partial(sections.benchmark, flags=args.benchmark)
    begin = time.monotonic()
    deadline = begin + LIMITS[name] * max(1, 16 / CORES)
    try:
        outcome = section(Shell(name, args.device, scratch, log, deadline))
    except Exception as error:
        outcome = Outcome("the section broke", [repr(error)], f"```\n{traceback.format_exc()}```")
    return outcome, time.monotonic() - begin


def table(results: Results) -> str:
    lines = ["| Section | Result | Seconds | Summary |", "|---|---|--:|---|"]
    for name, (outcome, seconds) in results.items():
        lines.append(f"| {name} | {outcome.verdict} | {seconds:.0f} | {outcome.summary} |")
    return "\n".join(lines)


def details(results: Results, most_failures: int | None = None) -> str:
    parts = []
    for name, (outcome, _) in results.items():
        failures = "\n".join(f"- Failed: {each}" for each in outcome.failures[:most_failures])
        if outcome.details or failures:
            parts += [f"## {name}", outcome.details.strip(), failures]
    return "\n\n".join(filter(None, parts))


def run_sections(args: argparse.Namespace, scratch: Path, log: TextIO) -> Results:
    results: Results = {}
    for stage in (CHECKS, TIMINGS):
        with ThreadPoolExecutor(len(stage) if CORES >= 8 else 1) as pool:
            chosen = [name for name in stage if name in args.only]
            names = {pool.submit(run_section, name, args, scratch, log): name for name in chosen}
            for future in as_completed(names):
                outcome, seconds = results[names[future]] = future.result()
                print(f"{names[future]}: {outcome.verdict} after {seconds:.0f} s", flush=True)
                results = {name: results[name] for name in LIMITS if name in results}
                # A run that is cut short still leaves a report.
                report = f"# Fleet on the {args.device}\n\n{table(results)}\n\n{details(results)}\n"
                (args.out / "report.md").write_text(report)
    return results


def main() -> int:
    args = parse_arguments()
    if args.exec:
        os.execvpe(args.exec[0], args.exec, commands.environment(args.device, commands.BUILD))
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, commands.stop)
    args.out.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix="fleet-", ignore_cleanup_errors=True) as scratch,
        (args.out / "log.txt").open("w") as log,
    ):
        results = run_sections(args, Path(scratch), log)
    print(f"\n{details(results, SHOWN_FAILURES)}\n\n{table(results)}")
    return int(any(outcome.failures for outcome, _ in results.values()))


if __name__ == "__main__":
    sys.exit(main())
