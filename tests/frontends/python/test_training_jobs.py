"""Several optimizers, own gradients, loops and frozen parameters, in jobs against one process."""

import functools
import json
import re
import sys
from pathlib import Path

import pytest
from harness import (
    ALL_REDUCE,
    ALONE,
    NOTICEABLE,
    ROOT,
    SERVERS,
    TOLERANCE,
    distance,
    launcher,
    norm,
    read,
    run,
    succeed,
    weights,
)

SCRIPT = Path(__file__).with_name("training_scenarios.py")
MERGE = {"gradient_merge": True, "gradient_merge_configs": {"k_steps": 2}}
DIVISIONS = {
    "all-reduce": ({}, ALL_REDUCE),
    "servers": ({"min_block_size": 1}, SERVERS),
    "sharding": (
        {"sharding": True, "sharding_configs": {"sharding_degree": 2, "stage": 3}},
        ALL_REDUCE,
    ),
    "merge": (MERGE, ALL_REDUCE),
    "tensor": ({"hybrid_configs": {"mp_degree": 2}}, ALL_REDUCE),
    "pipeline": ({"hybrid_configs": {"pp_degree": 2}}, ALL_REDUCE),
}
CASES = {
    "groups": ["all-reduce", "servers", "sharding", "merge", "pipeline"],
    "hashed": ["servers"],
    "two_losses": ["all-reduce", "servers", "sharding", "merge", "tensor"],
    "own_gradients": ["all-reduce", "servers"],
    "loop": ["all-reduce", "servers", "sharding"],
}


def command(scenario, strategy, mode=ALONE, updates=4):
    return [*(launcher(mode) or [sys.executable]), SCRIPT, scenario, json.dumps(strategy), updates]


def train(*arguments, **options):
    """The final weights, and the moving averages if the scenario has them."""
    result = run(*command(*arguments, **options))
    assert result.returncode == 0, result.stderr
    has_averages = Path("averaged/model.safetensors").exists()
    averaged = weights("averaged") if has_averages else {}
    return weights() | {f"average of {name}": value for name, value in averaged.items()}


@functools.cache
def alone(scenario):
    trained = train(scenario, {})
    first = train(scenario, {}, updates=0)
    for name, value in first.items():
        assert (
            value.shape != trained[name].shape or abs(trained[name] - value).max() > NOTICEABLE
        ), name
    return trained


@pytest.mark.parametrize(
    ("scenario", "division"), [(name, each) for name, listed in CASES.items() for each in listed]
)
def test_a_job_equals_one_process(scenario, division):
    assert distance(train(scenario, *DIVISIONS[division]), alone(scenario)) < TOLERANCE


def test_amp_with_two_losses_stays_close_to_float32():
    expected, first = alone("two_losses"), train("two_losses", {}, updates=0)
    rounded = train("two_losses", {"amp": True}, ALL_REDUCE)
    assert 0 < norm(rounded, expected) < 0.02 * norm(expected, first)


@pytest.mark.parametrize(
    ("scenario", "strategy", "mode", "message"),
    [
        ("two_losses", *DIVISIONS["pipeline"], "a pipeline needs all optimizers to minimize the"),
        ("own_gradients", MERGE, ALONE, "gradient_merge cannot give the update of one large"),
    ],
)
def test_what_cannot_equal_one_process_is_refused_with_the_line(scenario, strategy, mode, message):
    result = run(*command(scenario, strategy, mode))
    assert result.returncode != 0
    assert any(f"{SCRIPT}:" in line and message in line for line in result.stderr.splitlines())


@pytest.mark.parametrize("example", ["dlrm.py", "gan.py"])
def test_an_example_learns_and_equals_one_process_in_jobs(example):
    script = ROOT / "examples" / "python" / example
    errors = re.findall(r"step \d+: \w+ (\S+)", succeed(sys.executable, script, "model"))
    assert float(errors[-1]) < float(errors[0]) / 2
    expected = weights()
    for mode in (ALL_REDUCE, SERVERS):
        succeed(*launcher(mode), script, "model")
        assert distance(weights(), expected) < TOLERANCE


def test_stage_3_divides_frozen_parameters():
    script = Path(__file__).with_name("frozen_parameters.py")

    def reported(*command):
        output = succeed(*command) + read("log/workerlog.0")
        Path("log/workerlog.0").unlink(missing_ok=True)
        return {name: float(value) for name, value in re.findall(r"^(.+): (\S+)$", output, re.M)}

    expected = reported(sys.executable, script, "alone")
    divided = reported(*launcher((4, 0)), script, "divided")
    assert expected.pop("share") == 1
    assert divided.pop("share") < 0.3
    assert divided == pytest.approx(expected, abs=TOLERANCE)
    assert expected["trained"] == expected["loaded"] == expected["restored"] != expected["changed"]
    assert reported(sys.executable, script, "again", "divided")["first"] == divided["trained"]
