"""Who competes on a workload in each of compare.py's suites, and with what settings."""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from measuring import FLEET, execute, paddle_variables, python_of
from workloads import HERE, PROGRAM_FILE, SEED, WORKLOADS, python_command

# Each peer's environment under build/, and its package.
PEERS = {
    "eager": ("torch", "torch"),
    "compiled": ("torch", "torch"),
    "jax": ("jax", "jax"),
    "paddle": ("paddle", "paddlepaddle"),
}
AVX2_VARIABLES = {
    "FLEET_NO_AVX512": "1",  # Only for the code that Fleet generates: its oneDNN needs the next.
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
}
RANKED = ("ranks", "shards")  # The suites with a process for each thread.


@dataclass(frozen=True)
class Contender:
    name: str
    framework: str
    command: list[str]
    variables: dict[str, str] = field(default_factory=dict)
    in_bfloat16: bool = False
    has_fleets_batches: bool = True


def threads_of(args: argparse.Namespace) -> int:
    return 1 if args.suite in RANKED else int(args.threads)


def shared_variables(args: argparse.Namespace) -> dict[str, str]:
    return {"OMP_NUM_THREADS": str(threads_of(args))} | (AVX2_VARIABLES if args.avx2 else {})


def peer_command(peer: str, script: str, name: str, inputs: Path) -> list[str]:
    return [str(python_of(peer)), str(HERE / script), "--model", name, "--inputs", str(inputs)]


def launcher(args: argparse.Namespace) -> list[str]:
    fleetrun = str(args.fleet_train.with_name("fleetrun"))
    return [fleetrun, "--log_dir", "ranks", "--nproc_per_node", str(args.threads)]


def ours(name: str, args: argparse.Namespace, inputs: Path) -> Iterator[Contender]:
    command = [str(args.fleet_train), *WORKLOADS[name].fleet_flags(inputs), "--device", "CPU"]
    command += ["--threads", str(threads_of(args)), *["--amp"] * args.amp]
    fleet = Contender(FLEET, FLEET, command, in_bfloat16=args.amp)
    if args.suite == "shards":
        settings = f"sharding_degree: {args.threads} stage: 3"
        (inputs / "shards").write_text(f"sharding: true sharding_configs {{ {settings} }}")
        yield replace(
            fleet, command=[*launcher(args), *command, "--strategy", str(inputs / "shards")]
        )
        return
    if args.suite == "ranks":
        yield replace(fleet, command=launcher(args) + command)
        yield replace(fleet, name=f"{FLEET}, one rank")
        return
    yield fleet
    if args.suite == "strategies":
        (inputs / "recompute").write_text("recompute: true")
        recomputing = [*command, "--strategy", str(inputs / "recompute")]
        yield Contender(f"{FLEET} recompute", FLEET, recomputing)
        yield Contender(f"{FLEET} bfloat16", FLEET, [*command, "--amp"], in_bfloat16=True)
    if name == "mnist" and args.suite == "alone" and not args.amp:
        emitting = [
            str(args.fleet_train),
            "--model",
            name,
            "--seed",
            str(SEED),
            "--emit_program",
            PROGRAM_FILE,
        ]
        execute(emitting, inputs, {})
        flags = ["--model", name, "--inputs", str(inputs), "--threads", str(threads_of(args))]
        yield replace(
            fleet,
            name=f"{FLEET} from Python",
            command=python_command(args.fleet_train, "fleet_peer.py", *flags),
        )
    if args.images and name == "resnet50":
        reading = [word for word in command if word != "--use_fake_data"]
        reading += ["--data_path", str(args.images)]
        yield replace(
            fleet, name=f"{FLEET}, real images", command=reading, has_fleets_batches=False
        )


def peers(name: str, args: argparse.Namespace, inputs: Path) -> Iterator[Contender]:
    amp = args.amp or args.suite == "strategies"
    threads = ["--threads", str(threads_of(args))]
    torch = [*peer_command("torch", "torch_peer.py", name, inputs), *threads, *["--amp"] * amp]
    if args.suite in RANKED:
        torch = [*launcher(args), *torch, "--store", str(inputs / "store")]
        torch += ["--fsdp"] * (args.suite == "shards")
    layouts: dict[str, list[str]] = {"": []}
    if WORKLOADS[name].image and args.suite != "shards":  # FSDP takes only contiguous weights.
        layouts[", channels-last"] = ["--channels_last"]
    for mode, flags in {"eager": [], "compiled": ["--compile"]}.items():
        for layout, more in layouts.items() if mode in args.peers else []:
            yield Contender(f"PyTorch {mode}{layout}", "PyTorch", torch + flags + more, {}, amp)
    if "jax" in args.peers:
        jax = [*peer_command("jax", "jax_peer.py", name, inputs), *["--amp"] * amp]
        yield Contender("JAX", "JAX", jax, {"JAX_PLATFORMS": "cpu"}, amp)
    if "paddle" in args.peers:
        paddle = peer_command("paddle", "paddle_peer.py", name, inputs) + threads
        yield Contender("Paddle", "Paddle", paddle, paddle_variables())
        if WORKLOADS[name].image:
            yield Contender("Paddle, oneDNN", "Paddle", [*paddle, "--onednn"], paddle_variables())
