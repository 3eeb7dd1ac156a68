"""Jobs across three network namespaces, each with a folder of its own, and what befalls them."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import harness
import numpy as np
import pytest
from harness import (
    FLEETRUN,
    PROGRAMS,
    TOLERANCE,
    TRAIN,
    distance,
    metrics,
    read,
    train,
    wait_for,
    weights,
)
from hosts import expect_all, launch, listing, network

PORT = 6174
MLP = PROGRAMS / "mlp.mlir"
CALLER = Path(__file__).with_name("caller.py")
FOR_EVER = 10**7
SYNCHRONOUS = {"all-reduce": [], "sync": [], "hybrid": ["--hybrid"]}
ASYNCHRONOUS = {mode: ["--sync_mode", mode] for mode in ("half_async", "async", "geo")}
MODES = SYNCHRONOUS | ASYNCHRONOUS


@pytest.fixture
def net(monkeypatch):
    monkeypatch.setenv("FLEET_JOB_TOKEN", "the hosts share this")
    with network(3) as made:
        yield made


@pytest.fixture(params=["clear", "poor"])
def any_net(request, net):
    if request.param == "poor":
        net.delay, net.loss = 0.01, 0.03
    yield net
    assert net.lost > 0 or request.param == "clear"


def layout(net, mode):
    """Three trainers. Under servers, the first host has none, and the last has no server."""
    first, second, third = net.hosts
    if mode == "all-reduce":
        return ["--ips", listing(net.hosts)]
    return [
        "--servers",
        listing([first, second], PORT),
        "--workers",
        listing([second, third, third]),
    ]


def result(net, mode, name):
    """A file of trainer 0."""
    return Path(net.hosts[0 if mode == "all-reduce" else 1].address, name)


def trainer(*flags):
    outputs = ["--save_dir", "model", "--metrics", "metrics.jsonl"]
    return [TRAIN, "--threads", 1, "--batch_size", 4, *outputs, *flags]


def regression(mode, steps):
    """The command that trains embedding.mlir."""
    program = ["--program", harness.EMBEDDING, "--use_fake_data"]
    return trainer(*program, "--iterations", steps, *MODES[mode])


def job(net, mode, steps):
    return [*layout(net, mode), *regression(mode, steps)]


def assert_equals_one_process(net, mode, steps):
    expected = train(*harness.embedding(), steps=steps)
    assert distance(weights(result(net, mode, "model")), expected) < TOLERANCE


def await_steps(net, mode, count=3):
    wait_for(lambda: read(result(net, mode, "metrics.jsonl")).count("\n") >= count)


def trainers_on(host):
    return [pid for pid in host.pids() if read(f"/proc/{pid}/comm") == "fleet-train\n"]


def role(net, name, index, mode="sync"):
    """fleet's variables for one process of a job with a trainer on each host."""
    trainers = {"PADDLE_TRAINER_ENDPOINTS": listing(net.hosts, PORT + 1)}
    if mode == "all-reduce":
        return trainers | {"PADDLE_CURRENT_ENDPOINT": listing([net.hosts[index]], PORT + 1)}
    own = {"PADDLE_TRAINER_ID": str(index)}
    if name == "PSERVER":
        own = {"POD_IP": net.hosts[index].address, "PADDLE_PORT": str(PORT)}
    servers = {"PADDLE_PSERVERS_IP_PORT_LIST": listing(net.hosts[:2], PORT)}
    return servers | own | {"TRAINING_ROLE": name, "PADDLE_TRAINERS_NUM": "3"}


def older_role(net, name, index, mode="sync"):
    """The same in fluid_benchmark's variables."""
    own = {"PADDLE_CURRENT_IP": net.hosts[index].address, "PADDLE_TRAINING_ROLE": name}
    if mode == "all-reduce":
        return own | {"PADDLE_TRAINER_IPS": listing(net.hosts)}
    servers = {"PADDLE_PSERVER_IPS": listing(net.hosts[:2]), "PADDLE_TRAINERS": "3"}
    return own | servers | {"PADDLE_TRAINER_ID": str(index)}


def start_by_hand(net, mode, steps, family=role):
    """Returns the servers, if there are any, and then the trainers."""
    places = [] if mode == "all-reduce" else [("PSERVER", 0), ("PSERVER", 1)]
    places += [("TRAINER", index) for index in range(3)]
    return [
        net.hosts[index].start(*regression(mode, steps), **family(net, name, index, mode))
        for name, index in places
    ]


@pytest.mark.parametrize("mode", SYNCHRONOUS)
def test_a_synchronous_job_equals_one_process(any_net, mode):
    expect_all(launch(any_net.hosts, *job(any_net, mode, 10)), 0)
    assert_equals_one_process(any_net, mode, 10)


