"""Models and NCCL on a GPU, against the CPU."""

import functools
import signal
from pathlib import Path

import numpy as np
import pytest
from harness import (
    ALL_REDUCE,
    EXEC,
    TEST_DEVICE,
    TOLERANCE,
    TRAIN,
    Job,
    assert_all_report,
    assert_all_succeed,
    distance,
    embedding,
    every_model,
    metrics,
    model_flags,
    norm,
    read,
    smoothed,
    strategy,
    succeed,
    train,
    wait_for,
    weights,
)

pytestmark = pytest.mark.gpu
CPU = ["--device", "CPU"]
GPU = ["--device", TEST_DEVICE or "GPU"]


# By what share of its own step a tensor may differ. Some gradients nearly cancel, so these are
# tens of roundings, and in f32 the weights' own rounding counts too.
SHARES = {"f32": 3e-4, "tf32": 2e-2, "float16": 2e-2, "bfloat16": 0.15}
LOSS_TOLERANCES = {"f32": 1e-4, "tf32": 5e-3, "float16": 5e-3, "bfloat16": 4e-2}


class Step:
    """A model's first step on the CPU, to which others are compared."""

    def __init__(self, model, change=lambda program: program):
        flags = [*model_flags(model), "--optimizer", "momentum", "--learning_rate", 1]
        self.model = model
        self.program = change(succeed(TRAIN, *flags, "--emit_program", "/dev/stdout"))
        self.start = self.train(*CPU, steps=0)
        self.end, self.loss = self.train(*CPU), metrics()[0][0]["loss"]

    def train(self, *flags, steps=1):
        Path("program.mlir").write_text(self.program)
        tree = model_flags(self.model)[2:] if self.model == "tdm" else []
        own = ["--program", "program.mlir", "--use_fake_data", *tree]
        return train(*own, *flags, batch=7, steps=steps)

    def outliers(self, stepped, share):
        """The tensors that differ by over `share` of their own steps, and by how much of them."""
        assert stepped.keys() == self.end.keys()
        whole, found = norm(self.end, self.start), {}
        for name, end in self.end.items():
            own = np.linalg.norm(end - self.start[name])
            # A gradient that is zero but for rounding, as of a bias before a batch norm, has no
            # size of its own. One that is tiny beside the rest gets a little of their rounding.
            size = 1e-2 * whole if own < 2e-7 * whole else own + 1e-4 * whole
            if not (error := np.linalg.norm(stepped[name] - end) / size) <= share:
                found[name] = error
        return found


@functools.cache
def smooth_step(model):
    # With tanh, ResNet's 32 layers would multiply each rounding by a hundred.
    activation = "sigmoid" if model == "resnet" else "tanh"
    return Step(model, lambda program: smoothed(program, activation))


@pytest.mark.parametrize("precision", SHARES)
@pytest.mark.parametrize("model", every_model())
def test_each_tensor_of_a_smoothed_model_takes_the_step_that_the_cpu_takes(model, precision):
    step, flags = smooth_step(model), []
    if precision == "tf32" and GPU != CPU:
        flags = ["--tf32"]
    elif precision.endswith("16"):
        flags = strategy(f"amp: true amp_configs {{ dtype: '{precision}' init_loss_scaling: 64 }}")
    stepped = step.train(*flags, *GPU)
    assert metrics()[0][0]["loss"] == pytest.approx(step.loss, rel=LOSS_TOLERANCES[precision])
    assert not step.outliers(stepped, SHARES[precision])


@pytest.mark.parametrize("model", every_model())
def test_each_tensor_of_a_model_takes_the_step_that_the_cpu_takes(model):
    step = Step(model)
    stepped = step.train(*GPU)
    assert metrics()[0][0]["loss"] == pytest.approx(step.loss, rel=LOSS_TOLERANCES["f32"])
    # Rounding tips some ReLUs, which moves a gradient by about the square root of the error.
    assert not step.outliers(stepped, SHARES["f32"] ** 0.5)


def test_the_comparison_finds_any_one_tensor_whose_gradient_is_lost():
    step = smooth_step("gpt2")
    for name, start in step.start.items():
        assert step.outliers(step.end | {name: start}, max(SHARES.values())).keys() == {name}


def test_passes_with_a_short_batch_and_tests_match_the_cpu(smooth):
    flags = [*smooth, "--with_test"]
    expected, on_cpu = train(*flags, *CPU, batch=50, steps=7), metrics()
    assert distance(train(*flags, *GPU, batch=50, steps=7), expected) < TOLERANCE
    assert metrics()[0] == [pytest.approx(step, abs=TOLERANCE) for step in on_cpu[0]]
    assert metrics()[1]["test_loss"] == pytest.approx(on_cpu[1]["test_loss"], abs=TOLERANCE)


@pytest.mark.parametrize("model", every_model())
def test_a_run_repeats_bit_for_bit(model):
    flags = [*model_flags(model), "--use_fake_data", *GPU]
    size = {"batch": 128, "steps": 20} if TEST_DEVICE == "GPU" else {"batch": 2, "steps": 2}
    assert distance(train(*flags, **size), train(*flags, **size)) == 0


def test_an_exhaustive_search_changes_only_the_rounding(smooth):
    searched = train(*smooth, *GPU, *strategy("cudnn_exhaustive_search: true"))
    assert distance(searched, train(*smooth, *CPU)) < TOLERANCE


def test_a_sparse_embedding_with_dropout_matches_the_cpu(mode):
    flags = embedding('kind = "momentum", momentum = 0.9', dropout=0.3)
    assert distance(train(*flags, *GPU, mode=mode), train(*flags, *CPU)) < TOLERANCE


def test_a_saved_plan_runs(smooth):
    succeed(TRAIN, *smooth, *GPU, "--emit_plan", "plan")
    assert distance(train("plan", command=[EXEC]), train(*smooth, *GPU)) == 0


@pytest.mark.parametrize(
    ("text", "tolerance"),
    [
        ("", TOLERANCE),
        ("nccl_comm_num: 2 fuse_all_reduce_ops: false", TOLERANCE),
        ("fp16_allreduce: true", 1e-3),
    ],
    ids=["plain", "rings", "halves"],
)
def test_nccl_sums_the_gradients(smooth, text, tolerance):
    flags = [*smooth, *GPU, *strategy(text), "--batch_size", 25, "--iterations", 4]
    with Job(ALL_REDUCE) as job:
        assert_all_succeed(job.run([TRAIN, *flags, "--save_dir", "model"]))
    assert distance(weights(), train(*smooth, *CPU, batch=50, steps=4)) < tolerance


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_nccl_does_not_wait_for_a_lost_trainer(smooth, monkeypatch, how):
    monkeypatch.setenv("FLEET_SILENCE_TIMEOUT", "5")
    command = [TRAIN, *smooth, *GPU, "--batch_size", 2, "--iterations", 10**9]
    command += strategy("nccl_comm_num: 2")
    with Job(ALL_REDUCE) as job:
        job.start("trainer 0", [*command, "--metrics", "metrics.jsonl"])
        job.start("trainer 1", command)
        wait_for(lambda: read("metrics.jsonl").count("\n") > 3)
        job.processes.pop("trainer 1").send_signal(how)
        assert_all_report(job.wait(), "trainer 1")
