"""A small job with every kind of state, and looking into its checkpoints."""

import shutil
from pathlib import Path

from harness import PROGRAMS, TRAIN, Job, read, wait_for
from safetensors.numpy import load_file

FOLDER = Path("checkpoints")
SAVING = ["--checkpoint_dir", FOLDER]
BATCH = 16  # So a pass over the digits has 8 steps, of which the last is short.
ENDLESS = 10**9

DROPOUT = """%hidden_values = fleet.tanh %product : tensor<?x64xf32>
    %step = fleet.read @step : tensor<i64>
    %one = fleet.constant 1.0 : tensor<i64>
    %next = fleet.add %step, %one : tensor<i64>
    fleet.write @step, %next : tensor<i64>
    %stream = fleet.random_key "dropout"
    %key = fleet.add %stream, %step : tensor<i64>
    %features = fleet.dropout %hidden_values, %key rate 0.25 upscale : tensor<?x64xf32>"""
COUNTER = """fleet.var state @step : tensor<i64>
  fleet.func @startup {
    %zero = fleet.constant 0.0 : tensor<i64>
    fleet.write @step, %zero : tensor<i64>"""


def classifier(digits, hidden=64):
    """The flags that train mlp.mlir with tanh, dropout, momentum and a decaying rate."""
    text = read(PROGRAMS / "mlp.mlir")
    text = text.replace("%features = fleet.relu %product : tensor<?x64xf32>", DROPOUT)
    text = text.replace("fleet.func @startup {", COUNTER)
    text = text.replace("x64xf32", f"x{hidden}xf32").replace("<64x", f"<{hidden}x")
    Path("classifier.mlir").write_text(text)
    decay = ["--learning_rate_decay_method", "exponential", "--decay_steps", 10]
    return ["--program", "classifier.mlir", "--data_path", digits, "--learning_rate", 0.1, *decay]


def command(flags, mode, steps, batch=BATCH):
    shape = ["--batch_size", batch // mode[0], "--iterations", steps]
    return [TRAIN, "--threads", 1, *flags, *shape, "--metrics", "metrics.jsonl"]


def steps_in(folder=FOLDER):
    """Those of the complete checkpoints."""
    found = Path(folder).glob("step-*/manifest")
    return sorted(int(manifest.parent.name.removeprefix("step-")) for manifest in found)


def state_at(step, folder=FOLDER):
    """The bytes of every tensor, by shard and name."""
    shards = Path(folder, f"step-{step}").glob("*.safetensors")
    return {
        (shard.stem, name): tensor.tobytes()
        for shard in shards
        for name, tensor in load_file(shard).items()
    }


def kill_after(step, flags, mode, **options):
    """Leaves the folder as if every process had been killed right after that checkpoint."""
    saving = [*SAVING, "--checkpoint_steps", step, "--keep_checkpoints", 1000]
    with Job(mode) as job:
        for name in job.names:
            job.start(name, command([*flags, *saving], mode, ENDLESS, **options))
        wait_for(lambda: steps_in() or any(each.poll() for each in job.processes.values()))
        for process in job.processes.values():
            process.kill()
        results = job.wait()
    assert steps_in(), results
    for later in set(FOLDER.glob("step-*")) - {FOLDER / f"step-{step}"}:
        shutil.rmtree(later)
