"""A user's own model, in C++ or in Python, gets every tool with no editing."""

import json
from pathlib import Path

import pytest
from harness import (
    ALONE,
    CHECK,
    EXEC,
    NOTICEABLE,
    OPT,
    PLAN,
    SERVERS,
    TOLERANCE,
    TRAIN,
    TRANSLATE,
    distance,
    launcher,
    read,
    run,
    succeed,
    train,
    weights,
)
from own_models import FLAGS, script, write_rows

pytestmark = pytest.mark.parametrize("language", ["cpp", "python"])


@pytest.fixture(autouse=True)
def rows(isolate):
    write_rows()


def test_every_command_takes_a_saved_program(language):
    succeed(*script(language, "steps", epochs=0))
    start = weights()
    succeed(*script(language, "steps"))
    expected = weights()
    assert distance(expected, start) > NOTICEABLE
    assert read("before.mlir") == read("after.mlir")

    succeed(OPT, "after.mlir", "--fleet-minimize=trainers=2 servers=2", "-o", "roles.mlir")
    assert "fleet.send" in read("roles.mlir")
    trained = train("--program", "roles.mlir", *FLAGS, mode=SERVERS, batch=8, steps=15)
    assert distance(trained, expected) < TOLERANCE

    job = ["--program", "after.mlir", "--worker_num", 2, "--server_num", 1]
    assert "run it on 2 trainer(s)" in succeed(PLAN, *job)
    assert "agree with one process" in succeed(CHECK, *job)
    succeed(TRAIN, *job, "--emit_plan", "job.plan")
    trained = train(*FLAGS, command=(EXEC, "job.plan"), mode=(2, 1), batch=8, steps=15)
    assert distance(trained, expected) < TOLERANCE

    succeed(*script(language, "steps"))
    succeed(TRANSLATE, "--export-onnx", "after.mlir", "--weights", "model", "-o", "model.onnx")
    assert Path("model.onnx").stat().st_size > sum(each.nbytes for each in expected.values())


def test_a_program_of_a_job_is_saved_as_it_was_built(language):
    succeed(*script(language, "steps"))
    alone = read("after.mlir")
    succeed(*launcher(SERVERS), *script(language, "steps"))
    assert read("after.mlir") == alone


@pytest.mark.parametrize("mode", [ALONE, (2, 1)], ids=["alone", "servers"])
@pytest.mark.parametrize("how", ["environment", "options"])
def test_a_scripts_own_loop_gets_dumps_and_a_profile(language, mode, how):
    if how == "options":
        result = run(
            *launcher(mode), *script(language, "steps", dump_ir="ir", profile="out/t.json")
        )
    else:
        variables = {"FLEET_DUMP_IR": "ir", "FLEET_PROFILE": "out/t.json"}
        result = run(*launcher(mode), *script(language, "steps"), **variables)
    assert result.returncode == 0, result.stderr
    expected = weights()

    assert read("ir/00-input.mlir") == read("after.mlir")
    assert ("fleet.send" in read("ir/trainer.main.mlir")) == (mode != ALONE)
    assert list(Path("ir").glob("*-trainer.main-fuse.mlir"))
    (roles,) = Path("ir").glob("*-verify-roles.mlir")
    trained = train("--program", roles, *FLAGS, mode=mode, batch=8, steps=15)
    assert distance(trained, expected) < TOLERANCE

    processes = json.loads(read("out/t.json"))["otherData"]["processes"]
    assert len(processes) == sum(mode)
    # A server has no executor to take the option.
    for process in processes if how == "environment" else processes[: mode[0]]:
        assert process["devices"][0]["steps"] == 10
    sources = {op["source"] for op in processes[0]["devices"][0]["ops"]}
    assert any("own_model" in source for source in sources), sources
    assert processes[0]["peak_bytes"]["parameters"] == sum(v.nbytes for v in expected.values())
