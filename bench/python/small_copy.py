"""Times a queued small copy from Python: se_runtime beside PyOpenCL, on one OpenCL device.

The sides take turns, and each figure is a median of the rounds. The exit status is 1 unless
se_runtime costs less in every row. It needs se_runtime, NumPy and PyOpenCL.
"""

import argparse
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl
import se_runtime as se

ROWS = ("host to device", "device to host", "device to device")


@dataclass
class Side:
    name: str
    # For each row, a function that enqueues one copy.
    copies: tuple[Callable[[], object], ...]
    finish: Callable[[], object]


def our_side(device: str, host: Any) -> Side:
    executor = se.open(device)
    stream, x, y = executor.stream(), executor.allocate(host.size), executor.allocate(host.size)
    copies = lambda: stream.copy(x, host), lambda: stream.copy(host, x), lambda: stream.copy(y, x)
    return Side(f"se_runtime {device}", copies, stream.synchronize)


def their_side(description: str, host: Any) -> Side:
    devices = (device for platform in cl.get_platforms() for device in platform.get_devices())
    context = cl.Context([next(each for each in devices if each.name.strip() in description)])
    queue = cl.CommandQueue(context)
    x, y = (cl.Buffer(context, cl.mem_flags.READ_WRITE, host.size) for _ in range(2))
    copies = (
        lambda: cl.enqueue_copy(queue, x, host, is_blocking=False),
        lambda: cl.enqueue_copy(queue, host, x, is_blocking=False),
        lambda: cl.enqueue_copy(queue, y, x),
    )
    return Side("PyOpenCL", copies, queue.finish)


def measure(copy: Callable[[], object], finish: Callable[[], object], calls: int) -> list[float]:
    """Microseconds per copy: to enqueue it, until all have finished, and of this thread's CPU."""
    start, start_cpu = time.perf_counter(), time.thread_time()
    # PyOpenCL's events must be kept: dropping that of a copy of host memory waits for it.
    events = [copy() for _ in range(calls)]
    enqueued, cpu = time.perf_counter() - start, time.thread_time() - start_cpu
    finish()
    events.clear()
    return [seconds / calls * 1e6 for seconds in (enqueued, time.perf_counter() - start, cpu)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="opencl:0")
    parser.add_argument("--size", type=int, default=256, help="bytes per copy")
    parser.add_argument("--calls", type=int, default=2000, help="copies per round")
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()

    host = np.zeros(options.size, np.uint8)
    description = se.open(options.device).device.description
    ours, theirs = our_side(options.device, host), their_side(description, host)
    sides = [ours, theirs, our_side("host:0", host)]

    samples: dict[tuple[str, str], list[list[float]]] = defaultdict(list)
    for _ in range(1 + options.rounds):
        for index, row in enumerate(ROWS):
            for side in sides:
                sample = measure(side.copies[index], side.finish, options.calls)
                samples[row, side.name].append(sample)
    medians = {
        key: [statistics.median(column) for column in zip(*rounds[1:], strict=True)]
        for key, rounds in samples.items()
    }

    print(f"{options.size} bytes on {description}")
    print("Microseconds per call (with the final wait; the caller's processor time)\n")
    print("| Copy |", *(f"{side.name} |" for side in sides), "Ratio to PyOpenCL |")
    print("|---" * (len(sides) + 2) + "|")
    ratios = [medians[row, ours.name][0] / medians[row, theirs.name][0] for row in ROWS]
    for row, ratio in zip(ROWS, ratios, strict=True):
        cells = ("{:.2f} ({:.2f}; {:.2f}) |".format(*medians[row, side.name]) for side in sides)
        print(f"| {row} |", *cells, f"{ratio:.2f} |")
    return 0 if max(ratios) < 1 else 1


if __name__ == "__main__":
    sys.exit(main())
