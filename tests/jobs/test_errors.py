"""Mistakes and failures end every process of a job with the cause, and without a hang."""

import gzip
import os
import signal
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from harness import (
    ALL_REDUCE,
    EMBEDDING,
    PATIENCE,
    SERVERS,
    TRAIN,
    Job,
    assert_all_blame,
    assert_all_report,
    assert_all_succeed,
    launcher,
    message_of,
    read,
    refusal,
    reserved_port,
    succeed,
    unprivileged,
    wait_for,
    words,
    write_idx,
)

FOR_EVER = ["--iterations", 10**9, "--metrics", "metrics.jsonl"]


@pytest.fixture
def command(mnist):
    return [TRAIN, *mnist, "--threads", 1, "--batch_size", 4, "--iterations", 3]


def outcome(mode, command, culprit, flags):
    """Runs a job in which only `culprit` gets `flags`."""
    with Job(mode) as job:
        return job.run(command, {culprit: flags})


def test_a_label_out_of_range(command, mode):
    culprit = f"trainer {mode[0] - 1}"
    labels = [0] * 24
    labels[4 * mode[0] + 4 * (mode[0] - 1) + 2] = 10
    command += ["--data_path", write_idx("data", 24, labels=labels), "--no_random"]
    results = outcome(mode, [*command, "--save_dir", "model"], culprit, [])
    assert_all_blame(results, culprit, "step 2: label 10 of sample 2", "from 0 to 9", "mnist.cpp:")
    assert not list(Path("model").iterdir())


def test_a_test_label_out_of_range(command, mode):
    data = write_idx("data", 8, split="t10k", labels=[0, 0, 0, 0, 0, 200, 0, 0])
    results = outcome(mode, command, "trainer 0", ["--with_test", "--test_data_path", data])
    assert "batch 2 of the test data: label 200" in message_of(results["trainer 0"])


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["plain", "gzip"])
def test_a_truncated_data_file(command, mode, pack):
    images = Path(write_idx("data", 120), "train-images-idx3-ubyte")
    images.write_bytes(pack(images.read_bytes())[:5000])
    culprit = f"trainer {mode[0] - 1}"
    results = outcome(mode, command, culprit, ["--data_path", "data"])
    assert_all_blame(results, culprit, f"{images} is truncated")


def test_a_truncated_cifar_file():
    Path("cifar.bin").write_bytes(bytes(2 * 3073 - 1))
    message = refusal(TRAIN, "--model=resnet", "--data_set=cifar10", "--data_path=cifar.bin")
    assert "cifar.bin is truncated or not CIFAR-10: record 2" in message


def test_images_of_another_size(command):
    message = refusal(*command, "--data_path", write_idx("data", 8, side=20))
    assert "[1, 20, 20]" in message
    assert "[1, 28, 28]" in message


def test_mismatched_shapes_in_a_program():
    text = read(EMBEDDING).replace("256x1x", "255x1x")
    Path("wrong.mlir").write_text(text)
    message = refusal(TRAIN, "--program", "wrong.mlir")
    line = 1 + text[: text.index("fleet.matmul")].count("\n")
    assert f"wrong.mlir:{line}:" in message
    assert "[batch, 256] and [255, 1]" in message


def test_an_unwritable_save_dir(command, mode):
    Path("file").touch()
    results = outcome(mode, [*command, *FOR_EVER, "--save_dir", "file/model"], "trainer 0", [])
    assert_all_blame(results, "trainer 0", "cannot write to the folder file/model")
    assert not read("metrics.jsonl")


def test_a_read_only_save_dir(command):
    Path("model").mkdir(0o555)
    message = refusal(*unprivileged(), *command, *FOR_EVER, "--save_dir", "model")
    assert "cannot write to the folder model: Permission denied" in message


@pytest.mark.parametrize("flag", ["--metrics", "--dump_ir"])
def test_another_unwritable_result(command, distributed, flag):
    Path("file").touch()
    results = outcome(distributed, [*command, flag, "file/result"], "trainer 0", [])
    assert_all_blame(results, "trainer 0", "cannot write", "file/result")


@pytest.mark.parametrize(
    ("name", "change", "named"),
    [
        ("trainer 0", {"TRAINING_ROLE": ""}, ["TRAINING_ROLE"]),
        ("trainer 0", {"PADDLE_TRAINERS_NUM": ""}, ["PADDLE_TRAINERS_NUM"]),
        ("trainer 0", {"PADDLE_PSERVERS_IP_PORT_LIST": ""}, ["PADDLE_PSERVERS_IP_PORT_LIST"]),
        ("trainer 1", {"PADDLE_TRAINER_ID": ""}, ["PADDLE_TRAINER_ID"]),
        ("server 0", {"PADDLE_PORT": ""}, ["PADDLE_PORT"]),
        ("trainer 0", {"TRAINING_ROLE": "BOSS"}, ["TRAINING_ROLE", "BOSS"]),
        ("trainer 0", {"PADDLE_TRAINER_ID": "2"}, ["PADDLE_TRAINER_ID", "PADDLE_TRAINERS_NUM"]),
        ("trainer 0", {"PADDLE_TRAINERS": "3"}, ["PADDLE_TRAINERS=", "PADDLE_TRAINERS_NUM"]),
        ("trainer 0", {"PADDLE_TRAINING_ROLE": "PSERVER"}, ["PADDLE_TRAINING_ROLE", "contradicts"]),
    ],
)
def test_a_missing_or_contradictory_variable(command, name, change, named):
    with Job(SERVERS) as job:
        variables = job.variables(name) | change
        message = refusal(*command, "--update_method", "pserver", **variables)
    assert all(word in message for word in named), message


