"""How cost grows with size: the cases of bench/growth, each at n and at 10 n."""

import json
import subprocess
import sys
from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path
from statistics import fmean

from .results import BenchError, Growth
from .runner import default_environment
from .tables import growth_line

TARGET = "bench/growth/growth"
ROUNDS = 3

Sample = dict[str, float]


def choose(keys: list[str], patterns: list[str]) -> list[str]:
    """A pattern is a case's name, or matches whole keys: CASE.VARIANT.MODE."""
    chosen: set[str] = set()
    for pattern in map(str.strip, ",".join(patterns).split(",")):
        matches = {it for it in keys if fnmatchcase(it, pattern) or it.startswith(f"{pattern}.")}
        if not matches:
            names = ", ".join(dict.fromkeys(key.partition(".")[0] for key in keys))
            raise BenchError(f"there is no growth case {pattern!r}; there are: {names}")
        chosen |= matches
    return [key for key in keys if key in chosen]


def measure_one(key: str, rounds: int, sample: Callable[[str], Sample]) -> Growth:
    """A machine's speed drifts, and a short sample catches a fast spell more often than a long
    one. So each round sets ten small samples around a large one, and the middle round counts."""
    small: list[Sample] = []
    large: list[Sample] = []
    times: list[list[float]] = []
    while len(large) < rounds and not any(it["cut_short"] for it in large):
        small += [sample(f"{key}/1") for _ in range(5)]
        large.append(sample(f"{key}/10"))
        small += [sample(f"{key}/1") for _ in range(5)]
        times.append([fmean(it["ns"] for it in small[-10:]), large[-1]["ns"]])
    times.sort(key=lambda pair: pair[1] / pair[0])
    memory = [min(it["bytes"] for it in samples) for samples in (small, large)]
    return Growth(int(small[0]["n"]), times[len(times) // 2], memory, bool(large[-1]["cut_short"]))


def measure(patterns: list[str], rounds: int, build: Path) -> dict[str, Growth]:
    def ask(request: str) -> str:
        done = subprocess.run(
            [build / TARGET],
            input=f"{request}\n",
            stdout=subprocess.PIPE,
            text=True,
            env=default_environment(),
            check=False,
        )
        if done.returncode != 0:
            raise BenchError(f"{TARGET} gave no answer to {request}; see above")
        return done.stdout

    found = {}
    for key in choose(json.loads(ask("cases")), patterns):
        found[key] = measure_one(key, rounds, lambda request: json.loads(ask(request)))
        print(growth_line(key, found[key]), file=sys.stderr, flush=True)
    return found
