"""Forked processes that make a loader's batches."""

import collections
import contextlib
import itertools
import multiprocessing
import os
import pickle
import queue
import random
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

Job = Callable[[Iterator[Any]], Iterator[Any]]
"""Makes the batches of one epoch, and takes one task for each of them."""

_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class WorkerInfo:
    id: int
    num_workers: int
    dataset: Any
    seed: int


_own_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """Which worker process of a loader this is, or None outside of one."""
    return _own_info


def _portable(error: BaseException, worker: int) -> tuple[BaseException, str]:
    """The error itself if it can be sent, and its traceback."""
    text = f"in worker {worker} of a DataLoader:\n{''.join(traceback.format_exception(error))}"
    with contextlib.suppress(Exception):
        if isinstance(error, Exception):
            return pickle.loads(pickle.dumps(error)), text
    return RuntimeError(f"{type(error).__name__}: {error}"), text


def _serve(
    info: WorkerInfo, job: Job, prepare: Callable[[int], Any] | None, link: Connection, parent: int
) -> None:
    """Answers each request with a batch, an error or the end of the epoch."""
    global _own_info
    _own_info = info
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent.
    random.seed(info.seed + info.id)
    np.random.seed(np.random.SeedSequence([info.seed, info.id]).generate_state(4))
    answers: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def send() -> None:
        """In a thread, so that a full pipe does not stop the work."""
        with contextlib.suppress(OSError):
            while True:
                link.send_bytes(answers.get())

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(_POLL_SECONDS)
        os._exit(1)

    for helper in (send, watch):
        threading.Thread(target=helper, daemon=True).start()
    tasks: collections.deque[Any] = collections.deque()
    batches, current = iter(()), None
    while (request := link.recv()) is not None:
        epoch, task = request
        try:
            if epoch != current:
                if current is None and prepare is not None:
                    prepare(info.id)
                batches, current = job(tasks.popleft() for _ in itertools.count()), epoch
            tasks.append(task)
            found = list(itertools.islice(batches, 1))
            tasks.clear()
            answers.put(pickle.dumps((found, None), pickle.HIGHEST_PROTOCOL))
        except BaseException as error:
            answers.put(pickle.dumps(([], _portable(error, info.id))))


class Workers:
    """The processes take turns, so the order of the batches does not depend on their speed."""

    def __init__(
        self, count: int, dataset: Any, job: Job, prepare: Callable[[int], Any] | None
    ) -> None:
        context, seed = multiprocessing.get_context("fork"), int(np.random.randint(sys.maxsize))
        self._owner, self._epochs = os.getpid(), itertools.count()
        self._links: list[Connection] = []
        self._processes: list[Any] = []
        for index in range(count):
            link, other_end = context.Pipe()
            arguments = (
                WorkerInfo(index, count, dataset, seed),
                job,
                prepare,
                other_end,
                os.getpid(),
            )
            process = context.Process(target=_serve, args=arguments, daemon=True)
            process.start()
            other_end.close()
            self._links.append(link)
            self._processes.append(process)

    def run(self, tasks: Iterable[Any], ahead: int, timeout: float) -> Iterator[Any]:
        """One epoch, in which each process has up to `ahead` tasks."""
        epoch, rest = next(self._epochs), iter(tasks)
        waiting: collections.deque[int] = collections.deque()

        def assign(worker: int) -> None:
            for task in itertools.islice(rest, 1):
                with contextlib.suppress(OSError):  # `_receive` reports a process that has ended.
                    self._links[worker].send((epoch, task))
                waiting.append(worker)

        for worker in list(range(len(self._links))) * ahead:
            assign(worker)
        while waiting:
            worker = waiting.popleft()
            for batch in self._receive(worker, timeout):
                assign(worker)
                yield batch

    def _receive(self, worker: int, timeout: float) -> list[Any]:
        link, process, start = self._links[worker], self._processes[worker], time.monotonic()
        try:
            while not link.poll(min(timeout or _POLL_SECONDS, _POLL_SECONDS)):
                if not process.is_alive() and not link.poll():
                    raise EOFError
                if timeout and time.monotonic() - start >= timeout:
                    raise RuntimeError(f"worker {worker} of a DataLoader took over {timeout} s")
            found, failure = link.recv()
        except (EOFError, OSError):
            process.join(_POLL_SECONDS)
            code = process.exitcode or 0
            how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
            raise RuntimeError(f"worker {worker} of a DataLoader {how}") from None
        if failure is not None:
            raise failure[0] from RuntimeError(failure[1])
        return list(found)

    def close(self) -> None:
        """A process that is idle exits by itself, and so flushes what it has printed."""
        if os.getpid() != self._owner:
            return
        deadline = time.monotonic() + _POLL_SECONDS
        for link in self._links:
            with link, contextlib.suppress(OSError):
                os.set_blocking(link.fileno(), False)
                link.send(None)
        for process in self._processes:
            process.join(max(deadline - time.monotonic(), 0))
            process.kill()
            process.join()
        self._links, self._processes = [], []

    __del__ = close
