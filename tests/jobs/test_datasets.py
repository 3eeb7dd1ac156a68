"""Passes of several trainers over files."""

from pathlib import Path

import numpy as np
import pytest
from harness import assert_all_blame, assert_all_report, on_cpu_and_gpu
from servers import STRATEGIES, attempt, play

JOBS = {name: (2, text) for name, text in STRATEGIES.items()} | {"all_reduce": (0, "")}
every_job = pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
SETUP = "table:distributed rate:0.01"


def write(*sizes):
    """Files of rows that are numbered through. Returns their names."""
    first = 0
    for index, size in enumerate(sizes):
        lines = [
            f"1 {n} 2 {n % 7} {n % 5 + 7} 1 {int(n % 7 < 3)}\n" for n in range(first, first + size)
        ]
        Path(f"part-{index}").write_text("".join(lines))
        first += size
    return ",".join(f"part-{index}" for index in range(len(sizes)))


def assert_each_row_once(lines, rows, passes=2):
    for each in range(passes):
        assert sorted(n for trainer in lines for n in trainer[each]) == list(range(rows))


@every_job
@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    "sizes", [(105, 21, 20), (33, 9), (0, 0, 14, 0, 0, 3)], ids=["five_times", "few", "empty"]
)
def test_every_row_is_read_once_a_pass(job, threads, sizes):
    calls = f"threads:{threads} share:{write(*sizes)} train train get:0,1,8 show:w stop_worker"
    lines = play(*job, SETUP, *[calls] * 3)
    assert_each_row_once(lines, sum(sizes))
    assert lines[0][2:] == lines[1][2:] == lines[2][2:]
    assert 0.25 not in lines[0][2]


@on_cpu_and_gpu
@every_job
def test_a_global_shuffle_deals_every_row_out_once(job):
    calls = f"in_memory threads:2 share:{write(100, 21)} {'global_shuffle train ' * 2} stop_worker"
    lines = play(*job, SETUP, *[calls] * 3)
    assert_each_row_once(lines, 121)
    assert {len(each) for trainer in lines for each in trainer} == {40, 41}
    assert set(lines[2][0]) != set(lines[2][1])


@pytest.mark.parametrize("job", [JOBS["sync"], JOBS["hybrid"], JOBS["all_reduce"]], ids=str)
def test_in_step_memory_and_streaming_train_as_one_process_does(job):
    look = "train get:0,1,8 show:w stop_worker"
    files = write(4, 4)
    streamed, _ = play(*job, SETUP, *[f"share:{files} {look}"] * 2)
    assert play(*job, SETUP, *[f"in_memory share:{files} {look}"] * 2)[0] == streamed
    # Two threads that step together make one batch of eight.
    (alone,) = play(1, "", SETUP, f"threads:2 files:{files} {look}")
    assert streamed[1] + streamed[2] == pytest.approx(alone[1] + alone[2])


@every_job
def test_a_pass_with_no_rows_is_an_error_everywhere(job):
    results = attempt(*job, SETUP, *[f"share:{write(0)} train stop_worker"] * 2)
    assert any("the epoch has no rows" in result.stderr for result in results.values())
    assert_all_report(results, "")


@pytest.mark.parametrize("job", [JOBS["async"], JOBS["all_reduce"]], ids=str)
@pytest.mark.parametrize("kind", ["", "in_memory"])
def test_trainers_that_list_the_same_file_are_refused(job, kind):
    write(3, 2, 4)
    Path("link").symlink_to("part-1")
    lists = ["part-0,part-1", "part-2", "./link"]
    results = attempt(*job, SETUP, *(f"{kind} files:{own} train stop_worker" for own in lists))
    assert_all_report(results, "trainers 0 and 2 both list")


@every_job
@pytest.mark.parametrize("threads", [1, 2])
def test_a_bad_row_fails_the_job_and_every_process_names_it(job, threads):
    files = write(40, 40)
    with Path("part-1").open("a") as file:
        file.write("1 80 2 1 x 1 0\n")
    results = attempt(*job, SETUP, *[f"threads:{threads} share:{files} train stop_worker"] * 2)
    assert_all_blame(results, "trainer 1", "part-1, line 41: slot 'ids' has 'x'")


def test_an_auc_of_no_rows_is_an_error():
    results = attempt(0, "", SETUP, *[f"files:{write(0)} infer auc stop_worker"] * 2)
    assert_all_report(results, "an AUC needs samples of both classes")


def test_a_trainer_that_has_stopped_does_not_leave_another_waiting():
    results = attempt(1, STRATEGIES["async"], SETUP, f"files:{write(5)} train", "stop_worker")
    assert_all_report(results, "trainer 0 waits for all trainers, but trainer 1 has stopped")


@every_job
def test_the_auc_covers_the_rows_of_all_trainers(job):
    calls = f"share:{write(30, 47)} train threads:2 infer auc get:{','.join(map(str, range(12)))}"
    lines = play(*job, SETUP, *[f"{calls} stop_worker"] * 3)
    assert_each_row_once(lines, 77)
    sums = np.reshape(lines[0][3], (12, 2)).sum(1)
    rows = np.arange(77)
    scores, positive = sums[rows % 7] + sums[rows % 5 + 7], rows % 7 < 3
    expected = (np.sign(scores[positive, None] - scores[~positive]).mean() + 1) / 2
    assert lines[0][2] == lines[1][2] == lines[2][2] == pytest.approx([expected], abs=0.003)
