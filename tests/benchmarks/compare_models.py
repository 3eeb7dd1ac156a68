"""Times fleet-train's GPT-2, ResNet-50 and LSTM beside PyTorch, and prints Markdown tables.

It measures as compare.py does: a cold start from an empty kernel cache, and then rounds in which
the contenders take turns on the same cores.
"""

import argparse
import importlib.metadata
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from compare import (
    FLEET,
    HERE,
    MIN_ITERATIONS,
    Contender,
    cpus_by_preference,
    hardware,
    in_turns,
    parse_with_shared_flags,
    table,
    table_row,
)

UPDATES = {"fused Adam": [], "foreach Adam": ["--foreach"]}
LAYOUTS = {"channels first": [], "channels last": ["--channels_last"]}


@dataclass(frozen=True)
class Workload:
    flags: str
    iterations: int
    torch_variants: dict[str, list[str]]
    real_data: str | None = None


WORKLOADS = {
    "gpt2": Workload("--seq_len 64 --batch_size 4", 12, UPDATES),
    "resnet": Workload("--data_set imagenet --batch_size 8", 12, LAYOUTS, real_data="flowers"),
    "stacked_dynamic_lstm": Workload("--seq_len 80 --batch_size 32", 25, UPDATES),
}


def commands(model: str, args: argparse.Namespace) -> dict[str, list[str]]:
    workload = WORKLOADS[model]
    shared = ["--model", model, *workload.flags.split()]
    fleet = [str(args.fleet_train), *shared]
    found = {FLEET: [*fleet, "--use_fake_data"]}
    if args.data and workload.real_data:
        found[f"{FLEET}, real images"] = [
            *fleet,
            "--data_path",
            str(args.data / workload.real_data),
        ]
    torch = [sys.executable, str(HERE / "torch_large_models.py"), *shared]
    modes = {"eager": torch} | ({} if args.no_compile else {"compiled": [*torch, "--compile"]})
    for mode, command in modes.items():
        for variant, flags in workload.torch_variants.items():
            found[f"PyTorch {mode}, {variant}"] = command + flags
    return found


def compare(model: str, args: argparse.Namespace, scratch: Path) -> list[Contender]:
    contenders = [
        Contender(name, command, scratch / str(number))
        for number, (name, command) in enumerate(commands(model, args).items())
    ]
    for contender in contenders:
        print(f"{model}, cold start: {contender.name}", file=sys.stderr)
        contender.cold_first_step_s = contender.measure(MIN_ITERATIONS, args.threads).first_step_s
    iterations = args.iterations or WORKLOADS[model].iterations
    for turn, contender in in_turns(contenders, args.rounds):
        print(f"{model}, round {turn} of {args.rounds}: {contender.name}", file=sys.stderr)
        contender.rounds.append(contender.measure(iterations, args.threads))
    return contenders


def summary(results: dict[str, list[Contender]]) -> str:
    heads = ["Workload", "Fleet, ms", "PyTorch, ms", "Its best mode", "Speed-up"]
    lines = [table_row(heads), "|---|--:|--:|---|--:|"]
    for model, (fleet, *others) in results.items():
        peers = [each for each in others if FLEET not in each.name]
        best = min(peers, key=lambda each: each.ms_per_step)
        cells = [
            f"`--model {model} {WORKLOADS[model].flags}`",
            f"{fleet.ms_per_step:.1f}",
            f"{best.ms_per_step:.1f}",
            best.name.removeprefix("PyTorch "),
            f"{best.ms_per_step / fleet.ms_per_step:.2f}x",
        ]
        lines.append(table_row(cells))
    return "\n".join(lines)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--no_compile", action="store_true", help="leave out torch.compile")
    parser.add_argument(
        "--data", type=Path, help="a folder with flowers/, to time resnet on real images too"
    )
    args = parse_with_shared_flags(parser)
    if args.data:
        args.data = args.data.resolve()
        for name in filter(None, (WORKLOADS[model].real_data for model in args.models)):
            if not (args.data / name).is_dir():
                parser.error(f"{args.data / name} does not exist")
    return args


def main() -> None:
    args = parse_arguments()
    torch_version = importlib.metadata.version("torch")
    os.sched_setaffinity(0, cpus_by_preference()[: args.threads])
    results = {}
    for model in args.models:
        with tempfile.TemporaryDirectory(prefix="fleet-benchmark-") as scratch:
            results[model] = compare(model, args, Path(scratch))
    print(f"{summary(results)}\n\n{table(results)}")
    print(
        f"\n{hardware()}, {args.threads} threads; PyTorch {torch_version}; float32.\n"
        f"Times are the median and range of {args.rounds} rounds' median steps. "
        "Speed-up is over PyTorch's best mode."
    )


if __name__ == "__main__":
    main()
