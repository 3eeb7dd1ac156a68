"""No job waits for ever: for a process that is stuck, or after SIGTERM."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from checkpoints import steps_in
from harness import (
    TRAIN,
    Job,
    assert_all_report,
    assert_all_succeed,
    embedding,
    launcher,
    refusal,
    run,
    strategy,
    wait_for,
)
from safetensors.numpy import load_file
from servers import SERVER_PROBE, STRATEGIES, attempt, start

STOPPED = 128 + signal.SIGTERM
STUCK = "await:never"


@pytest.fixture(scope="module")
def compiled():
    """The kinds of job whose kernels are in the cache."""
    return set()


@pytest.fixture
def impatient(monkeypatch, compiled):
    """A short step timeout, which compiling the probe's kernels must not use up."""
    for servers, mode in {(0, "sync"), (1, "sync"), (1, "async")} - compiled:
        assert_all_succeed(attempt(servers, STRATEGIES[mode], "", "step:1:1", "step:2:1"))
        compiled.add((servers, mode))
    monkeypatch.setenv("FLEET_STEP_TIMEOUT", "3")


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(("servers", "mode", "culprit"), [(0, "sync", 0), (1, "async", 1)])
def test_a_stuck_trainer_is_named_and_every_process_ends(servers, mode, culprit):
    calls = ["step:1:1 step:1:1 step:1:1 stop_worker"] * 2
    calls[culprit] = f"step:2:1 step:2:1 {STUCK}"
    results = attempt(servers, STRATEGIES[mode], "", *calls)
    assert_all_report(results, f"trainer {culprit} (pid ", "is stuck after step 2: ", "for 3 s")
    assert not any(f"trainer {1 - culprit} (pid " in each.stderr for each in results.values())


@pytest.mark.usefixtures("impatient")
def test_trainers_that_are_all_stuck_end():
    results = attempt(0, "", "", *[f"step:1:1 {STUCK}"] * 2)
    assert_all_report(results, "trainer 0 (pid ", "trainer 1 (pid ", "is stuck after step 1")


@pytest.mark.usefixtures("impatient")
def test_a_trainer_may_test_for_longer_while_the_others_wait():
    tests = "test:1:1 sleep:500 " * 9
    assert_all_succeed(attempt(0, "", "", f"step:1:1 {tests} step:1:1", "step:1:1 step:1:1"))


def test_a_process_that_is_alone_ends_when_it_is_stuck(monkeypatch):
    monkeypatch.setenv("FLEET_STEP_TIMEOUT", "2")
    assert_all_report(attempt(0, "", "", f"step:1:1 {STUCK}"), "trainer 0 is stuck")
    os.mkfifo("metrics")  # Nobody reads it, so it fills up.
    with os.fdopen(os.open("metrics", os.O_RDWR)):
        flags = [*embedding(), "--iterations", 10**9, "--metrics", "metrics"]
        assert "trainer 0 is stuck" in refusal(TRAIN, *flags)


def fleetrun(mode, flags, text, calls):
    """Runs the probe under fleetrun. `calls` is a shell's text that gives the trainers' calls."""
    strategy(text)
    script = f"""[ "$TRAINING_ROLE" = PSERVER ] && exec "$@" init_server run_server
    exec "$@" startup {calls}"""
    probe = [SERVER_PROBE, "strategy:strategy", "minimize"]
    return run(*launcher(mode), *flags, "sh", "-c", script, "sh", *probe)


@pytest.mark.usefixtures("impatient")
def test_fleetrun_restarts_a_stuck_job(monkeypatch):
    monkeypatch.delenv("FLEET_STEP_TIMEOUT")
    calls = f"step:1:1 $([ $FLEET_RESTART_COUNT$PADDLE_TRAINER_ID = 01 ] && echo {STUCK}) step:1:1"
    result = fleetrun((2, 0), ["--step_timeout", 3, "--max_restart", 1], "", calls)
    assert result.returncode == 0, result.stderr
    assert "is stuck after step 1" in result.stderr
    assert "restart 1 of 1" in result.stderr


@pytest.mark.gpu
def test_a_wait_inside_nccl_ends(monkeypatch):
    """The stand-in's ranks meet in /dev/shm, so those that have their own never connect."""
    apart = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    apart += ['mount -t tmpfs none /dev/shm && exec "$@"', "sh"]
    if "FLEET_STANDIN_GPUS" not in os.environ or run(*apart, "true").returncode != 0:
        pytest.skip("this needs the stand-ins and a mount namespace")
    command = [TRAIN, *embedding(sparse=False), "--device", "GPU", "--iterations", 2]
    monkeypatch.setenv("FLEET_STEP_TIMEOUT", "3")
    with Job((2, 0)) as job:
        results = job.run([*apart, *command])
    assert_all_report(results, "trainer 0 (pid ", "trainer 1 (pid ", "is stuck in step 1")