@pytest.mark.parametrize("mode", ASYNCHRONOUS)
def test_an_asynchronous_job_learns_from_every_example(any_net, digits, mode):
    command = trainer("--program", MLP, "--data_path", digits, "--pass_num", 4, *MODES[mode])
    expect_all(launch(any_net.hosts, *layout(any_net, mode), *command), 0)
    steps, summary = metrics(result(any_net, mode, "metrics.jsonl"))
    losses = [step["loss"] for step in steps]
    assert summary["examples"] == 4 * 120
    assert np.mean(losses[-10:]) < 0.9 * np.mean(losses[:10])


@pytest.mark.parametrize("family", [role, older_role])
@pytest.mark.parametrize("mode", ["all-reduce", "sync"])
def test_processes_started_by_hand(net, mode, family):
    expect_all(start_by_hand(net, mode, 5, family), 0)
    expected = train(*harness.embedding(), steps=5)
    assert distance(weights(f"{net.hosts[0].address}/model"), expected) < TOLERANCE


@pytest.mark.parametrize("mode", SYNCHRONOUS)
def test_processes_listen_only_on_their_stated_addresses(net, mode):
    for index, host in enumerate(net.hosts):
        spare = ["ip", "address", "add", f"198.51.100.{index + 1}/24", "dev", "eth0"]
        subprocess.run([*host.prefix, *spare], check=True)
    launch(net.hosts, *job(net, mode, FOR_EVER))
    await_steps(net, mode)
    control = listing(net.hosts[:1], 6070 if mode == "all-reduce" else PORT)
    assert control in net.hosts[0].listeners()
    for host in net.hosts:
        assert {each.rpartition(":")[0] for each in host.listeners()} <= {host.address}


@pytest.mark.parametrize(
    ("mode", "host"), [("all-reduce", 0), ("all-reduce", 2), ("sync", 0), ("sync", 2), ("async", 1)]
)
def test_a_partition_ends_the_job(net, mode, host):
    launchers = launch(net.hosts, *job(net, mode, FOR_EVER), FLEET_SILENCE_TIMEOUT="3")
    await_steps(net, mode)
    net.cut(net.hosts[host])
    expect_all(launchers, 1, "cut off")
    assert not any(each.pids() for each in net.hosts)


@pytest.mark.parametrize("mode", SYNCHRONOUS)
def test_a_cut_that_the_control_host_does_not_see_ends_the_job(net, mode):
    launchers = launch(net.hosts, *job(net, mode, FOR_EVER), FLEET_SILENCE_TIMEOUT="3")
    await_steps(net, mode)
    net.cut(*net.hosts[1:])
    expect_all(launchers, 1, "the job is stuck", "trainer 2 waits for")


@pytest.mark.parametrize("mode", ["all-reduce", "sync"])
def test_a_short_partition_only_delays_the_job(net, mode):
    net.delay = 0.02
    launchers = launch(net.hosts, *job(net, mode, 30))
    await_steps(net, mode)
    net.cut(net.hosts[2])
    time.sleep(2)
    assert all(launcher.poll() is None for launcher in launchers)
    net.heal(net.hosts[2])
    expect_all(launchers, 0)
    assert_equals_one_process(net, mode, 30)


def test_reset_connections_resume_with_each_gradient_applied_once(net):
    # With one trainer and one server there is no group, whose connections do not resume.
    hosts = net.hosts[:2]
    flags = ["--servers", listing(hosts[:1], PORT), "--workers", listing(hosts[1:])]
    net.delay = 0.02
    launchers = launch(hosts, *flags, *regression("sync", 60))
    for turn in range(4):
        await_steps(net, "sync", 10 * turn + 3)
        assert hosts[turn % 2].reset_connections() > 0
    net.delay = 0
    expect_all(launchers, 0)
    shaken = weights(result(net, "sync", "model"))
    expect_all(launch(hosts, *flags, *regression("sync", 60)), 0)
    assert distance(weights(result(net, "sync", "model")), shaken) == 0


@pytest.mark.parametrize("late", [0, 1])
def test_a_late_server_is_awaited(net, late):
    others = [host for host in net.hosts if host != net.hosts[late]]
    launchers = launch(others, *job(net, "sync", 5))
    wait_for(lambda: "is waiting for" in read(launchers[-1].log))
    assert f"server {late}" in read(launchers[-1].log)
    expect_all(launchers + launch([net.hosts[late]], *job(net, "sync", 5)), 0)
    assert_equals_one_process(net, "sync", 5)


