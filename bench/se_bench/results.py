"""What a run found, and its JSON."""

import json
import re
import statistics
from dataclasses import asdict, dataclass
from typing import Any

from .catalog import COMPARISONS


class BenchError(Exception):
    """A problem that the user can mend."""


@dataclass(frozen=True)
class Spread:
    median: float
    min: float
    max: float

    @classmethod
    def of(cls, samples: list[float]) -> "Spread":
        return cls(statistics.median(samples), min(samples), max(samples))


Figures = dict[str, Spread]


@dataclass(frozen=True)
class Results:
    rounds: int
    machine: dict[str, str]
    versions: dict[str, str]  # by side
    measurements: dict[str, dict[str, Figures]]  # by request, then by side

    def times(self, key: str) -> dict[str, float]:
        """Each side's median, in nanoseconds."""
        return {side: it["ns"].median for side, it in self.measurements.get(key, {}).items()}

    def ran_on_waiting_thread(self, key: str, side: str) -> bool:
        share = self.measurements[key][side].get("waiting_thread_percent")
        return share is not None and share.median >= 50

    def to_json(self) -> str:
        keys = [case.key for case in COMPARISONS if case.is_headline]
        cases = {key: self.times(key) for key in keys if key in self.measurements}
        text = json.dumps({"cases": cases, **asdict(self)}, indent=2)
        # A line for each spread keeps the file short enough to read.
        return re.sub(r'\{\s+("median":[^}]*?)\s+\}', _on_one_line, text) + "\n"

    @classmethod
    def from_json(cls, text: str) -> "Results":
        try:
            data = json.loads(text)
            measurements = {
                request: {side: _figures(figures) for side, figures in sides.items()}
                for request, sides in data["measurements"].items()
            }
            return cls(data["rounds"], data["machine"], data["versions"], measurements)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise BenchError(f"this is not what --json writes: {error!r}") from error


def _on_one_line(match: re.Match[str]) -> str:
    return "{" + " ".join(match[1].split()) + "}"


def _figures(data: dict[str, Any]) -> Figures:
    return {name: Spread(**spread) for name, spread in data.items()}
