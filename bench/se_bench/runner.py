"""Takes samples from the sides' programs, one at a time and in turn."""

import json
import os
import platform
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from .catalog import SIDES
from .results import BenchError, Results, Spread

# The sides to measure, by request.
Plan = dict[str, list[str]]

HISTOGRAM = "examples/histogram/histogram"
INPUT_MEBIBYTES = 256


def target_of(side: str) -> str:
    return f"bench/sides/side_{SIDES[side].program}"


def sides_in(plan: Plan) -> list[str]:
    return [side for side in SIDES if any(side in sides for sides in plan.values())]


def build_targets(plan: Plan) -> list[str]:
    targets = sorted({target_of(side) for side in sides_in(plan)})
    return [*targets, HISTOGRAM] if "ours" in plan.get("histogram", []) else targets


def interleave(
    plan: Plan, rounds: int, sample: Callable[[str, str], dict[str, float]]
) -> dict[str, dict[str, dict[str, Spread]]]:
    """A round covers the whole plan, so a spell of noise spoils few samples of any case."""
    samples: dict[str, dict[str, dict[str, list[float]]]] = {
        request: {side: defaultdict(list) for side in sides} for request, sides in plan.items()
    }
    for turn in range(rounds):
        print(f"round {turn + 1} of {rounds}", file=sys.stderr, flush=True)
        for request, sides in plan.items():
            first = turn % len(sides)
            for side in sides[first:] + sides[:first]:
                for name, value in sample(side, request).items():
                    samples[request][side][name].append(value)
    return {
        request: {
            side: {name: Spread.of(values) for name, values in figures.items()}
            for side, figures in sides.items()
        }
        for request, sides in samples.items()
    }


def default_environment() -> dict[str, str]:
    """Ours runs with default settings, whatever the caller's are."""
    return {
        name: value
        for name, value in os.environ.items()
        if name == "SE_RUNTIME_LIBRARY" or not name.startswith("SE_")
    }


def measure(plan: Plan, rounds: int, build: Path) -> Results:
    environment = default_environment()
    start, others_start = time.monotonic(), _seconds_of_other_work()
    with ExitStack() as stack:
        if "histogram" in plan:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "input")
            _write_input(path)
            environment |= {"BENCH_INPUT": str(path), "BENCH_HISTOGRAM": str(build / HISTOGRAM)}
        programs = {
            side: stack.enter_context(
                subprocess.Popen(
                    [build / target_of(side)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    bufsize=0,
                    env=environment | SIDES[side].settings,
                )
            )
            for side in sides_in(plan)
        }

        def ask(side: str, request: str) -> Any:
            program = programs[side]
            assert program.stdin and program.stdout
            with suppress(BrokenPipeError):
                program.stdin.write(f"{request}\n".encode())
            answer = program.stdout.readline()
            if not answer.endswith(b"\n"):
                raise BenchError(f"the side {side} gave no answer to {request}; see above")
            return json.loads(answer)

        # This also waits until every program has loaded, and is idle.
        versions = {side: ask(side, "version") for side in programs}
        measurements = interleave(plan, rounds, ask)
    others = max(_seconds_of_other_work() - others_start, 0) / (time.monotonic() - start)
    machine = _machine() | {"other work meanwhile": f"{others:.0%} of one core"}
    return Results(rounds, machine, versions, measurements)


def _seconds_of_other_work() -> float:
    """The machine's processor time, less that of this process and its finished children."""
    user, nice, system = map(int, Path("/proc/stat").read_text().split()[1:4])
    return (user + nice + system) / os.sysconf("SC_CLK_TCK") - sum(os.times()[:4])


def _write_input(path: Path) -> None:
    block = random.Random(1).randbytes(1 << 20)
    with path.open("wb") as file:
        for _ in range(INPUT_MEBIBYTES):
            file.write(block)
        file.flush()
        os.fsync(file.fileno())  # or it is written out during somebody's sample


def _machine() -> dict[str, str]:
    processors = Path("/proc/cpuinfo").read_text()
    model = re.search(r"^model name\s*: (.*)", processors, re.MULTILINE)
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return {
        "processor": (model[1] if model else platform.machine())
        + (", in a virtual machine" if " hypervisor" in processors else ""),
        "cores": str(len(os.sched_getaffinity(0))),
        "memory": f"{memory / 2**30:.0f} GiB",
        "system": f"Linux {platform.release().partition('-')[0]}, {' '.join(platform.libc_ver())}",
    }