@pytest.mark.parametrize("absent", [0, 1])
def test_an_absent_server_is_named(net, absent):
    others = [host for host in net.hosts if host != net.hosts[absent]]
    launchers = launch(others, *job(net, "sync", 5), FLEET_START_TIMEOUT="5")
    expect_all(launchers, 1, f"server {absent} at {net.hosts[absent].address}:{PORT}", "within 5 s")


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize("dead", [0, 1])
def test_a_blank_server_cannot_replace_a_dead_one(net, mode, dead):
    processes = start_by_hand(net, mode, FOR_EVER)
    wait_for(lambda: read(f"{net.hosts[0].address}/metrics.jsonl"))
    # The cut hides the death from the other hosts until the port is taken again.
    host = net.hosts[dead]
    net.cut(host)
    victim = processes.pop(dead)
    victim.kill()
    victim.wait()
    variables = role(net, "PSERVER", dead) | {"FLEET_START_TIMEOUT": "5"}
    blank = host.start(*regression(mode, FOR_EVER), **variables)
    wait_for(lambda: listing([host], PORT) in host.listeners())
    net.heal(host)
    expect_all(processes, 1, f"server {dead}")
    blank.expect(1, "error: ")


@pytest.mark.parametrize("mode", ["all-reduce", "sync"])
def test_lists_in_different_orders_are_refused_without_a_launcher(net, mode, monkeypatch):
    # fleetrun sorts them: see tests/tools/test_hosts.py.
    def disordered(net, name, index, mode):
        variables = role(net, name, index, mode)
        first, second, third = net.hosts
        if index == 2 and mode == "sync":
            variables["PADDLE_PSERVERS_IP_PORT_LIST"] = listing([second, first], PORT)
        elif index == 2:
            variables["PADDLE_TRAINER_ENDPOINTS"] = listing([first, third, second], PORT + 1)
        return variables

    monkeypatch.setenv("FLEET_START_TIMEOUT", "10")
    processes = start_by_hand(net, mode, 5, disordered)
    expect_all(processes, 1, "error: ")
    processes[-1].expect(1, "the processes disagree on the endpoints")


def test_a_launcher_keeps_its_servers_after_its_workers_finish(net):
    # The others outlast the grace that a launcher of a whole job would give its servers.
    script = '[ "$PADDLE_TRAINER_ID" = 0 ] && exit; until [ -e ../end ]; do sleep 0.1; done'
    launchers = launch(net.hosts, *layout(net, "sync"), "sh", "-c", script)
    time.sleep(12)
    assert all(launcher.poll() is None for launcher in launchers)
    Path("end").touch()
    expect_all(launchers, 0)


def test_one_launcher_finishes_first(net):
    # Trainer 0 stays behind, as if to write its results.
    script = '"$@" && while [ "$PADDLE_TRAINER_ID" = 0 -a ! -e ../end ]; do sleep 0.1; done'
    command = ["sh", "-c", script, "sh", *regression("sync", 5)]
    first, second, third = launch(net.hosts, *layout(net, "sync"), *command)
    expect_all([first, third], 0)
    assert second.poll() is None
    Path("end").touch()
    second.expect(0)
    assert_equals_one_process(net, "sync", 5)


def test_a_server_left_from_an_earlier_job_keeps_its_port(net):
    host = net.hosts[1]
    host.start(*regression("sync", 5), **role(net, "PSERVER", 1))
    wait_for(host.listeners)
    host.start(FLEETRUN, *job(net, "sync", 5)).expect(
        1, f"{host.address}:{PORT}: the port is in use"
    )


def test_a_trainer_left_from_an_earlier_job_cannot_enter_a_running_one(net):
    net.delay = 0.02
    launchers = launch(net.hosts, *job(net, "sync", 40))
    await_steps(net, "sync")
    held = trainers_on(net.hosts[2])[0]
    os.kill(held, signal.SIGSTOP)  # So that the job cannot end first.
    stray = net.hosts[2].start(*regression("sync", 40), **role(net, "TRAINER", 2))
    stray.expect(1, "error: ")
    os.kill(held, signal.SIGCONT)
    net.delay = 0
    expect_all(launchers, 0)
    assert_equals_one_process(net, "sync", 40)


def test_a_trainer_with_an_earlier_token_cannot_take_a_place(net):
    variables = role(net, "TRAINER", 2) | {
        "FLEET_JOB_TOKEN": "of an earlier job",
        "FLEET_START_TIMEOUT": "10",
    }
    stray = net.hosts[2].start(*regression("sync", 5), **variables)
    launchers = launch(net.hosts[:2], *job(net, "sync", 5))
    stray.expect(1, "FLEET_JOB_TOKEN")
    expect_all(launchers + launch(net.hosts[2:], *job(net, "sync", 5)), 0)
    assert_equals_one_process(net, "sync", 5)


def call_server(net, *arguments):
    """Runs caller.py from the last host against server 0."""
    wait_for(lambda: listing(net.hosts[:1], PORT) in net.hosts[0].listeners())
    return net.hosts[2].start(sys.executable, CALLER, net.hosts[0].address, PORT, *arguments)


