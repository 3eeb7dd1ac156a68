"""Each flag of fleet-train has an effect or is refused, and a run reports what it did."""

import itertools
import math
import os
import pty
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from harness import (
    ALL_REDUCE,
    ALONE,
    EMBEDDING,
    EXEC,
    NOTICEABLE,
    PATIENCE,
    SERVERS,
    TOLERANCE,
    TRAIN,
    Job,
    distance,
    launcher,
    merge,
    metrics,
    read,
    refusal,
    strategy,
    succeed,
    train,
    wait_for,
    words,
    write_idx,
)

SMALL = ["--program", EMBEDDING, "--use_fake_data"]
DECAY = "--learning_rate_decay_method"
CLIP = "--gradient_clip_method"
REGULARIZER = "--weight_decay_regularizer_method"


def assert_all_differ(base, variants):
    models = {flags: train(*base, *flags.split()) for flags in variants}
    for one, other in itertools.combinations(models, 2):
        assert distance(models[one], models[other]) > 0, (one, other)


def test_optimizer_flags():
    kinds = ["momentum", "adam", "adamw", "adagrad", "adadelta", "rmsprop"]
    variants = [f"--optimizer {kind}" for kind in kinds]
    variants += [f"--optimizer {kind} --momentum 0.5" for kind in ("momentum", "rmsprop")]
    assert_all_differ(SMALL, ["", "--learning_rate 0.02", "--seed 1", *variants])


def test_regularizer_and_clip_flags():
    variants = [f"{REGULARIZER} {flags}" for flags in ("L1", "L2", "L2 --weight_decay 0.1")]
    variants += [f"{CLIP} {kind} --gradient_clip 0.01" for kind in ("Value", "Norm", "GlobalNorm")]
    assert_all_differ(SMALL, ["", *variants, f"{CLIP} Norm --gradient_clip 0.02"])


def test_data_flags(mnist):
    assert_all_differ(mnist, ["", "--no_random", f"--data_path {write_idx('data', 100)}"])


@pytest.mark.parametrize(
    ("flags", "factor"),
    [
        ("exponential --decay_steps 2 --decay_rate 0.3", 0.3**0.5),
        ("natural_exp --decay_steps 2", math.exp(-0.25)),
        ("inverse_time --decay_steps 2", 0.8),
        ("polynomial --decay_steps 2", (0.01 + 0.0001) / 2 / 0.01),
        ("cosine --decay_steps 3", 0.75),
        ("piecewise --decay_boundaries 1,5 --decay_rate 0.25", 0.25),
    ],
)
def test_a_decay_scales_the_second_step(flags, factor):
    first, plain = (train(*SMALL, steps=steps)["w"] for steps in (1, 2))
    decayed = train(*SMALL, DECAY, *flags.split(), steps=2)["w"]
    np.testing.assert_allclose(decayed - first, factor * (plain - first), atol=1e-7)


def test_a_cosine_stays_at_zero():
    cosine = [*SMALL, DECAY, "cosine", "--decay_steps", 3]
    assert distance(train(*cosine, steps=3), train(*cosine, steps=8)) == 0


@pytest.mark.parametrize(
    ("mode", "window", "more"),
    [(ALONE, 1, []), (ALL_REDUCE, 2, []), (SERVERS, 2, []), (SERVERS, 1, ["--hybrid"])],
)
def test_a_cosine_lasts_as_long_as_the_run(mode, window, more):
    cosine = [*SMALL, DECAY, "cosine", "--learning_rate", 1, *strategy(merge(window)), *more]
    expected = train(*cosine, "--decay_steps", math.ceil(5 / window), mode=mode, steps=5)
    assert distance(train(*cosine, mode=mode, steps=5), expected) < TOLERANCE
    assert distance(train(*cosine, "--decay_steps", 1000, steps=5), expected) > NOTICEABLE


def test_momentum_alone_keeps_the_programs_other_settings():
    nesterov = 'kind = "momentum", momentum = 0.9, use_nesterov = true'
    Path("program.mlir").write_text(read(EMBEDDING).replace('kind = "sgd"', nesterov))
    text = succeed(TRAIN, "--program=program.mlir", "--momentum=0.5", "--emit_program=/dev/stdout")
    assert re.search(r"momentum = 5\.0+e-01 : f64, use_nesterov = true", text)


