"""What compare.py has measured, and its form as JSON."""

import json
import math
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from measuring import FLEET

MISMATCH = "computes another loss"


@dataclass
class Record:
    """One contender's figures on one workload."""

    name: str
    framework: str
    rounds_ms: list[float] = field(default_factory=list)
    peak_mib: float = 0
    cold_first_step_s: float | None = None  # None if its compiler's cache was not empty.
    first_steps_s: list[float] = field(default_factory=list)  # Of the rounds.
    losses: list[float] = field(default_factory=list)
    loss_error: float | None = None  # The largest relative difference from Fleet's losses.
    failure: str = ""

    @property
    def is_timed(self) -> bool:
        return bool(self.rounds_ms) and not self.failure

    @property
    def ms(self) -> float:
        return statistics.median(self.rounds_ms) if self.is_timed else math.inf


@dataclass
class Floor:
    products_ms: float
    update_ms: float
    update_gb_per_s: float


@dataclass
class Outcome:
    """One workload's figures."""

    records: list[Record]
    floors: list[Floor] = field(default_factory=list)

    @property
    def fleet(self) -> Record:
        return next(each for each in self.records if each.name == FLEET)

    def fastest(self, framework: str | None = None) -> Record | None:
        """The fastest peer, or one framework's fastest variant."""
        peers = [each for each in self.records if each.is_timed and each.framework != FLEET]
        chosen = [each for each in peers if framework in (None, each.framework)]
        return min(chosen, key=lambda each: each.ms, default=None)


@dataclass
class Results:
    notes: list[str]
    outcomes: dict[str, Outcome] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        draft = path.with_suffix(".part")
        draft.write_text(json.dumps(asdict(self), indent=1) + "\n")
        draft.replace(path)

    @staticmethod
    def load(path: Path) -> "Results":
        saved = json.loads(path.read_text())
        outcomes = {
            name: Outcome(
                [Record(**record) for record in outcome["records"]],
                [Floor(**floor) for floor in outcome["floors"]],
            )
            for name, outcome in saved["outcomes"].items()
        }
        return Results(saved["notes"], outcomes)
