"""The loader of `DataLoader.from_generator`."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any

from fleet._core import Error, Program, Variable, default_main_program
from fleet._prefetch import prefetched
from fleet.io.dataloader.batch_sampler import in_batches
from fleet.io.dataloader.sampler import positive

Reader = Callable[[], Iterable[Any]]


class EOFException(Exception):  # noqa: N818
    """Raised by `Executor.run` when a started loader has no batch left."""


def count_of(places: Any) -> int:
    return positive("the number of places", len(places)) if isinstance(places, list | tuple) else 1


def as_feed(inputs: Sequence[Variable], fields: Sequence[Any]) -> dict[str, Any]:
    if len(fields) != len(inputs):
        raise ValueError(f"a batch has {len(fields)} fields, but feed_list has {len(inputs)}")
    return {x.name: field for x, field in zip(inputs, fields, strict=True)}


class GeneratorLoader:
    """Feeds from a reader, which a thread keeps up to `capacity` batches ahead.

    If it is not iterable, `Executor.run` takes the feeds by itself between `start` and `reset`.
    `drop_last` drops a last step that has no batch for some of the places.
    """

    def __init__(
        self,
        feed_list: Sequence[Variable] | None = None,
        capacity: int | None = None,
        use_double_buffer: bool = True,
        iterable: bool = True,
        return_list: bool = False,
        use_multiprocess: bool = False,
        drop_last: bool = True,
    ) -> None:
        if not feed_list:
            raise ValueError("from_generator needs a feed_list")
        if use_multiprocess:
            raise ValueError("for worker processes, use DataLoader(dataset, num_workers=...)")
        self.iterable = iterable
        self._inputs, self._program = list(feed_list), default_main_program()
        self._capacity = positive("capacity", capacity) + use_double_buffer
        self._return_list, self._drop_last = return_list, drop_last
        self._reader: Reader | None = None
        self._place_count = 1

    def set_batch_generator(self, reader: Reader, places: Any = None) -> "GeneratorLoader":
        """The reader gives one array for each input."""
        self._reader, self._place_count = reader, count_of(places)
        return self

    def set_sample_list_generator(self, reader: Reader, places: Any = None) -> "GeneratorLoader":
        """The reader gives lists of samples."""
        from fleet.fluid import DataFeeder  # That module imports this one.

        feeder, names = DataFeeder(self._inputs), [x.name for x in self._inputs]
        return self.set_batch_generator(
            lambda: ([feed[name] for name in names] for feed in map(feeder.feed, reader())), places
        )

    def set_sample_generator(
        self, reader: Reader, batch_size: int, drop_last: bool = True, places: Any = None
    ) -> "GeneratorLoader":
        """The reader gives samples."""
        size = positive("batch_size", batch_size)
        return self.set_sample_list_generator(lambda: in_batches(reader(), size, drop_last), places)

    def _feeds(self) -> Generator[dict[str, Any], None, None]:
        if self._reader is None:
            raise Error("the loader has no reader; call set_sample_generator or the like first")
        feeds = (as_feed(self._inputs, list(fields)) for fields in self._reader())
        return prefetched(feeds, self._capacity)

    def __iter__(self) -> Iterator[list[Any]]:
        if not self.iterable:
            raise Error("a loader with iterable=False is used with start() and reset()")
        feeds = self._feeds()
        batches = (list(feed.values()) for feed in feeds) if self._return_list else feeds
        return in_batches(batches, self._place_count, self._drop_last)

    def __call__(self) -> Iterator[list[Any]]:
        return iter(self)

    def start(self) -> None:
        self.reset()
        _started[self] = self._feeds()

    def reset(self) -> None:
        if self.iterable:
            raise Error("start() and reset() are for a loader with iterable=False")
        if self in _started:
            _started.pop(self).close()


_started: dict[GeneratorLoader, Generator[dict[str, Any], None, None]] = {}


def _has(program: Program, name: str) -> bool:
    try:
        program.var(name)
    except Error:
        return False
    return True


def with_started_loaders(program: Program, feed: Any) -> Any:
    """Adds the next batch of each started loader whose inputs the program has and `feed` lacks.

    Of two loaders with the same names, the one that was made for this program comes first, and
    then the one that was started last.
    """
    if not _started or isinstance(feed, list | tuple):
        return feed
    feed = dict(feed or {})
    for loader in sorted(_started, key=lambda own: own._program == program)[::-1]:
        names = [x.name for x in loader._inputs if _has(program, x.name)]
        if names and feed.keys().isdisjoint(names):
            if (batch := next(_started[loader], None)) is None:
                raise EOFException("the loader has no batch left; call reset() and start()")
            feed.update({name: batch[name] for name in names})
    return feed