def test_strategy_flags():
    def is_sliced(*flags):
        job = ["--worker_num", 1, "--server_num", 2, "--emit_plan", "plan", "--dump_ir", "dump"]
        succeed(TRAIN, *SMALL, *job, *flags)
        return "table.block" in read("dump/server0.main.mlir")

    assert is_sliced("--sync_mode", "sync")
    assert not is_sliced("--no_split_var")
    for end in ("\n", "\r\n", "\r"):
        text = "# Larger than the table.\nmin_block_size: 20000\n"
        Path("strategy").write_text(text, "utf-8-sig", newline=end)
        assert not is_sliced("--strategy", "strategy")


@pytest.mark.parametrize("threads", [1, 3])
def test_threads(mnist, threads):
    # Unlike fleet-train, fleet-exec has no compiler with threads of its own.
    succeed(TRAIN, *mnist, "--iterations", 10**9, "--emit_plan", "plan")
    with Job(ALONE) as job:
        job.start("trainer 0", [EXEC, "plan", "--threads", threads, "--metrics", "metrics.jsonl"])
        wait_for(lambda: read("metrics.jsonl"))
        tasks = list(Path(f"/proc/{job.processes['trainer 0'].pid}/task").iterdir())
    assert len(tasks) == threads + 1  # One sleeps, and watches the step timeout.


@pytest.mark.parametrize(
    ("flags", "steps", "examples"),
    [
        ("--pass_num 2", 8, 240),
        ("--pass-num 1 --batch-size 7", 18, 120),
        ("--pass_num 1 --iterations 6", 6, 184),
        ("--pass_num 0", 0, 0),
        ("--batch_size 1000 --pass_num 3 --device cpu --update_method local --no_test", 3, 360),
    ],
)
def test_the_length_of_a_run(mnist, flags, steps, examples):
    succeed(TRAIN, *mnist, *flags.split(), "--threads", 1, "--metrics", "metrics.jsonl")
    records, summary = metrics()
    assert (len(records), summary["steps"], summary["examples"]) == (steps, steps, examples)
    assert "test_accuracy" not in summary


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model alexnet", "--model: alexnet not in"),
        ("--model resnet --data_set cifar10", "needs --data_path or --use_fake_data"),
        ("--data_set cifar10", "mnist has no use for data_set"),
        ("--memory_optimize", "--memory_optimize"),
        ("--sync_mode eventual", "--sync_mode"),
        ("--device GPU", "use the CPU"),
        ("--update_method pserver", "PADDLE_PSERVERS_IP_PORT_LIST"),
        ("--batch_size 0", "--batch_size"),
        ("--batch_size 1.5", "--batch_size"),
        ("--iterations -1", "--iterations"),
        ("--threads 0", "--threads"),
        ("--seed x", "--seed"),
        ("--learning_rate -1", "'rate'"),
        ("--learning_rate nan", "'rate'"),
        ("--momentum 0.5", "--momentum has no effect"),
        ("--optimizer momentum --momentum 2", "'momentum'"),
        ("--decay_steps 5", "--decay_steps has no effect"),
        (f"{DECAY} cosine --decay_rate 0.5", "--decay_rate has no effect"),
        (f"{DECAY} cosine --decay_boundaries 5", "--decay_boundaries has no effect"),
        (f"{DECAY} piecewise", "needs --decay_boundaries"),
        (f"{DECAY} piecewise --decay_boundaries 5,2", "rising boundaries"),
        ("--weight_decay 0.1", "--weight_decay has no effect"),
        ("--gradient_clip 1", "--gradient_clip has no effect"),
        ("--with_test --no_test", "contradicts"),
        ("--use_fake_data --data_path a", "contradicts"),
        ("--test_data_path a", "--test_data_path has no effect"),
        ("--data_path missing", "missing: No such file"),
        ("--program missing", "missing: No such file"),
        ("--program .", "Is a directory"),
        ("--program /dev/null", "/dev/null is not a program"),
        ("--strategy missing", "missing: No such file"),
        ("--worker_num 2", "--worker_num has no effect"),
        ("--emit_program a --emit_plan b", "--emit_plan has no effect"),
        ("--emit_plan missing/plan", "cannot write missing/plan"),
        ("--iterations 1 --metrics /dev/full", "cannot write /dev/full"),
    ],
)
def test_refused_flags(flags, message):
    assert message in refusal(TRAIN, "--model", "mnist", *flags.split())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("semi_auto: true", "semi_auto: true, which Fleet does not support"),
        ("\nno_such_field: 1", "strategy:2:"),
        ("min_block_size: many", "strategy:1:"),
    ],
)
def test_refused_strategies(text, message):
    Path("strategy").write_text(text)
    assert message in refusal(TRAIN, *SMALL, "--strategy", "strategy")


