"""The DataLoader."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fleet._core import Variable
from fleet._prefetch import prefetched
from fleet.io.dataloader.batch_sampler import BatchSampler, in_batches
from fleet.io.dataloader.collate import default_collate_fn, default_convert_fn
from fleet.io.dataloader.dataset import IterableDataset
from fleet.io.dataloader.sampler import positive
from fleet.io.dataloader.worker import Workers
from fleet.io.generator_loader import GeneratorLoader, as_feed, count_of


@dataclass
class _BatchMaker:
    """What a process needs to make batches. A task is the indices of one batch."""

    dataset: Any
    collate: Callable[[Any], Any]
    is_batched: bool
    batch_size: int | None
    drop_last: bool

    def __call__(self, tasks: Iterator[Any]) -> Iterator[Any]:
        source: Iterable[Any] = self.dataset
        if not isinstance(self.dataset, IterableDataset):
            source = (self._samples(task) for task in tasks)
        elif self.batch_size is not None:
            source = in_batches(self.dataset, self.batch_size, self.drop_last)
        for samples in source:
            batch = self.collate(samples)
            yield list(batch) if isinstance(batch, tuple) else batch

    def _samples(self, task: Any) -> Any:
        return [self.dataset[index] for index in task] if self.is_batched else self.dataset[task]


class DataLoader:
    """Iterates over batches of NumPy arrays, which an executor copies to its own place.

    With `return_list=False`, a batch is a list with one feed for each of `places`. Worker
    processes send their batches through pipes, so they need no shared memory.
    """

    from_generator = GeneratorLoader

    def __init__(
        self,
        dataset: Any,
        feed_list: Sequence[Variable] | None = None,
        places: Any = None,
        return_list: bool = True,
        batch_sampler: Any = None,
        batch_size: int | None = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        collate_fn: Callable[[Any], Any] | None = None,
        num_workers: int = 0,
        use_buffer_reader: bool = True,
        prefetch_factor: int = 2,
        use_shared_memory: bool = True,
        timeout: float = 0,
        worker_init_fn: Callable[[int], Any] | None = None,
        persistent_workers: bool = False,
    ) -> None:
        if not return_list and not feed_list:
            raise ValueError("return_list=False needs a feed_list, whose names the feeds have")
        if num_workers < 0 or timeout < 0:
            raise ValueError("num_workers and timeout cannot be negative")
        self._is_iterable = isinstance(dataset, IterableDataset)
        if self._is_iterable and (shuffle or batch_sampler is not None):
            raise ValueError("an IterableDataset has its own order: no shuffle or batch_sampler")
        if batch_sampler is not None:
            if batch_size != 1 or shuffle or drop_last:
                raise ValueError("a batch_sampler decides batch_size, shuffle and drop_last")
            batch_size = None
        elif batch_size is not None:
            batch_size = positive("batch_size", batch_size)
            if not self._is_iterable:
                batch_sampler = BatchSampler(dataset, None, shuffle, batch_size, drop_last)
        elif shuffle:
            raise ValueError("shuffle needs a batch_size")
        self.dataset, self.feed_list, self.places = dataset, feed_list, places
        self.batch_sampler, self.batch_size, self.drop_last = batch_sampler, batch_size, drop_last
        self.return_list, self.collate_fn = return_list, collate_fn
        self.num_workers, self.timeout, self.worker_init_fn = num_workers, timeout, worker_init_fn
        self.use_buffer_reader = use_buffer_reader
        self.prefetch_factor = positive("prefetch_factor", prefetch_factor)
        self._keeps_workers = persistent_workers
        self._idle_workers: Workers | None = None

    def __len__(self) -> int:
        if self._is_iterable:
            raise TypeError("a DataLoader of an IterableDataset has no length")
        return len(self.dataset if self.batch_sampler is None else self.batch_sampler)

    def __bool__(self) -> bool:
        return self._is_iterable or len(self) > 0

    def __iter__(self) -> Iterator[Any]:
        batches = self._batches()
        if not self.return_list:
            batches = (as_feed(self.feed_list or [], _fields(batch)) for batch in batches)
        elif count_of(self.places) == 1:
            return batches
        return in_batches(batches, count_of(self.places), drop_last=True)

    __call__ = __iter__

    def _batches(self) -> Iterator[Any]:
        is_batched = self.batch_sampler is not None or self.batch_size is not None
        collate = self.collate_fn or (default_collate_fn if is_batched else default_convert_fn)
        maker = _BatchMaker(self.dataset, collate, is_batched, self.batch_size, self.drop_last)
        if self.num_workers > 0:
            return self._from_workers(maker)
        batches = maker(self._tasks())
        return prefetched(batches, self.prefetch_factor) if self.use_buffer_reader else batches

    def _tasks(self) -> Iterator[Any]:
        if self._is_iterable:
            return itertools.repeat(None)
        return iter(range(len(self)) if self.batch_sampler is None else self.batch_sampler)

    def _from_workers(self, maker: _BatchMaker) -> Iterator[Any]:
        """Workers are kept only after a whole epoch, when they have no tasks left."""
        workers, self._idle_workers = self._idle_workers, None
        workers = workers or Workers(self.num_workers, self.dataset, maker, self.worker_init_fn)
        try:
            yield from workers.run(self._tasks(), self.prefetch_factor, self.timeout)
            if self._keeps_workers:
                self._idle_workers = workers
        finally:
            if workers is not self._idle_workers:
                workers.close()


def _fields(batch: Any) -> list[Any]:
    if isinstance(batch, Mapping):
        batch = list(batch.values())
    if not isinstance(batch, list):
        return [batch]
    return [field for part in batch for field in _fields(part)]
