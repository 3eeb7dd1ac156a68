"""The Python end of a data set's `pipe_command`."""

import sys
from collections.abc import Callable, Iterable

Sample = Iterable[tuple[str, list[float] | list[int] | list[str]]]


class MultiSlotDataGenerator:
    def generate_sample(self, line: str) -> Callable[[], Iterable[Sample | None]]:
        """A function that gives the line's samples, each a list of slots' names and values."""
        raise NotImplementedError

    def run_from_stdin(self) -> None:
        for line in sys.stdin:
            for sample in filter(None, self.generate_sample(line)()):
                print(*[word for _, values in sample for word in (len(values), *values)])