@pytest.mark.parametrize(("mode", "method"), [(ALL_REDUCE, "local"), (SERVERS, "nccl2")])
def test_an_update_method_that_contradicts_the_variables(command, mode, method):
    assert "PADDLE_" in refusal(*launcher(mode), *command, "--update_method", method)


def test_a_malformed_timeout(command, distributed):
    with Job(distributed) as job:
        for name in job.names:
            change = {"FLEET_START_TIMEOUT": "soon"} if name == "trainer 1" else {}
            job.start(name, command, job.variables(name) | change)
        assert_all_blame(job.wait(), "trainer 1", "FLEET_START_TIMEOUT='soon'")


def test_a_port_in_use(command):
    with Job(SERVERS) as job:
        job.sockets["server 1"].listen()
        message = f"cannot listen on {job.endpoint('server 1')}: the port is in use"
        assert_all_blame(job.run(command), "server 1", message)


def test_the_hosts_port_in_use(command, distributed, monkeypatch):
    # Nobody can be told, because the others reach each other through the host.
    monkeypatch.setenv("FLEET_START_TIMEOUT", "1")
    with Job(distributed) as job:
        host = job.names[0]
        job.sockets[host].listen()
        results = job.run(command)
        assert "the port is in use" in message_of(results.pop(host))
        assert_all_report(results, f"{host} at {job.endpoint(host)} did not start within 1 s")


@pytest.mark.parametrize(
    "flags",
    [["--optimizer", "sgd"], ["--learning_rate=0.02"], ["--learning_rate_decay_method=cosine"]],
)
def test_roles_built_from_different_programs(command, distributed, flags):
    results = outcome(distributed, command, "trainer 1", flags)
    assert_all_report(results, "built from different programs: trainer 1 has")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--batch_size", 5], "--batch_size is 5 here, but 4 on trainer 0"),
        (["--data_path", "data"], "samples in the data is 16 here, but 120 on trainer 0"),
        (["--no_random"], "shuffling"),
    ],
)
def test_trainers_that_would_cut_the_data_differently(command, flags, message):
    write_idx("data", 16)
    assert_all_blame(outcome(SERVERS, command, "trainer 1", flags), "trainer 1", message)


@pytest.mark.parametrize("absent", ["server 0", "server 1", "trainer 1"])
def test_a_process_that_never_starts(command, absent, monkeypatch):
    monkeypatch.setenv("FLEET_START_TIMEOUT", "2")
    with Job(SERVERS) as job:
        for name in reversed(job.names):
            if name != absent:
                job.start(name, command)
        assert_all_report(job.wait(), absent, "did not start within 2 s")


def test_a_process_that_fails_does_not_wait_long_for_its_job(command):
    with Job(SERVERS) as job:
        variables = job.variables("trainer 1") | {"FLEET_START_TIMEOUT": "1000"}
        assert "missing" in refusal(*command, "--data_path", "missing", **variables)


VICTIMS = [(ALL_REDUCE, "trainer 0"), (ALL_REDUCE, "trainer 1")]
VICTIMS += [(SERVERS, name) for name in ("server 0", "server 1", "trainer 0", "trainer 1")]


@pytest.mark.parametrize(("mode", "victim"), VICTIMS)
def test_a_killed_process_is_named_and_a_rerun_works_at_once(command, mode, victim):
    with Job(mode) as job:
        for name in job.names:
            job.start(name, [*command, *FOR_EVER])
        wait_for(lambda: read("metrics.jsonl"))
        job.processes[victim].kill()
        results = job.wait()
        del results[victim]
        assert_all_report(results, f"{victim} ", "died or was cut off")
        assert_all_succeed(job.run(command))


def consecutive_ports(count):
    """The first of some free ports. They lie below those that the system hands out."""
    for first in range(20_000 + os.getpid() % 10_000, 32_000, count):
        with suppress(OSError), ExitStack() as held:
            for port in range(first, first + count):
                held.enter_context(reserved_port(port))
            return first
    pytest.fail("no free ports")


def is_running(pid):
    return Path(f"/proc/{pid}").exists()


@pytest.mark.parametrize(
    ("victim", "number"),
    [
        ("TRAINER1", signal.SIGKILL),
        ("PSERVER", signal.SIGKILL),
        ("fleetrun", signal.SIGINT),
        ("fleetrun", signal.SIGKILL),
    ],
)
def test_fleetrun_leaves_no_process_and_its_ports_free(command, monkeypatch, victim, number):
    monkeypatch.setenv("FLAGS_START_PORT", str(consecutive_ports(3)))
    recorded = ["sh", "-c", 'echo $$ > "$TRAINING_ROLE$PADDLE_TRAINER_ID.pid"; exec "$@"', "sh"]
    job = [*launcher((2, 1)), *recorded, *command]
    with subprocess.Popen(words([*job, *FOR_EVER]), stdout=subprocess.DEVNULL) as fleetrun:
        try:
            wait_for(lambda: read("metrics.jsonl"))
            pids = {file.stem: int(read(file)) for file in Path().glob("*.pid")}
            assert len(pids) == 3
            os.kill(pids.get(victim, fleetrun.pid), number)
            assert fleetrun.wait(PATIENCE) != 0
        finally:
            fleetrun.kill()
    if (victim, number) == ("fleetrun", signal.SIGKILL):
        wait_for(lambda: not any(map(is_running, pids.values())))
    assert not any(map(is_running, pids.values()))

    for _ in range(2):
        assert "3 steps" in succeed(*job)
        assert not any(is_running(int(read(file))) for file in Path().glob("*.pid"))
