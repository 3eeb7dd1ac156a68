"""Makes readers of other readers. A reader is a function that returns an iterable of samples."""

import collections
import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from fleet._prefetch import prefetched
from fleet.io.dataloader.batch_sampler import in_batches
from fleet.io.dataloader.sampler import positive
from fleet.io.dataloader.worker import Workers, get_worker_info

Reader = Callable[[], Iterable[Any]]


class ComposeNotAligned(ValueError):  # noqa: N818
    """The readers of `compose` have different numbers of samples."""


def batch(reader: Reader, batch_size: int, drop_last: bool = False) -> Reader:
    """Makes a reader of lists of samples, for a DataFeeder."""
    if batch_size < 1:
        raise ValueError(f"batch_size must be 1 or more, not {batch_size}")
    return lambda: in_batches(reader(), int(batch_size), drop_last)


def cache(reader: Reader) -> Reader:
    """Reads all samples now, and keeps them."""
    samples = tuple(reader())
    return lambda: iter(samples)


def map_readers(func: Callable[..., Any], *readers: Reader) -> Reader:
    return lambda: map(func, *(reader() for reader in readers))


def shuffle(reader: Reader, buf_size: int) -> Reader:
    """Shuffles each run of `buf_size` samples, with the module `random`."""

    def shuffled() -> Iterator[Any]:
        for run in in_batches(reader(), max(int(buf_size), 1), drop_last=False):
            random.shuffle(run)
            yield from run

    return shuffled


def chain(*readers: Reader) -> Reader:
    return lambda: itertools.chain.from_iterable(reader() for reader in readers)


def compose(*readers: Reader, check_alignment: bool = True) -> Reader:
    """A sample holds the fields of one sample of each reader."""

    def composed() -> Iterator[tuple[Any, ...]]:
        ended = object()
        for parts in itertools.zip_longest(*(reader() for reader in readers), fillvalue=ended):
            if any(part is ended for part in parts):
                if check_alignment:
                    raise ComposeNotAligned("the readers have different numbers of samples")
                return
            yield sum((part if isinstance(part, tuple) else (part,) for part in parts), ())

    return composed


def buffered(reader: Reader, size: int) -> Reader:
    """A thread reads up to `size` samples ahead."""
    return lambda: prefetched(reader(), size)


def firstn(reader: Reader, n: int) -> Reader:
    return lambda: itertools.islice(reader(), n)


def xmap_readers(
    mapper: Callable[[Any], Any],
    reader: Reader,
    process_num: int,
    buffer_size: int,
    order: bool = False,
) -> Reader:
    """Maps up to `buffer_size` samples ahead, in `process_num` threads. The order always stays."""
    positive("process_num", process_num)

    def mapped() -> Iterator[Any]:
        pool = ThreadPoolExecutor(process_num)
        pending: collections.deque[Future[Any]] = collections.deque()
        try:
            for sample in reader():
                pending.append(pool.submit(mapper, sample))
                while pending and (pending[0].done() or len(pending) > buffer_size):
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    return mapped


def multiprocess_reader(
    readers: Sequence[Reader], use_pipe: bool = True, queue_size: int = 1000
) -> Reader:
    """Runs each reader in a process of its own, and takes a sample from each in turn."""
    ahead = max(queue_size // positive("the number of readers", len(readers)), 1)

    def read_own(_: Iterator[Any]) -> Iterator[Any]:
        info = get_worker_info()
        assert info is not None
        return iter(readers[info.id]())

    def merged() -> Iterator[Any]:
        workers = Workers(len(readers), None, read_own, None)
        try:
            yield from workers.run(itertools.repeat(None), ahead, timeout=0)
        finally:
            workers.close()

    return merged
