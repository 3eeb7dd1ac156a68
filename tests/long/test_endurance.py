"""Many kills, many steps, many jobs and many trainers."""

import os
import random
import shutil
import signal
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from checkpoints import BATCH, ENDLESS, FOLDER, SAVING, classifier, command
from harness import (
    ALL_REDUCE,
    ALONE,
    SERVERS,
    TOLERANCE,
    Job,
    distance,
    embedding,
    launcher,
    message_of,
    read,
    train,
    wait_for,
    weights,
)

KILLS = 50  # For each of two kinds of job.
STEPS = 150
# Leaves each process's id in a file, by the name of its notes.
LEAVE_ID = ["sh", "-c", 'echo $$ >"$FLEET_NOTES.pid"; exec "$@"', "sh"]


def lines():
    return read("metrics.jsonl").count("\n")


@pytest.mark.parametrize("mode", [ALL_REDUCE, SERVERS], ids=["all-reduce", "servers"])
def test_jobs_that_are_killed_at_random_end_with_the_same_weights(digits, mode):
    """A save is under way most of the time. One kill in ten comes before the first step."""
    flags = [*classifier(digits), "--gradient_merge", 3]
    unbroken = train(*flags, mode=mode, batch=BATCH, steps=STEPS)
    each = command([*flags, *SAVING, "--checkpoint_steps", 2, "--save_dir", "model"], mode, STEPS)
    chance = random.Random(sum(mode))
    restarts = 0
    while restarts < KILLS:
        for folder in (FOLDER, "log"):
            shutil.rmtree(folder, ignore_errors=True)
        Path("metrics.jsonl").unlink()
        with Job(ALONE) as job:
            job.start("trainer 0", [*launcher(mode), "--max_restart", 1, *LEAVE_ID, *each])
            wait_for(
                lambda: len([1 for file in Path("log").glob("*.pid") if read(file)]) == sum(mode)
            )
            victim = int(read(chance.choice(sorted(Path("log").glob("*.pid")))))
            moment = chance.randrange(-STEPS // 10, STEPS)
            wait_for(lambda moment=moment: lines() >= moment)
            time.sleep(chance.uniform(0, 0.4 if moment < 0 else 0.01))
            with suppress(ProcessLookupError):
                os.kill(victim, signal.SIGKILL)
            result = job.wait()["trainer 0"]
        assert result.returncode == 0, result.stderr
        assert distance(weights(), unbroken) == 0
        restarts += "restart 1 of 1" in result.stderr


@pytest.mark.parametrize(
    ("mode", "victim"),
    [(ALL_REDUCE, f"trainer {index}") for index in (0, 1)]
    + [(SERVERS, f"{kind} {index}") for kind in ("server", "trainer") for index in (0, 1)],
)
def test_without_restarts_all_exit_and_name_the_dead(digits, mode, victim):
    with Job(mode) as job:
        for name in job.names:
            job.start(
                name,
                command([*classifier(digits), *SAVING, "--checkpoint_steps", 2], mode, ENDLESS),
            )
        wait_for(lambda: lines() > 10)
        job.processes[victim].kill()
        deadline = time.monotonic() + 15
        for process in job.processes.values():
            process.wait(deadline - time.monotonic())
        results = job.wait()
    del results[victim]
    for result in results.values():
        assert victim in message_of(result)


def resident_kib(process):
    status = read(f"/proc/{process.pid}/status")
    return int(status.split("VmRSS:")[1].split()[0])


@pytest.mark.parametrize(
    ("mode", "more"),
    [(ALL_REDUCE, []), (SERVERS, []), (SERVERS, ["--sync_mode", "async"])],
    ids=["all-reduce", "servers", "async"],
)
def test_memory_is_flat_over_20000_steps(mode, more):
    flags = [*embedding(), *SAVING, "--checkpoint_steps", 100, *more]
    sizes = []
    with Job(mode) as job:
        for name in job.names:
            job.start(name, command(flags, mode, ENDLESS))
        for step in (2000, 22000):
            while lines() < step:
                assert all(process.poll() is None for process in job.processes.values())
                time.sleep(0.5)
            sizes.append([resident_kib(process) for process in job.processes.values()])
    print(sizes)
    assert max(after - before for before, after in zip(*sizes, strict=True)) < 2048


def test_eight_jobs_at_once_all_finish():
    flags = embedding()
    alone = train(*flags, batch=BATCH, steps=50)
    with ExitStack() as stack:
        jobs = [stack.enter_context(Job(ALONE)) for _ in range(8)]
        for number, job in enumerate(jobs):
            mode = [ALL_REDUCE, SERVERS][number % 2]
            own = ["--save_dir", number, "--checkpoint_dir", number, "--metrics", f"{number}.jsonl"]
            starter = [*launcher(mode), "--log_dir", f"log{number}"]
            job.start("trainer 0", [*starter, *command(flags, mode, 50), *own])
        for number, job in enumerate(jobs):
            result = job.wait()["trainer 0"]
            assert result.returncode == 0, result.stderr
            assert distance(weights(str(number)), alone) < TOLERANCE


@pytest.mark.parametrize("servers", [0, 2])
def test_64_trainers_compute_what_one_does(servers):
    flags = embedding()
    many = train(*flags, *SAVING, mode=(64, servers), batch=128, timeout=600)
    assert distance(many, train(*flags, batch=128)) < TOLERANCE