def test_flags_cannot_change_an_update_that_is_built():
    succeed(TRAIN, *SMALL, "--dump_ir", "dump", "--iterations", 0)
    roles = next(Path("dump").glob("*-verify-roles.mlir"))
    assert "update is already built" in refusal(TRAIN, "--program", roles, "--optimizer", "adam")
    assert "already split" in refusal(TRAIN, "--program", roles, "--no_split_var")


def test_metrics(mnist, mode):
    train(*mnist, "--with_test", mode=mode, steps=25)
    steps, summary = metrics()
    assert [list(record) for record in steps] == [["step", "loss"]] * 25
    assert [record["step"] for record in steps] == list(range(1, 26))
    assert steps[0]["loss"] == pytest.approx(math.log(10), abs=0.05)
    assert (summary.pop("steps"), summary.pop("examples")) == (25, 300)
    assert summary.pop("test_accuracy") > 0.5
    assert summary.pop("test_loss") < steps[0]["loss"]
    with_peers = set() if mode == (1, 0) else {"collective_bytes"}
    assert set(summary) == {"ms_per_step", "examples_per_s", "first_step_s"} | with_peers
    assert all(value > 0 for value in summary.values())


def test_testing_covers_the_test_set_and_changes_nothing(smooth, digits):
    # With every sample in one batch, a step's loss is the test loss of the step before.
    same = ["--with_test", "--test_data_path", digits / "train-images-idx3-ubyte"]
    tested = train(*smooth, *same, batch=120, steps=3)
    test_loss = metrics()[1]["test_loss"]
    assert distance(tested, train(*smooth, batch=120, steps=3)) == 0
    train(*smooth, batch=120, steps=4)
    assert test_loss == pytest.approx(metrics()[0][-1]["loss"], abs=1e-5)


def test_skipped_steps_are_left_out_of_the_rate(mnist):
    # The one step that is timed has 20 samples.
    train(*mnist, "--skip_batch_num", 1, batch=100, steps=2)
    summary = metrics()[1]
    assert summary["examples_per_s"] * summary["ms_per_step"] / 1000 == pytest.approx(20)


def test_only_the_first_trainer_reports(mnist):
    flags = ["--pass_num", 2, "--with_test", "--threads", 1]
    output = succeed(*launcher(SERVERS), TRAIN, *mnist, *flags)
    passes = re.findall(r"^epoch (\d), step (\d): loss .* test accuracy ", output, re.MULTILINE)
    assert passes == [("1", "2"), ("2", "4")]
    assert "\033" not in output
    assert "step" not in read("log/workerlog.1") + read("log/serverlog.0")


@pytest.mark.parametrize("mode", [ALONE, ALL_REDUCE], ids=["alone", "fleetrun"])
def test_a_terminal_gets_a_progress_bar(mode):
    ours, theirs = pty.openpty()
    command = [*launcher(mode), TRAIN, *SMALL, "--iterations", 4]
    shown = b""
    with subprocess.Popen(words(command), stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        with suppress(OSError):  # Reading fails once the last writer has gone.
            while part := os.read(ours, 4096):
                shown += part
        assert process.wait(PATIENCE) == 0
    os.close(ours)
    assert re.match(rb"\[={6} {18}\] step 1/4  loss \d\.\d+  \d+:\d\d left\r\033\[K", shown)
    assert shown.rsplit(b"\033[K", 1)[1].startswith(b"epoch 1, step 4:")
