"""Jobs in which a process dies, a number overflows or a line is bad."""

import json
import signal
from pathlib import Path

import numpy as np
import pytest
from checkpoints import BATCH, ENDLESS, SAVING, classifier, command, state_at, steps_in
from harness import (
    ALONE,
    SERVERS,
    TRAIN,
    Job,
    assert_all_report,
    assert_all_succeed,
    distance,
    embedding,
    launcher,
    metrics,
    read,
    refusal,
    run,
    train,
    wait_for,
    weights,
)
from servers import STRATEGIES, attempt, printed, start

# Kills the process of a job's second trainer, once, when there is a checkpoint.
KILL_ONCE = """if [ "$FLEET_RESTART_COUNT$PADDLE_TRAINER_ID" = 01 ]; then
  (until ls checkpoints/*/manifest; do sleep 0.01; done; kill -KILL $$) >/dev/null 2>&1 &
  exec "$@" --checkpoint_steps 7 --iterations 1000000000
fi
[ "$FLEET_RESTART_COUNT" = 0 ] && exec "$@" --checkpoint_steps 7 --iterations 1000000000
last=$(ls checkpoints/*/manifest | tr -dc '0-9\n' | sort -n | tail -n 1)
exec "$@" --iterations $((last + 5))"""


def test_fleetrun_restarts_from_the_last_checkpoint(digits, distributed):
    flags = classifier(digits)
    each = command([*flags, *SAVING, "--save_dir", "model"], distributed, ENDLESS)
    result = run(*launcher(distributed), "--max_restart", 1, "sh", "-c", KILL_ONCE, "sh", *each)
    assert result.returncode == 0, result.stderr
    assert "restart 1 of 1, because worker 1 was killed by SIGKILL" in result.stderr
    assert "resumed from" in result.stdout
    restarted, losses = weights(), metrics()[0]
    assert distance(restarted, train(*flags, mode=distributed, batch=BATCH, steps=len(losses))) == 0
    assert losses == metrics()[0]


def test_fleetrun_does_not_restart_a_job_that_has_saved_and_stopped():
    result = run(*launcher((2, 0)), "--max_restart", 1, "sh", "-c", "exit 143")
    assert result.returncode == 143
    assert "restart" not in result.stderr


@pytest.mark.parametrize("victim", ["trainer 0", "trainer 1"])
@pytest.mark.parametrize("text", ["async", "bounded", "geo"])
def test_an_asynchronous_job_may_outlive_a_trainer(text, victim, monkeypatch):
    monkeypatch.setenv("FLEET_MAX_LOST_TRAINERS", "1")
    doomed = "step:1:1 touch:ready await:never"
    survivor = f"await:dead {'step:2:1 ' * 8} barrier step:2:1 test:2:0 save:saved stop_worker"
    with Job(SERVERS) as job:
        trainers = [doomed, survivor] if victim == "trainer 0" else [survivor, doomed]
        start(job, STRATEGIES[text], "table:distributed", *trainers)
        wait_for(Path("ready").exists)
        job.processes[victim].kill()
        Path("dead").touch()
        results = job.wait()
    assert results.pop(victim).returncode == -signal.SIGKILL
    assert printed(results)[0][0][0] > 0.8  # It began at 0.75.
    assert 2 in weights("saved")["emb@IDS"]
    for result in results.values():
        assert f"{victim} (pid" in result.stderr
        assert "the job goes on without it" in result.stderr


def test_the_next_trainer_saves_when_the_first_is_lost(digits, monkeypatch):
    monkeypatch.setenv("FLEET_MAX_LOST_TRAINERS", "1")
    flags = [*classifier(digits), *SAVING, "--sync_mode", "async", "--checkpoint_steps", 50]
    flags += ["--learning_rate", 0.01]  # Stale gradients can diverge at the classifier's own rate.
    with Job((2, 1)) as job:
        for name in job.names:
            job.start(name, command(flags, SERVERS, ENDLESS))
        wait_for(steps_in)
        job.processes["trainer 0"].kill()
        last = max(steps_in(), default=0)
        wait_for(lambda: max(steps_in(), default=0) > last + 100)
        job.processes["trainer 1"].terminate()
        results = job.wait()
    assert results["server 0"].returncode == results["trainer 1"].returncode == 128 + signal.SIGTERM
    train(*flags, mode=(2, 1), batch=BATCH, steps=steps_in()[-1] + 2)
    assert metrics()[0][-1]["loss"] < np.log(10)


def test_a_trainer_that_is_busy_in_its_own_code_is_awaited(monkeypatch):
    monkeypatch.setenv("FLEET_SILENCE_TIMEOUT", "1")
    results = attempt(1, "", "", "step:1:1 step:1:1", "step:2:1 sleep:3500 step:2:1")
    assert_all_succeed(results)
    assert "is waiting for trainer 1, which is alive" in results["trainer 0"].stderr


def test_a_loss_that_is_not_finite_stops_the_job_before_a_checkpoint(mode):
    flags = [*embedding(), "--learning_rate", 100, *SAVING, "--checkpoint_steps", 1]
    with Job(mode) as job:
        results = job.run(command(flags, mode, 100))
    assert_all_report(results, "the loss is infinite")
    losses = [json.loads(line)["loss"] for line in read("metrics.jsonl").splitlines()]
    assert steps_in()[-1] == len(losses) > 1
    assert np.isfinite(losses).all()
    for (_, name), data in state_at(steps_in()[-1]).items():
        assert name == "step" or np.isfinite(np.frombuffer(data, np.float32)).all()


def test_check_nan_inf_names_the_op(mode):
    flags = embedding()
    lines = read("program.mlir").splitlines()
    place = next(index for index, line in enumerate(lines) if "%square =" in line)
    lines[place] = "%square = fleet.log %error : tensor<?x1xf32>"
    Path("program.mlir").write_text("\n".join(lines))
    with Job(mode) as job:
        results = job.run(command([*flags, "--check_nan_inf"], mode, 5))
    assert_all_report(results, f"a NaN, which comes from the op 'log' at program.mlir:{place + 1}")


def test_check_nan_inf_leaves_a_sound_job_alone(digits):
    flags = classifier(digits)
    assert distance(train(*flags, "--check_nan_inf"), train(*flags)) < 1e-6


def test_a_pass_over_a_data_set_stops_at_such_a_loss():
    Path("rows").write_text("1 0 1 1 1 3e38\n")
    assert_all_report(attempt(1, "", "", "files:rows train"), "the loss is infinite")


def test_bad_lines_are_skipped_and_counted():
    flags = [*embedding()[:2], "--text_format", "values", "--data_path", "rows"]
    good = [f"0.{row} 0.1 -0.2 0.3 {row}" for row in range(9)]
    Path("rows").write_text("\n".join(good))
    clean = train(*flags, batch=4, steps=5)
    Path("rows").write_text("\n".join([*good[:2], "0.1 oops", *good[2:], "1 2 3 x 5"]))
    assert "rows, line 3" in refusal(TRAIN, *flags)
    assert "rows, line 11" in refusal(TRAIN, *flags, "--max_bad_lines", 1)
    result = run(*command([*flags, "--max_bad_lines", 2, "--save_dir", "model"], ALONE, 5, batch=4))
    assert "skipped 2 bad line(s)" in result.stdout
    assert metrics()[1]["bad_lines"] == 2
    assert distance(weights(), clean) == 0
