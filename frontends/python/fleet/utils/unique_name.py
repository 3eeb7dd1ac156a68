"""The numbers in the names of layers and parameters."""

from collections.abc import Iterator
from contextlib import contextmanager

from fleet._core import unique_name as _names


class UniqueNameGenerator:
    """A series of numbers for each key. Its names begin with `prefix`."""

    def __init__(self, prefix: str | None = None) -> None:
        self._series = _names.new_series(prefix or "")

    def __call__(self, key: str) -> str:
        with guard(self):
            return generate(key)


def generate(key: str) -> str:
    """`key` and its next number, such as `fc_0`."""
    return _names.generate(key)


generate_with_ignorable_key = generate


def switch(
    new_generator: UniqueNameGenerator | None = None, new_para_name_checker: None = None
) -> tuple[UniqueNameGenerator, None]:
    """Numbers from a new generator, or the given one, and returns the arguments that undo that."""
    if not isinstance(new_generator, UniqueNameGenerator | None):
        raise TypeError(f"names come from a UniqueNameGenerator, not from {new_generator!r}")
    previous = UniqueNameGenerator.__new__(UniqueNameGenerator)
    previous._series = _names.switch_to((new_generator or UniqueNameGenerator())._series)
    return previous, None


@contextmanager
def guard(new_generator: UniqueNameGenerator | str | bytes | None = None) -> Iterator[None]:
    """Numbers from 0 inside the block. A string begins each of the block's names."""
    if isinstance(new_generator, bytes):
        new_generator = new_generator.decode()
    if isinstance(new_generator, str):
        new_generator = UniqueNameGenerator(new_generator)
    previous = switch(new_generator)
    try:
        yield
    finally:
        switch(*previous)
