"""Reads ahead of a consumer, in a thread."""

import contextlib
import itertools
import queue
import sys
import threading
from collections.abc import Generator, Iterable
from typing import Any

_LAST_ITEM_SECONDS = 5


def prefetched(source: Iterable[Any], size: int) -> Generator[Any, None, None]:
    """Keeps up to `size` items ready. An error of the source is raised in its turn.

    The caller's thread reads the first item, so that a shuffle follows the caller's seed.
    """
    items = iter(source)
    first = list(itertools.islice(items, 1))
    ready: queue.Queue[list[Any] | BaseException] = queue.Queue(size)
    unwanted = threading.Event()

    def read() -> None:
        try:
            for item in items:
                ready.put([item])
                if unwanted.is_set():
                    return
            ready.put([])
        except BaseException as error:
            ready.put(error)

    if not first:
        return
    thread = threading.Thread(target=read, daemon=True)
    thread.start()
    try:
        yield first.pop()
        while found := ready.get():
            if isinstance(found, BaseException):
                raise found
            yield found[0]
    finally:
        unwanted.set()
        if not sys.is_finalizing() and thread is not threading.current_thread():
            with contextlib.suppress(queue.Empty):
                while True:
                    ready.get_nowait()
            # The next epoch may use the same data set, so this one should end first.
            thread.join(_LAST_ITEM_SECONDS)
