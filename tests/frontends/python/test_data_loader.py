"""A DataLoader reports what goes wrong in its workers, and leaves no process or thread behind."""

import itertools
import multiprocessing
import os
import signal
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, run

import fleet
from fleet import io, static


class Computed(io.Dataset):
    def __init__(self, function, length=8):
        self.function, self.length = function, length

    def __getitem__(self, index):
        return self.function(index)

    def __len__(self):
        return self.length


@pytest.fixture(autouse=True)
def nothing_is_left():
    threads = set(threading.enumerate())
    yield
    assert not multiprocessing.active_children()
    assert set(threading.enumerate()) <= threads


@pytest.mark.parametrize("workers", [0, 2])
def test_an_error_comes_after_the_batches_before_it(workers):
    batches = iter(io.DataLoader(Computed(lambda k: 6 // (3 - k)), num_workers=workers))
    assert [next(batches).item() for _ in range(3)] == [2, 3, 6]
    with pytest.raises(ZeroDivisionError) as caught:
        next(batches)
    assert workers == 0 or "6 // (3 - k)" in str(caught.value.__cause__)


def raise_local_error(_):
    class LocalError(Exception):
        pass

    raise LocalError("no such sample")


@pytest.mark.parametrize(
    ("sample", "options", "message"),
    [
        (lambda _: os.kill(os.getpid(), signal.SIGKILL), {}, "worker 0 .* killed by signal 9"),
        (lambda _: os._exit(3), {}, "exited with code 3"),
        (lambda _: time.sleep(60), {"timeout": 0.1}, "took over 0.1 s"),
        (raise_local_error, {}, "LocalError: no such sample"),
        (int, {"worker_init_fn": raise_local_error}, "no such sample"),
        (int, {"collate_fn": lambda _: threading.Lock()}, "cannot pickle"),
        (np.ones, {"batch_size": 2}, r"shapes \[\(0,\), \(1,\)\]"),
    ],
)
def test_a_worker_that_fails_does_not_hang_the_loader(sample, options, message):
    with pytest.raises(Exception, match=message):
        list(io.DataLoader(Computed(sample), num_workers=2, **options))


@pytest.mark.parametrize("workers", [0, 2])
def test_an_epoch_can_be_left_early(workers):
    class Endless(io.IterableDataset):
        def __iter__(self):
            return (np.full(100_000, k) for k in itertools.count())

    loader = io.DataLoader(Endless(), num_workers=workers, prefetch_factor=1)
    assert [next(loader())[0, 0] for _ in range(2)] == [0, 0]


def test_tasks_and_batches_may_be_larger_than_a_pipe():
    loader = io.DataLoader(range(900_000), batch_size=150_000, num_workers=1)
    assert np.array_equal(np.concatenate(list(loader)), np.arange(900_000))


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_have_their_own_random_numbers_and_may_persist(persistent):
    dataset = Computed(lambda _: (os.getpid(), np.random.rand()), 4)
    loader = io.DataLoader(dataset, num_workers=2, persistent_workers=persistent)
    processes, numbers = np.array([*loader, *loader]).T[0]
    assert (len(set(processes)), len(set(numbers))) == (2 if persistent else 4, 8)


def test_workers_end_with_a_parent_that_is_killed():
    script = """
import os, fleet
batches = iter(fleet.io.DataLoader(range(99), num_workers=2))
next(batches)
os.kill(os.getpid(), 9)
"""
    # The workers hold the pipes of the output, so this returns only when they have ended.
    assert run(sys.executable, "-c", script).returncode == -9


def test_the_replicas_of_a_job_share_the_samples():
    Path("share.py").write_text("""
import fleet
sampler = fleet.io.DistributedBatchSampler(range(6), 2)
fleet.init()
open(f"share{fleet.worker_index()}", "w").write(str(list(sampler)))
""")
    assert run(BUILD / "bin/fleetrun", "--nproc_per_node", 2, "share.py").returncode == 0
    assert [Path(f"share{k}").read_text() for k in (0, 1)] == ["[[0, 1], [4]]", "[[2, 3], [5]]"]


def test_a_batch_must_match_the_feed_list():
    loader = io.DataLoader([(1, 2)], [static.data("x", [None], "int64")], return_list=False)
    with pytest.raises(ValueError, match="2 fields, but feed_list has 1"):
        list(loader)


def test_a_generator_loader_gives_a_feed_for_each_place():
    x = static.data("x", [None, 2])
    loader = io.DataLoader.from_generator([x], capacity=2)
    with pytest.raises(fleet.Error, match="no reader"):
        iter(loader)
    loader.set_sample_generator(lambda: ([[k, k]] for k in range(7)), 2, True, static.cpu_places(2))
    (feeds,) = loader()
    assert [np.array(feed["x"])[:, 0].tolist() for feed in feeds] == [[0, 1], [2, 3]]
