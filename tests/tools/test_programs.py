"""A program's text, at any stage, and a saved plan train as the model does."""

import re
from pathlib import Path

import pytest
from harness import (
    ALL_REDUCE,
    EXEC,
    MNIST,
    OPT,
    SERVERS,
    TRAIN,
    Job,
    assert_all_blame,
    distance,
    launcher,
    metrics,
    read,
    refusal,
    succeed,
    train,
    weights,
)


def minimized(mode, *flags):
    """The text of mnist's roles."""
    Path("strategy").write_text("a_sync: false")
    succeed(TRAIN, *MNIST, *flags, "--emit_program", "model.mlir")
    options = "strategy=strategy trainers={} servers={}".format(*mode)
    return succeed(OPT, "model.mlir", f"--fleet-minimize={options}")


def emit_plan(*flags, mode=(1, 0)):
    succeed(TRAIN, *flags, "--worker_num", mode[0], "--server_num", mode[1], "--emit_plan", "plan")
    return Path("plan")


def test_an_emitted_program_trains_to_the_same_weights(mnist, digits, mode):
    expected = train(*mnist, "--seed", 3, mode=mode)
    Path("roles.mlir").write_text(minimized(mode, "--seed", 3))
    assert "fleet.minimize" in read("model.mlir")
    assert "fleet.minimize" not in read("roles.mlir")
    for file in ("model.mlir", "roles.mlir"):
        assert distance(train("--program", file, "--data_path", digits, mode=mode), expected) == 0


def test_each_dump_before_lowering_trains_to_the_same_weights(mnist, digits, mode):
    expected = train(*mnist, "--dump_ir", "dump", mode=mode)
    stages = sorted(Path("dump").glob("[0-9]*.mlir"))
    stages = stages[: 1 + [file.stem[3:] for file in stages].index("verify-roles")]
    assert {"input", "autodiff", "split-roles"} < {file.stem[3:] for file in stages}
    for file in stages:
        trained = train("--program", file, "--data_path", digits, mode=mode)
        assert distance(trained, expected) == 0, file


def test_the_dump_folder(mnist):
    emit_plan(*mnist, "--dump_ir", "dump", mode=SERVERS)
    assert "fleet.conv2d" in read("dump/trainer.main.mlir")
    assert "fleet.momentum" not in read("dump/trainer.main.mlir")
    assert "fleet.recv" in read("dump/trainer.startup.mlir")
    for server in ("server0", "server1"):
        assert "fleet.momentum" in read(f"dump/{server}.main.mlir")
        assert "fleet.random" in read(f"dump/{server}.startup.mlir")
    lowered = sorted(Path("dump").glob("*-trainer.main-*.mlir"))
    assert "fleet.launch" in read(lowered[-1])
    for file in lowered:
        assert "fleet.func @main" in succeed(OPT, file), file


def test_a_lowered_dump_is_refused(mnist):
    emit_plan(*mnist, "--dump_ir", "dump")
    for file in Path("dump").glob("[0-9]*-trainer.*.mlir"):
        message = refusal(TRAIN, "--program", file, "--use_fake_data", "--iterations", 1)
        assert str(file) in message
        assert "lowering" in message


def test_roles_refuse_a_job_of_another_size():
    Path("roles.mlir").write_text(minimized(SERVERS))
    message = refusal(*launcher(ALL_REDUCE), TRAIN, "--program", "roles.mlir")
    assert "split for 2 trainer(s) and 2 server(s), but this job has 2 and 0" in message


def test_a_plan_trains_to_the_same_weights(mnist, mode):
    expected = train(*mnist, "--with_test", mode=mode)
    steps, summary = metrics()
    emit_plan(*mnist, mode=mode)
    trained = train("--with_test", mode=mode, command=(EXEC, "plan"), FLEET_CACHE_DIR="unused")
    assert distance(trained, expected) == 0
    assert metrics()[0] == steps
    assert metrics()[1]["test_accuracy"] == summary["test_accuracy"]
    assert not Path("unused").exists()


def test_a_plan_keeps_the_flags_of_its_run(mnist):
    emit_plan(*mnist, "--seed", 5, "--batch_size", 12, "--iterations", 10)
    succeed(EXEC, "plan", "--threads", 1, "--save_dir", "model")
    assert distance(weights(), train(*mnist, "--seed", 5)) == 0
    succeed(EXEC, "plan", "--pass_num", 2, "--batch_size", 60, "--metrics", "metrics.jsonl")
    assert metrics()[1]["steps"] == 4


