"""Ops that relate samples equal one process in a job, or are refused with the user's line."""

import pytest
from harness import ALL_REDUCE, ALONE, SERVERS, TOLERANCE, distance, run
from inline_models import command, tensor, trained

RELATED = """
def dense(x, size=8):
    return fleet.tanh(fleet.static.nn.fc(x, size))

def contrast(views):
    count = fleet.shape(x)[0]
    scores = fleet.matmul(views, views, transpose_y=True) - 1e4 * fleet.eye(2 * count)
    partners = fleet.concat([fleet.arange(count) + count, fleet.arange(count)])
    return functional.cross_entropy(scores, partners)

def model(x):
    views = dense(fleet.concat([x, x * x]))
    one, other = fleet.split(views, 2)
    shares = functional.dropout(functional.softmax(one @ other.T), 0.2)
    mixed = shares @ one + fleet.cumsum(other, 0) * one[-1] + fleet.sort(one, 0)
    return dense(dense(mixed) * contrast(views), 5)
"""
# The two halves of a batch are taken apart again, and no sample meets another.
TWINS = """
def model(x):
    both = fleet.tanh(fleet.static.nn.fc(fleet.concat([x, x * x]), 8))
    one, other = fleet.split(both, 2)
    again = fleet.static.nn.fc(fleet.concat([one * other, one]), 8)
    return fleet.static.nn.fc(fleet.split(again, 2)[0], 5)
"""
NUMBERED = """
def model(x):
    places = fleet.arange(fleet.shape(x)[0]).astype("float32")
    return fleet.static.nn.fc(fleet.tanh(fleet.static.nn.fc(x, 8)), 5) * places[:, None]
"""
SHARDING = {"sharding": True, "sharding_configs": {"sharding_degree": 2, "stage": 3}}
PIPELINE = {"pipeline": True, "pipeline_configs": {"accumulate_steps": 2}}
MERGE = {"gradient_merge": True, "gradient_merge_configs": {"k_steps": 2}}


def test_the_samples_of_all_trainers_meet():
    expected = trained(RELATED, {})
    for strategy, mode in ({}, (4, 0)), ({}, SERVERS), (SHARDING | tensor(2), (4, 0)):
        assert distance(trained(RELATED, strategy, mode), expected) < TOLERANCE, strategy


def test_joined_batches_need_no_gather_and_so_fit_a_pipeline():
    expected = trained(TWINS, {})
    assert distance(trained(TWINS, PIPELINE, (4, 0)), expected) < TOLERANCE


@pytest.mark.parametrize(
    ("strategy", "mode", "reason"),
    [
        (PIPELINE, ALL_REDUCE, "a pipeline has only those of one micro-batch"),
        (MERGE, ALONE, "gradient_merge cannot give the update of one large batch"),
        (MERGE, ALL_REDUCE, "gradient_merge cannot give the update of one large batch"),
    ],
)
def test_parts_of_a_batch_that_never_meet_are_refused(strategy, mode, reason):
    result = run(*command(NUMBERED, strategy, mode))
    assert result.returncode != 0
    assert any("train.py:" in line and reason in line for line in result.stderr.split("\n"))
