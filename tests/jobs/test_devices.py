"""Several devices in a process compute what as many trainers would."""

from pathlib import Path

import pytest
from harness import (
    ALL_REDUCE,
    EMBEDDING,
    EXEC,
    TOLERANCE,
    TRAIN,
    Job,
    assert_all_report,
    assert_all_succeed,
    distance,
    metrics,
    succeed,
    train,
    weights,
    write_idx,
)


def test_a_short_last_batch_leaves_some_devices_without_samples(smooth, mode):
    flags = [*smooth, "--data_path", write_idx("data", 37)]
    expected = train(*flags)
    assert distance(train(*flags, "--gpus", 3, mode=mode, batch=4), expected) < TOLERANCE
    assert metrics()[1]["examples"] == 2 * 37 + 24


def test_a_sparse_embedding(mode):
    flags = ["--program", EMBEDDING, "--use_fake_data"]
    assert distance(train(*flags, "--gpus", 2, mode=mode, batch=6), train(*flags)) < TOLERANCE


@pytest.mark.parametrize(
    "strategy", ["", "localsgd: true localsgd_configs {k_steps: 3}", "dgc: true"]
)
def test_parallel_gives_each_thread_a_device(smooth, strategy):
    Path("strategy").write_text(strategy)
    flags = [*smooth, "--strategy", "strategy"]
    devices = train(*flags, "--parallel", 1, "--threads", 2, batch=6)
    assert distance(devices, train(*flags, mode=ALL_REDUCE)) < TOLERANCE


def test_a_server_need_not_know_of_the_devices(smooth):
    command = [TRAIN, *smooth, "--batch_size", 6, "--iterations", 10, "--save_dir", "model"]
    with Job((1, 1)) as job:
        assert_all_succeed(job.run(command, {"trainer 0": ["--gpus", 2]}))
    assert distance(weights(), train(*smooth)) < TOLERANCE


def test_a_plan_keeps_its_devices(smooth):
    succeed(TRAIN, *smooth, "--gpus", 2, "--emit_plan", "plan")
    assert distance(train(command=(EXEC, "plan"), batch=6), train(*smooth)) < TOLERANCE


def test_trainers_must_have_as_many_devices(smooth):
    with Job(ALL_REDUCE) as job:
        results = job.run([TRAIN, *smooth, "--iterations", 1], {"trainer 1": ["--gpus", 2]})
    assert_all_report(results, "on 2 device(s), but trainer 0 began on 1")
