"""Jobs whose processes use the C++ API. job_probe.cpp explains the lists of calls."""

import pytest
from harness import (
    BUILD,
    PROBE,
    SERVERS,
    Job,
    assert_all_blame,
    assert_all_report,
    assert_all_succeed,
    launcher,
    refusal,
    succeed,
)

SERVE = "init_server run_server"
START = "startup init_worker"


def run_job(mode, *trainers, server=SERVE):
    """Each process calls init and minimize, and then what it is given."""
    with Job(mode) as job:
        calls = [server] * mode[1] + list(trainers)
        extra = {name: text.split() for name, text in zip(job.names, calls, strict=True)}
        return job.run([PROBE, "init", "minimize"], extra)


def line(output):
    return [float(word) for word in output.split()]


def alone(calls):
    output = succeed(PROBE, "init", "minimize", "startup", *calls.split(), "print")
    return pytest.approx(line(output), abs=1e-5)


def test_the_example_prints_the_same_in_every_mode(mode):
    assert succeed(*launcher(mode), BUILD / "examples" / "fit_a_line") == "y = 2 x + 1\n"


@pytest.mark.parametrize("early", [0, 1])
def test_a_trainer_that_runs_out_of_data_takes_empty_steps(distributed, early):
    steps = ["step:0:3 step:0:0 step:2:8 step:1:2"] * 2
    steps[early] = "step:3:8"
    results = run_job(distributed, *(f"{START} {each} stop_worker print" for each in steps))
    assert_all_succeed(results)
    # The second step has no samples on either trainer.
    expected = alone("step:0:8 step:0:0 step:2:8 step:1:2")
    assert line(results["trainer 0"].stdout) == expected
    assert results["trainer 1"].stdout == results["trainer 0"].stdout


@pytest.mark.parametrize("early", [0, 1])
@pytest.mark.parametrize("calls", ["", "step:4:8", "step:4:8 exit:0"])
def test_a_trainer_that_exits_well_without_stop_worker(distributed, early, calls):
    trainers = [f"{START} step:0:4 step:0:8 step:0:8 stop_worker print"] * 2
    trainers[early] = f"{START} {calls}"
    results = run_job(distributed, *trainers)
    assert_all_succeed(results)
    expected = alone(f"step:0:{8 if calls else 4} step:0:8 step:0:8")
    assert line(results[f"trainer {1 - early}"].stdout) == expected


@pytest.mark.parametrize("culprit", [0, 1])
@pytest.mark.parametrize(
    "calls", [f"{START} step:0:4 exit:1", f"{START} step:0:4 throw", "init_worker throw"]
)
def test_a_trainer_that_fails(distributed, culprit, calls):
    trainers = [f"{START} step:0:4 step:0:4 stop_worker"] * 2
    trainers[culprit] = calls
    results = run_job(distributed, *trainers)
    assert results.pop(f"trainer {culprit}").returncode == 1
    assert_all_report(results, f"trainer {culprit} failed: it exited with status 1")


def test_a_trainer_goes_on_after_a_wrong_feed(distributed):
    steps = f"{START} step:0:4 {{}} step:0:4 stop_worker print"
    results = run_job(distributed, steps.format(""), steps.format("misfeed"))
    assert_all_succeed(results)
    assert "caught: input 'x'" in results["trainer 1"].stderr
    assert line(results["trainer 1"].stdout) == alone("step:0:4 step:0:4")


def test_the_learning_rate_set_on_the_servers():
    trainer = f"{START} step:0:8 step:0:8 stop_worker print"
    results = run_job((1, 1), trainer, server="init_server rate:0.03 run_server print")
    assert_all_succeed(results)
    assert line(results["trainer 0"].stdout) == alone("rate:0.03 step:0:8 step:0:8")
    assert line(results["trainer 0"].stdout) != alone("step:0:8 step:0:8")
    assert results["server 0"].stdout == results["trainer 0"].stdout


def test_init_worker_may_come_before_the_startup_program(distributed):
    trainers = ["init_worker startup step:0:4 stop_worker print", "startup step:4:8 stop_worker"]
    results = run_job(distributed, *trainers)
    assert_all_succeed(results)
    assert line(results["trainer 0"].stdout) == alone("step:0:8")


@pytest.mark.parametrize(
    ("calls", "message"),
    [
        ("minimize", "call fleet::init() first"),
        ("init init_worker", "minimize() first"),
        ("init startup", "minimize() first"),
        ("init minimize step:0:4", "run the startup program first"),
        ("init minimize init_server", "init_server() is for servers"),
        ("init minimize run_server", "run_server() is for servers"),
    ],
)
def test_calls_in_the_wrong_order_alone(calls, message):
    assert message in refusal(PROBE, *calls.split())


@pytest.mark.parametrize(
    ("calls", "message"),
    [
        ("step:0:4", "startup program"),
        ("init_worker step:0:4", "startup program"),
        ("stop_worker", "startup program"),
        ("init_worker", "startup program"),
        ("startup startup", "startup program only once"),
        ("init_server", "init_server() is for servers"),
    ],
)
def test_a_trainers_calls_in_the_wrong_order(distributed, calls, message):
    results = run_job(distributed, f"{START} step:0:4 step:0:4 stop_worker", calls)
    assert_all_blame(results, "trainer 1")
    assert message in results["trainer 1"].stderr


@pytest.mark.parametrize(
    ("calls", "message"),
    [
        ("run_server", "call init_server() first"),
        ("init_worker", "init_worker() is for trainers"),
        ("init_server step:0:4", "through run_server()"),
    ],
)
def test_a_servers_calls_in_the_wrong_order(calls, message):
    results = run_job((1, 1), f"{START} step:0:4 stop_worker", server=calls)
    assert_all_blame(results, "server 0")
    assert message in results["server 0"].stderr


def test_a_step_after_stop_worker():
    results = run_job(SERVERS, f"{START} stop_worker", f"{START} stop_worker stop_worker step:0:4")
    assert_all_report({"trainer 1": results.pop("trainer 1")}, "has already left its job")
    assert_all_succeed(results)
