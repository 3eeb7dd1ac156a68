"""What --profile counts and writes. No test depends on how long anything takes."""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest
from harness import (
    ALL_REDUCE,
    PROGRAMS,
    SERVERS,
    TRAIN,
    Job,
    assert_all_report,
    assert_all_succeed,
    distance,
    launcher,
    on_cpu_and_gpu,
    refusal,
    succeed,
    train,
)

MLP = PROGRAMS / "mlp.mlir"
PROFILED = ["--program", MLP, "--use_fake_data", "--profile"]
SHORT = [TRAIN, *PROFILED, "--iterations", 8, "--threads", 1]


def trace(path="fleet-trace.json"):
    return json.loads(Path(path).read_text())


def processes():
    return {process["name"]: process for process in trace()["otherData"]["processes"]}


def ops_of(name, device=0):
    return processes()[name]["devices"][device]["ops"]


def calls():
    """Each process's complete events, in the order of their beginnings."""
    events = trace()["traceEvents"]
    names = {each["pid"]: each["args"]["name"] for each in events if each["name"] == "process_name"}
    found = defaultdict(list)
    for event in sorted((each for each in events if each["ph"] == "X"), key=lambda e: e["ts"]):
        found[names[event["pid"]]].append(event)
    return found


@on_cpu_and_gpu
def test_a_product_has_its_line_its_operations_and_its_bytes():
    output = succeed(*SHORT, "--batch_size", 6)
    line = next(n for n, text in enumerate(MLP.read_text().splitlines(), 1) if "%product =" in text)
    (product,) = (op for op in ops_of("trainer 0") if op["result"] == "Bx64 over 784")
    assert (product["op"], product["source"]) == ("matmul", f"{MLP}:{line}")
    assert product["calls"] == 3  # The first five steps are left out.
    assert product["flops"] == 3 * 2 * 6 * 784 * 64
    assert product["bytes"] == 3 * 4 * (6 * 784 + 784 * 64 + 6 * 64)
    assert re.search(rf"% +1 +[\d.]+ +[\d.]+ +matmul +Bx64 over 784 +\w+ +\S+:{line}\n", output)


@on_cpu_and_gpu
def test_convolutions_count_the_direct_methods_operations():
    succeed(TRAIN, "--model", "mnist", "--use_fake_data", "--profile", "--iterations", 1)
    counted = sum(
        op["flops"] for op in ops_of("trainer 0") if re.match("conv[2o]|winograd", op["op"])
    )
    first, second = 24 * 24 * 20 * 25, 8 * 8 * 50 * 20 * 25
    assert counted == 2 * 32 * (2 * first + 3 * second)  # The images need no gradient.


def test_memory_is_counted_by_kind():
    weights = 4 * (784 * 64 + 64 * 10)
    succeed(*SHORT, "--optimizer", "adam", "--batch_size", 1000)
    peak = processes()["trainer 0"]["peak_bytes"]
    assert peak["parameters"] == weights
    assert peak["state"] == pytest.approx(2 * weights, abs=100)
    assert 4 * 1000 * (784 + 64) <= peak["activations"] < 4 * 1000 * 2 * 784
    assert peak["resident"] > peak["activations"] + 3 * weights


def test_the_ops_add_up_to_the_steps():
    succeed(*SHORT, "--skip_batch_num", 0)
    steps = [call["dur"] for call in calls()["trainer 0"] if call["name"] == "step"]
    assert len(steps) == 8
    by_op = sum(op["ms_per_step"] for op in ops_of("trainer 0"))
    assert by_op == pytest.approx(sum(steps) / 8 / 1000)
    assert by_op == pytest.approx(sum(processes()["trainer 0"]["ms_per_step"].values()))


@on_cpu_and_gpu
def test_a_job_has_one_trace_and_trains_as_without_it(mode):
    assert distance(train(*PROFILED, mode=mode), train(*PROFILED[:-1], mode=mode)) == 0
    names = [f"trainer {n}" for n in range(mode[0])] + [f"server {n}" for n in range(mode[1])]
    assert list(processes()) == names
    for name, events in calls().items():
        assert sum(event["name"] == "step" for event in events) == 5
        kinds = {event["cat"] for event in events}
        assert ("peers" in kinds) == (len(names) > 1)
        assert ("data" in kinds) == name.startswith("trainer")
    assert sorted(calls()) == sorted(names)
    assert all(process["clock_offset_ns"] == 0 for process in processes().values())


@pytest.mark.parametrize("sync_mode", ["async", "geo"])
def test_an_asynchronous_job_is_profiled(sync_mode):
    train(*PROFILED, "--sync_mode", sync_mode, mode=SERVERS)
    assert len(calls()) == 4
    assert any(op["kind"] == "peers" for op in ops_of("trainer 1"))


def test_each_device_has_a_thread_in_the_trace():
    succeed(*SHORT, "--gpus", 2)
    assert len({call["tid"] for call in calls()["trainer 0"]}) == 2
    assert any(op["op"] == "matmul" for op in ops_of("trainer 0", device=1))


def test_tests_and_checkpoints_are_set_aside():
    succeed(*SHORT, "--eval_steps", 6, "--checkpoint_dir", "run")
    assert {op["op"] for op in ops_of("trainer 0") if op["kind"] == "aside"} == {
        "test",
        "checkpoint",
    }


def test_other_clocks_are_aligned():
    def ahead(seconds):
        return ["unshare", "--map-root-user", "--time", f"--monotonic={seconds}"]

    if subprocess.run([*ahead(1), "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("this system makes no time namespaces")
    shifts = {"server 0": 5000, "trainer 0": 1000, "trainer 1": 3000}
    with Job((2, 1)) as job:
        for name, seconds in shifts.items():
            job.start(name, [*ahead(seconds), *SHORT])
        assert_all_succeed(job.wait())
    for name, process in processes().items():
        assert process["clock_offset_ns"] / 1e9 == pytest.approx(1000 - shifts[name], abs=10)
    assert all(events[0]["ts"] < 100e6 for events in calls().values())


def test_a_server_without_the_flag_is_named():
    with Job((1, 1)) as job:
        results = job.run(
            [each for each in SHORT if each != "--profile"], {"trainer 0": ["--profile"]}
        )
    assert_all_succeed(results)
    assert re.search("server 0 +was started without --profile", results["trainer 0"].stdout)


def test_trainers_must_agree_on_the_flag():
    with Job(ALL_REDUCE) as job:
        results = job.run(
            [each for each in SHORT if each != "--profile"], {"trainer 0": ["--profile"]}
        )
    assert_all_report(results, "the use of --profile")


def test_a_run_of_no_steps_has_an_empty_profile():
    succeed(*launcher(SERVERS), *SHORT, "--iterations", 0, "--profile_path", "new/trace.json")
    assert all(event["ph"] == "M" for event in trace("new/trace.json")["traceEvents"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--profile_path", "trace.json"], "--profile_path has no effect without --profile"),
        (["--profile", "--profile_path", "."], "path names a folder"),
        (["--profile", "--profile_path", "/dev/null/trace.json"], "/dev/null"),
        (["--profile", "--infer_only"], "--profile has no effect with --infer_only"),
    ],
)
def test_a_profile_that_cannot_be_had_is_refused(flags, message):
    assert message in refusal(TRAIN, "--model", "mnist", "--use_fake_data", *flags)
