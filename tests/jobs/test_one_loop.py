"""Each caller of the loop has the same checkpoints, tests, metrics, plots and progress bar."""

import json
import re
import shutil
from pathlib import Path

import pytest
from harness import (
    ALL_REDUCE,
    ALONE,
    EXEC,
    NOTICEABLE,
    TOLERANCE,
    TRAIN,
    distance,
    launcher,
    merge,
    read,
    run,
    succeed,
    weights,
)
from own_models import FLAGS, script, write_rows

CALLERS = ["fleet-exec", "cpp loop", "cpp fleetx", "cpp plan"]
CALLERS += ["python loop", "python dataset", "python plan"]
REPORTS = {"metrics": "metrics.jsonl", "tensorboard": "events", "eval_steps": 4}
SAVING = {"checkpoint_dir": "checkpoints", "checkpoint_steps": 3}


@pytest.fixture(autouse=True)
def program(isolate):
    write_rows()
    succeed(*script("cpp", "steps", epochs=0))


def command(caller, mode, epochs=3, **options):
    if " " in caller:
        return [*launcher(mode), *script(*caller.split(), epochs=epochs, **options)]
    program = [TRAIN, "--program", "before.mlir"]
    if caller == "fleet-exec":
        succeed(*program, "--emit_plan", "plan", "--worker_num", mode[0], "--server_num", mode[1])
        program = [EXEC, "plan"]
    flags = [*FLAGS, "--test_data_path", "test.csv", "--with_test", "--save_dir", "model"]
    flags += ["--batch_size", 8 // mode[0], "--pass_num", epochs]
    flags += [f"--{name}={value}" for name, value in options.items()]
    return [*launcher(mode), *program, *flags]


def reported():
    """The lines of the metrics but the summaries, and the last of those."""
    lines = [json.loads(line) for line in read("metrics.jsonl").splitlines()]
    summary = lines[-1]["summary"]
    kept = {name: summary[name] for name in ("steps", "examples", "test_loss", "test_accuracy")}
    return [line for line in lines if "summary" not in line] + [kept]


def assert_close(lines, expected):
    assert len(lines) == len(expected)
    for line, other in zip(lines, expected, strict=True):
        assert line == pytest.approx(other, abs=TOLERANCE)


def epochs_in(output):
    return re.findall(r"epoch \d, step \d+: loss \S+ test loss \S+ test accuracy \S+", output)


def plotted():
    events = b"".join(file.read_bytes() for file in Path("events").iterdir())
    shutil.rmtree("events")
    tags = [b"train/loss", b"train/examples_per_s", b"test/loss", b"test/accuracy"]
    return [events.count(tag) for tag in tags]


@pytest.mark.parametrize("caller", CALLERS)
def test_a_caller_reports_and_resumes_as_fleet_train_does(caller):
    output = succeed(*command("fleet-train", ALONE, **REPORTS))
    expected, lines = weights(), reported()
    assert len(epochs_in(output)) == 3
    assert plotted() == [15, 15, 6, 6]

    shown = succeed(*command(caller, ALONE, **REPORTS), FLEET_TERMINAL="1")
    assert distance(weights(), expected) < TOLERANCE
    assert_close(reported(), lines)
    assert epochs_in(shown) == epochs_in(output)
    assert plotted() == [15, 15, 6, 6]
    assert re.search(r"\[=* *\] step \d+/\d+  loss", shown)

    # The job goes on from the middle of its second epoch.
    succeed(*command(caller, (2, 1), epochs=2, **REPORTS, **SAVING))
    assert distance(weights(), expected) > NOTICEABLE
    shutil.rmtree("checkpoints/step-10")
    output = succeed(*command(caller, (2, 1), **REPORTS, **SAVING))
    assert "resumed from checkpoints/step-9" in output
    assert distance(weights(), expected) < TOLERANCE
    assert_close(reported(), lines)


@pytest.mark.parametrize("caller", ["python loop", "python dataset"])
@pytest.mark.parametrize("batches", ["5,2", "2,5"])
def test_trainers_with_different_numbers_of_batches_save_and_resume(caller, batches):
    succeed(*command("python steps", ALL_REDUCE, epochs=0))
    succeed(*command(caller, ALL_REDUCE, batches=batches, **REPORTS))
    expected, lines = weights(), reported()
    assert [line["step"] for line in lines if "loss" in line] == list(range(1, 16))
    assert lines[-1]["examples"] == 3 * 7 * 4

    succeed(*command(caller, ALL_REDUCE, epochs=2, batches=batches, **REPORTS, **SAVING))
    shutil.rmtree("checkpoints/step-10")
    output = succeed(*command(caller, ALL_REDUCE, batches=batches, **REPORTS, **SAVING))
    assert "resumed from checkpoints/step-9" in output
    assert distance(weights(), expected) == 0
    assert_close(reported(), lines)


@pytest.mark.parametrize("mode", [ALONE, (2, 1)], ids=["alone", "servers"])
def test_a_scripts_loop_saves_and_ends_the_process_on_sigterm(mode):
    succeed(*command("python loop", mode))
    expected = weights()
    stopped = run(*command("python loop", mode, sigterm_at=7, checkpoint_dir="checkpoints"))
    assert stopped.returncode == 143, stopped.stderr
    assert "stopped on SIGTERM" in stopped.stdout
    assert not Path("model/model.safetensors").exists()
    assert "resumed from" in succeed(*command("python loop", mode, checkpoint_dir="checkpoints"))
    assert distance(weights(), expected) == 0


@pytest.mark.parametrize("caller", ["python loop", "python dataset"])
def test_an_asynchronous_job_goes_on_saving_when_a_trainer_has_run_out_of_data(caller):
    Path("async").write_text("a_sync: true")
    job = command(caller, (2, 1), batches="5,1", strategy="async", **SAVING)
    succeed(*job)
    expected = weights()
    assert "loss" not in succeed(*job).replace("test loss", "")
    assert distance(weights(), expected) == 0


def test_trainers_may_take_different_numbers_of_steps_before_a_loop_with_checkpoints():
    succeed(*command("python loop", ALL_REDUCE, first="steps"))
    expected = weights()
    succeed(*command("python loop", ALL_REDUCE, first="steps", **SAVING))
    assert distance(weights(), expected) == 0


def test_an_open_window_at_the_end_of_an_epoch_is_taken_again_in_another_layout():
    Path("merge").write_text(merge(4))
    Path("sharded").write_text(merge(4) + "sharding: true sharding_configs { sharding_degree: 2 }")
    succeed(*command("python loop", ALL_REDUCE, strategy="merge"))
    expected = weights()
    succeed(*command("python loop", ALL_REDUCE, epochs=2, strategy="merge", **SAVING))
    output = succeed(*command("python loop", ALL_REDUCE, strategy="sharded", **SAVING))
    assert "2 step(s) of its open window of gradient merge are taken again" in output
    assert distance(weights(), expected) < TOLERANCE


def test_a_test_before_any_training_is_of_the_checkpoint():
    options = {"metrics": "metrics.jsonl", **SAVING}
    succeed(*command("python loop", ALONE, epochs=1, **options))
    loss = reported()[-1]["test_loss"]
    output = succeed(*command("python loop", ALONE, first="test", **options))
    assert float(re.search("baseline: (.*)", output)[1]) == pytest.approx(loss)
    assert [line["step"] for line in reported() if "loss" in line] == list(range(1, 16))
    refused = run(*command("python loop", ALL_REDUCE, first="test", **options))
    assert "have all trainers call restore() first" in refused.stderr


def test_a_profile_of_no_more_than_the_untimed_steps_has_those():
    assert run(*command("python loop", ALONE, epochs=1, profile="trace.json")).returncode == 0
    (process,) = json.loads(read("trace.json"))["otherData"]["processes"]
    assert process["devices"][0]["steps"] == 5


def test_fleet_train_goes_on_from_a_scripts_checkpoint():
    succeed(*command("fleet-train", ALONE))
    expected = weights()
    succeed(*command("cpp loop", ALL_REDUCE, epochs=2, **SAVING))
    shutil.rmtree("checkpoints/step-10")
    assert "step-9" in succeed(*command("fleet-train", ALONE, **SAVING))
    assert distance(weights(), expected) < TOLERANCE


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"checkpoint_steps": 3}, "no effect without"),
        ({"eval_steps": 0}, "eval_steps must be from 1"),
        ({"metric": "a"}, "there is no option 'metric'"),
        ({"eval_steps": "often"}, "eval_steps must be an integer"),
    ],
)
def test_a_bad_option_is_named(options, message):
    result = run(*command("python loop", ALONE, **options))
    assert result.returncode == 1
    assert message in result.stderr
