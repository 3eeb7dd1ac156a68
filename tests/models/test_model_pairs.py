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


MOMENTUM = ["--optimizer", "momentum", "--learning_rate", 0.01]


def two_stale_updates(*flags, batch):
    """What a server makes of the gradients of two batches, both taken at the first weights.

    The second update comes from a process whose first step fills the momentum but moves nothing.
    """
    first = train(*flags, batch=batch, steps=1)
    flags = [*flags, "--checkpoint_dir", "run"]
    start = train(*flags, "--learning_rate", 1e-30, batch=batch, steps=1)
    second = train(*flags, batch=batch, steps=2)
    # Only trainer 0's batch reaches the statistics that are saved.
    return {
        name: first[name] + (0 if "running" in name else second[name] - start[name])
        for name in first
    }


@pytest.mark.parametrize("case", CASES)
def test_a_job_follows_one_process(model, case, monkeypatch):
    what = [*tiny(model), *MOMENTUM]
    how = [word for axis, value in case.items() for word in AXES[axis][value].split()]
    is_sync = case["timing"] == "sync"
    # Small blocks, so that these small models are sliced at all.
    blocks = f"min_block_size: 64 sync_batch_norm: {str(is_sync).lower()}"
    batch = BATCH // (2 if case["devices"] else 1)
    steps = 3 if is_sync and model != "resnet" else 1
    if is_sync:
        expected = train(*what, "--device", "CPU", batch=BATCH, steps=steps)
    else:
        monkeypatch.setenv("FLEET_FIXED_ORDER", "1")
        what += ["--no_random"]
        devices = [*AXES["devices"][case["devices"]].split(), *strategy("sync_batch_norm: false")]
        expected = two_stale_updates(*what, "--device", "CPU", *devices, batch=batch // 2)

    job = train(*what, *how, *strategy(blocks), mode=JOBS[case["update"]], batch=batch, steps=steps)
    assert metrics()[1]["examples"] == steps * BATCH
    assert distance(job, expected) < TOLERANCE


def test_asynchronous_all_reduce_is_refused_by_name(model):
    with Job(ALL_REDUCE) as job:
        results = job.run([TRAIN, *tiny(model), "--async_mode", "--update_method", "nccl2"])
    assert_all_report(results, "async", "nccl2")