# The trainers that the test names kill themselves after a step, in the first attempt.
DIES = """step:1:1 $(case $FLEET_RESTART_COUNT:$PADDLE_TRAINER_ID in 0:[{}])
    (until [ -e stepped$PADDLE_TRAINER_ID ]; do sleep 0.02; done; kill -KILL $$) >/dev/null &
    echo touch:stepped$PADDLE_TRAINER_ID await:never;; esac) stop_worker"""


@pytest.mark.parametrize(
    ("flags", "victims", "code", "message"),
    [
        ([], "1", 128 + signal.SIGKILL, "worker 1 was killed by SIGKILL; see"),
        (["--max_restart", 1], "1", 0, "restart 1 of 1, because worker 1 was killed"),
        (["--max_lost_trainers", 1], "1", 0, "worker 1 was killed by SIGKILL, and the job goes on"),
        (["--max_lost_trainers", 1], "12", 128 + signal.SIGKILL, "was killed by SIGKILL; see"),
    ],
    ids=["fails", "restarts", "allowed", "too_many"],
)
def test_an_asynchronous_job_loses_only_the_trainers_that_it_may(flags, victims, code, message):
    result = fleetrun((3, 1), flags, STRATEGIES["async"], DIES.format(victims))
    assert result.returncode == code, result.stderr
    assert message in result.stderr


def test_by_hand_an_asynchronous_job_fails_without_a_trainer():
    with Job((2, 1)) as job:
        start(job, STRATEGIES["async"], "", "step:1:1 stop_worker", f"step:1:1 touch:ready {STUCK}")
        wait_for(Path("ready").exists)
        job.processes.pop("trainer 1").kill()
        assert_all_report(job.wait(), "trainer 1 (pid ", "died or was cut off")


def test_a_synchronous_job_cannot_be_allowed_to_lose_trainers():
    flags = ["--max_lost_trainers", 1, TRAIN, *embedding(), "--iterations", 1]
    assert "only an asynchronous job can go on" in refusal(*launcher((2, 1)), *flags)


def terminate(mode, target, *trainers):
    """Sends SIGTERM to one process of a job with checkpoints, once a trainer touches `ready`."""
    serve = "checkpoints:checkpoints init_server run_server"
    with Job(mode) as job:
        calls = (f"checkpoints:checkpoints restore step:1:1 {own}" for own in trainers)
        start(job, "", "", *calls, server=serve)
        wait_for(Path("ready").exists)
        job.processes[target].terminate()
        return job.wait()


@pytest.mark.parametrize(
    ("mode", "target"), [((1, 0), "trainer 0"), ((2, 0), "trainer 0"), ((2, 1), "server 0")]
)
def test_sigterm_ends_a_job_that_never_saves(mode, target, monkeypatch):
    monkeypatch.setenv("FLEET_STOP_TIMEOUT", "1")
    trainers = ["step:1:1"] * (mode[0] - 1) + [f"touch:ready {STUCK}"]
    for result in terminate(mode, target, *trainers).values():
        assert result.returncode == STOPPED, result.stderr
        assert "has gone on for 1 s after SIGTERM" in result.stderr


def test_a_slow_save_pauses_the_stop_timeout_of_every_process(monkeypatch):
    monkeypatch.setenv("FLEET_STOP_TIMEOUT", "3")
    Path("model").mkdir()
    os.mkfifo("model/model.safetensors")
    with subprocess.Popen("sleep 6; timeout 60 cat model/model.safetensors >copy", shell=True):
        results = terminate(
            (2, 1), "trainer 1", "touch:ready save:model stop_worker", "stop_worker"
        )
    assert_all_succeed(results)
    assert load_file("copy")["w"].shape == (1,)


@pytest.mark.parametrize("servers", [0, 1])
def test_a_job_that_ignores_what_save_returns_ends_at_its_next_step(servers):
    calls = "touch:ready await_sigterm checkpoint:1 step:1:1 touch:went_on"
    results = terminate((2, servers), "trainer 1", calls, calls)
    assert [each.returncode for each in results.values()] == [STOPPED] * (servers + 2), results
    assert steps_in() == [1]
    assert not Path("went_on").exists()
