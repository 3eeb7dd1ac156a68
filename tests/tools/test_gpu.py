"""Models and NCCL on a GPU, against the CPU."""

import signal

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
    strategy,
    succeed,
    train,
    wait_for,
    weights,
)

pytestmark = pytest.mark.gpu
CPU = ["--device", "CPU"]
GPU = ["--device", TEST_DEVICE or "GPU"]


@pytest.mark.parametrize("model", every_model())
@pytest.mark.parametrize(
    ("precision", "tolerance"),
    [("f32", 1e-4), ("tf32", 5e-3), ("bfloat16", 4e-2), ("float16", 5e-3)],
)
def test_a_model_takes_the_step_that_the_cpu_takes(model, precision, tolerance):
    flags = [*model_flags(model), "--use_fake_data"]
    flags += ["--optimizer", "momentum"]
    start = train(*flags, *CPU, steps=0)
    expected, loss = train(*flags, *CPU, batch=7, steps=1), metrics()[0][0]["loss"]
    if precision == "tf32" and GPU != CPU:
        flags += ["--tf32"]
    elif precision.endswith("16"):
        flags += strategy(f"amp: true amp_configs {{ dtype: '{precision}' init_loss_scaling: 64 }}")
    stepped = train(*flags, *GPU, batch=7, steps=1)
    assert metrics()[0][0]["loss"] == pytest.approx(loss, rel=tolerance)
    # Rounding tips some ReLUs, which moves a gradient by about the square root of the error.
    assert norm(stepped, expected) < 2 * tolerance**0.5 * norm(expected, start)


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
