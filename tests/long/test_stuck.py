"""The rarer ways to be stuck. tests/jobs/test_timeouts.py has the others."""

import os
from pathlib import Path

import pytest
from harness import assert_all_report, assert_all_succeed
from servers import STRATEGIES, attempt
from test_timeouts import STUCK, compiled, impatient  # noqa: F401

pytestmark = pytest.mark.usefixtures("impatient")


def test_a_stuck_server_is_named():
    # It blocks in reading a manifest that nobody writes.
    Path("saves/step-1").mkdir(parents=True)
    os.mkfifo("saves/step-1/manifest")
    serve = "checkpoints:saves init_server run_server"
    results = attempt(1, "", "", *["checkpoints:others step:1:1 restore"] * 2, server=serve)
    assert_all_report(results, "server 0 (pid ", "is stuck after step 1")


def test_trainers_may_load_for_longer_before_their_first_step_unless_one_waits():
    assert_all_succeed(attempt(1, "", "", *["sleep:4500 step:1:1"] * 2))
    results = attempt(0, "", "", "step:1:1", STUCK)
    assert_all_report(results, "trainer 1 (pid ", "is stuck before its first step", "for 3 s")


def test_a_stuck_trainer_ends_after_its_job_has_failed():
    results = attempt(0, "", "", "step:1:1 misspelt", f"step:1:1 {STUCK}")
    assert_all_report({"stuck": results["trainer 1"]}, "trainer 0 failed")


def test_a_stuck_trainer_counts_as_lost_where_that_is_allowed(monkeypatch):
    monkeypatch.setenv("FLEET_MAX_LOST_TRAINERS", "1")
    results = attempt(1, STRATEGIES["async"], "", "step:1:1 stop_worker", f"step:2:1 {STUCK}")
    assert_all_report({"stuck": results.pop("trainer 1")}, "the job goes on without it")
    assert_all_succeed(results)
