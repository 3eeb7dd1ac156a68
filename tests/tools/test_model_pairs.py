"""ResNet and the translation model, over all pairs of the ways to run a job."""

import pytest
from corpora import tiny
from harness import (
    ALL_REDUCE,
    ALONE,
    SERVERS,
    TOLERANCE,
    TRAIN,
    Job,
    assert_all_report,
    distance,
    metrics,
    norm,
    strategy,
    train,
)
from pairs import all_pairs, name_of

AXES = {
    "device": {"": "", "gpu": ""},  # The default is the GPU, where a test's processes see one.
    "devices": {"": "", "two_devices": "--gpus 2"},
    "variables": {"sliced": "", "whole": "--no_split_var"},
    "timing": {"sync": "", "async": "--async_mode"},
    "update": {method: f"--update_method {method}" for method in ("local", "pserver", "nccl2")},
}
JOBS = {"local": ALONE, "pserver": SERVERS, "nccl2": ALL_REDUCE}
BATCH = 16


def is_possible(case):
    return case["timing"] == "sync" or case["update"] == "pserver"


CASES = [
    pytest.param(case, marks=[pytest.mark.gpu] * bool(case["device"]), id=name_of(case))
    for case in all_pairs(AXES, is_possible)
]
pytestmark = pytest.mark.parametrize("model", ["resnet", "machine_translation"])


@pytest.mark.parametrize("case", CASES)
def test_a_job_follows_one_process(model, case):
    what = [*tiny(model), "--optimizer", "momentum", "--learning_rate", 0.01]
    how = [word for axis, value in case.items() for word in AXES[axis][value].split()]
    is_sync = case["timing"] == "sync"
    steps = 1 if model == "resnet" else 3
    start = train(*what, "--device", "CPU", steps=0)
    expected = train(*what, "--device", "CPU", batch=BATCH, steps=steps)

    # Small blocks, so that these small models are sliced at all.
    how += strategy(f"min_block_size: 64 sync_batch_norm: {str(is_sync).lower()}")
    batch = BATCH // (2 if case["devices"] else 1)
    job = train(*what, *how, mode=JOBS[case["update"]], batch=batch, steps=steps)
    assert metrics()[1]["examples"] == steps * BATCH
    if is_sync:
        assert distance(job, expected) < TOLERANCE
    else:
        # Gradients come in any order, and each trainer has its own batch statistics.
        trained = [
            {name: weight for name, weight in each.items() if "running" not in name}
            for each in (start, job, expected)
        ]
        ours, theirs, apart = (norm(trained[i], trained[j]) for i, j in ((0, 1), (0, 2), (1, 2)))
        assert (ours**2 + theirs**2 - apart**2) / (2 * ours * theirs) > 0.5


def test_asynchronous_all_reduce_is_refused_by_name(model):
    with Job(ALL_REDUCE) as job:
        results = job.run([TRAIN, *tiny(model), "--async_mode", "--update_method", "nccl2"])
    assert_all_report(results, "async", "nccl2")
