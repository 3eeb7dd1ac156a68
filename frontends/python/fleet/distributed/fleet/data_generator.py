"""The Python end of a data set's `pipe_command`."""

import itertools
import sys
from collections.abc import Callable, Iterable
from typing import Any

Sample = Iterable[tuple[str, list[float] | list[int] | list[str]]]


class DataGenerator:
    batch_size_ = 32

    def set_batch(self, batch_size: int) -> None:
        """Sets the number of samples that `generate_batch` gets at a time."""
        if batch_size < 1:
            raise ValueError(f"batch_size must be 1 or more, not {batch_size}")
        self.batch_size_ = batch_size

    def generate_sample(self, line: Any) -> Callable[[], Iterable[Sample | None]]:
        """A function that gives the line's samples, each a list of slots' names and values."""
        raise NotImplementedError("a data generator must define generate_sample")

    def generate_batch(self, samples: list[Sample]) -> Callable[[], Iterable[Sample]]:
        """A function that gives the samples to write in the place of these."""
        return lambda: samples

    def _gen_str(self, line: Sample) -> str:
        """A sample's line of output."""
        raise NotImplementedError("derive from MultiSlotDataGenerator, or define _gen_str")

    def _write(self, lines: Iterable[str | None]) -> None:
        samples = (each for line in lines for each in self.generate_sample(line)() if each)
        while batch := list(itertools.islice(samples, self.batch_size_)):
            sys.stdout.writelines(map(self._gen_str, self.generate_batch(batch)()))

    def run_from_stdin(self) -> None:
        self._write(sys.stdin)

    def run_from_memory(self) -> None:
        """Calls `generate_sample` once, with None."""
        self._write([None])


class MultiSlotDataGenerator(DataGenerator):
    def _gen_str(self, line: Sample) -> str:
        return " ".join(str(word) for _, values in line for word in (len(values), *values)) + "\n"


class MultiSlotStringDataGenerator(MultiSlotDataGenerator):
    """For values that are already text."""