def test_another_wire_version_is_refused(net):
    launchers = launch(net.hosts[:2], *job(net, "sync", 5))
    reason = "different wire versions: trainer 2 has 2, but server 0 has"
    call_server(net, "hello", 2).expect(0, reason)
    expect_all(launchers + launch(net.hosts[2:], *job(net, "sync", 5)), 0)
    assert reason in read(f"{net.hosts[0].address}/log/serverlog.0")
    assert_equals_one_process(net, "sync", 5)


def test_a_huge_frame_from_a_stranger_is_not_held(net):
    launchers = launch(net.hosts[:2], *job(net, "sync", 5))
    call_server(net, "frame", 3 << 30).expect(0, "cut short")
    (server,) = trainers_on(net.hosts[0])
    assert int(re.search(r"VmHWM:\s+(\d+) kB", read(f"/proc/{server}/status"))[1]) < 3 << 19
    expect_all(launchers + launch(net.hosts[2:], *job(net, "sync", 5)), 0)


def test_a_job_with_tls(net, monkeypatch):
    names = ",".join(f"IP:{host.address}" for host in net.hosts)
    request = (
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=job -keyout key.pem -out cert.pem"
    )
    subprocess.run([*request.split(), "-addext", f"subjectAltName={names}"], check=True)
    for name, file in {"CERT": "cert.pem", "KEY": "key.pem", "CA": "cert.pem"}.items():
        monkeypatch.setenv(f"FLEET_TLS_{name}", str(Path(file).resolve()))
    launchers = launch(net.hosts, *job(net, "sync", 5))
    expect_all(launchers, 0)
    assert "TCP, which TLS does not cover" in read(launchers[1].log)
    assert_equals_one_process(net, "sync", 5)


@pytest.mark.parametrize("mode", ["all-reduce", "sync"])
def test_a_wrong_token_is_refused_and_never_shown(net, mode, monkeypatch):
    monkeypatch.setenv("FLEET_START_TIMEOUT", "8")
    launchers = launch(net.hosts[:2], *job(net, mode, 5), FLEET_JOB_TOKEN="the-right-job-secret")
    wrong = launch(net.hosts[2:], *job(net, mode, 5), FLEET_JOB_TOKEN="the-wrong-job-secret")
    expect_all(wrong, 1, "FLEET_JOB_TOKEN")
    expect_all(launchers, 1, "trainer 2")
    for log in [*Path().glob("*/log/*"), *Path().glob("*/output-*")]:
        assert "-secret" not in read(log)


@pytest.mark.parametrize("mode", ["all-reduce", "sync"])
def test_a_missing_token_is_refused(net, mode, monkeypatch):
    monkeypatch.delenv("FLEET_JOB_TOKEN")
    monkeypatch.setenv("FLEET_START_TIMEOUT", "5")
    expect_all(launch(net.hosts, *job(net, mode, 5)), 1, "needs FLEET_JOB_TOKEN")
    expect_all(start_by_hand(net, mode, 5), 1, "FLEET_JOB_TOKEN")


@pytest.mark.parametrize("mode", ["all-reduce", "sync"])
@pytest.mark.parametrize(
    "saving",
    [[], ["--checkpoint_dir", "saves", "--checkpoint_steps", 5]],
    ids=["anew", "checkpoint"],
)
def test_every_launcher_restarts_after_a_kill_on_one_host(net, mode, saving):
    expect_all(launch(net.hosts, *job(net, mode, 40)), 0)
    unbroken = weights(result(net, mode, "model"))
    result(net, mode, "metrics.jsonl").unlink()

    net.delay = 0.02
    launchers = launch(net.hosts, "--max_restart", 1, *job(net, mode, 40), *saving)
    await_steps(net, mode, 18)
    os.kill(trainers_on(net.hosts[2])[0], signal.SIGKILL)
    net.delay = 0
    expect_all(launchers, 0, "restart 1 of 1")
    assert "was killed by SIGKILL" in read(launchers[2].log)
    assert any("resumed from" in read(launcher.log) for launcher in launchers) == bool(saving)
    assert distance(weights(result(net, mode, "model")), unbroken) == 0


def test_an_asynchronous_job_outlives_a_trainer_on_another_host(net):
    net.delay = 0.02
    flags = ["--max_lost_trainers", 1, "--max_restart", 1]
    launchers = launch(net.hosts, *flags, *job(net, "half_async", 60))
    await_steps(net, "half_async")
    os.kill(trainers_on(net.hosts[2])[0], signal.SIGKILL)
    expect_all(launchers, 0)
    assert "the job goes on without it" in read(launchers[2].log)
    assert not any("fleetrun: restart" in read(launcher.log) for launcher in launchers)
    assert weights(result(net, "half_async", "model"))