def test_fleet_exec_links_no_mlir():
    assert "MLIR" in succeed("ldd", TRAIN)
    assert "MLIR" not in succeed("ldd", EXEC)
    assert b"N4mlir" not in EXEC.read_bytes()


def flipped(plan, position):
    return plan[:position] + bytes([plan[position] ^ 1]) + plan[position + 1 :]


DAMAGE = {
    "empty": (lambda plan: b"", "is not a plan"),
    "text": (lambda plan: b"module {}\n", "is not a plan"),
    "version": (lambda plan: plan.replace(b"plan ", b"plan 9", 1), "is a plan of version 9"),
    "title": (lambda plan: plan[: plan.index(b"\n")], "is damaged"),
    "cut": (lambda plan: plan[:-1], "is damaged"),
    "extended": (lambda plan: plan + b"\0", "is damaged"),
    "flipped": (lambda plan: flipped(plan, len(plan) // 2), "is damaged"),
}


@pytest.mark.parametrize(("damage", "message"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_plan_is_refused(mnist, damage, message):
    plan = emit_plan(*mnist)
    plan.write_bytes(damage(plan.read_bytes()))
    assert f"plan {message}" in refusal(EXEC, plan)


def test_a_missing_plan_or_one_for_another_job_is_refused(mnist):
    assert "cannot read plan: No such file" in refusal(EXEC, "plan")
    emit_plan(*mnist, mode=SERVERS)
    assert "for 2 trainer(s) and 2 server(s), but this job has 1 and 0" in refusal(EXEC, "plan")


def test_one_servers_damaged_plan_fails_the_job(mnist):
    Path("cut").write_bytes(emit_plan(*mnist, mode=SERVERS).read_bytes()[:1000])
    with Job(SERVERS) as job:
        files = {name: ["plan"] for name in job.names} | {"server 1": ["cut"]}
        assert_all_blame(job.run([EXEC], files), "server 1", "cut is damaged")


def find(lines, text, after=-1):
    return next(index for index, line in enumerate(lines) if index > after and text in line)


def places_refused(lines):
    """The lines that fleet-opt and fleet-train both name when they refuse a program."""
    Path("roles.mlir").write_text("\n".join(lines))
    messages = [
        refusal(OPT, "roles.mlir", "--fleet-verify-roles"),
        refusal(*launcher(SERVERS), TRAIN, "--program", "roles.mlir", "--use_fake_data"),
    ]
    places = [{int(n) - 1 for n in re.findall(r"roles\.mlir:(\d+)", text)} for text in messages]
    assert places[0] == places[1], messages
    return places[0]


@pytest.fixture(params=["fleet-opt", "dump"])
def lines(request):
    """mnist's roles under servers. In a dump, each op has the place of the layer that made it."""
    if request.param == "fleet-opt":
        return minimized(SERVERS).splitlines()
    emit_plan(*MNIST, "--dump_ir", "dump", mode=SERVERS)
    return read(next(Path("dump").glob("*-verify-roles.mlir"))).splitlines()


def test_a_deleted_recv_is_refused(lines):
    startup = find(lines, "fleet.func @startup", find(lines, "fleet.role @trainer"))
    # Everything in a trainer's startup is a recv, or uses one.
    del lines[startup + 1 : find(lines, "fleet.func @main", startup) - 1]
    send = find(lines, "fleet.send", find(lines, "fleet.role @server0"))
    assert places_refused(lines) == {send, startup}


def test_swapped_collectives_are_refused(lines):
    first = '%a = fleet.all_reduce sum over @servers ("a" = %one : tensor<f32>)'
    second = '%b = fleet.all_reduce max over @servers ("b" = %one : tensor<f32>)'
    places = []
    for role, order in [("@server0", [first, second]), ("@server1", [second, first])]:
        at = 1 + find(lines, "fleet.func @main", find(lines, f"fleet.role {role}"))
        lines[at:at] = ["%one = fleet.constant 1.0 : tensor<f32>", *order]
        places.append(at + 1)
    assert places_refused(lines) == set(places)

    lines[places[1] : places[1] + 2] = [first, second]
    Path("roles.mlir").write_text("\n".join(lines))
    succeed(OPT, "roles.mlir", "--fleet-verify-roles")
