"""Allocates, with the garbage collector as the last resort.

Device memory does not count towards the collector's thresholds, so garbage can fill a pool. But a
collection costs as much as the program is large. It runs only after the runtime has refused, which
that does when waiting for pending frees cannot help.
"""

from __future__ import annotations

import gc
import time
from collections.abc import Callable
from typing import Any

from . import _core
from . import _declarations as c
from ._callbacks import this_thread
from ._core import Count
from ._errors import Failure
from ._native import api, check, new_struct, place

# A refusal that took longer has waited in vain, and would do so again.
_PROMPT_SECONDS = 0.1
# How long a collection that is under way may keep ours from starting.
_TRIES, _PAUSE_SECONDS = 1000, 0.001


def allocate(allocator: Count, entry: Any, *arguments: object) -> Count:
    """Calls an entry that outputs a new buffer of the allocator."""
    count, start = Count(allocator.hooks), time.monotonic()
    try:
        if failure := entry(*arguments, place(count)):
            has_waited = time.monotonic() - start > _PROMPT_SECONDS
            check(_relieve(allocator, lambda: entry(*arguments, place(count)), failure, has_waited))
    finally:
        this_thread.source_failure = None
    return count


def _relieve(
    allocator: Count, attempt: Callable[[], Failure | None], failure: Failure, has_waited: bool
) -> Failure | None:
    # An owner of hooks is found only once no other garbage refers to it.
    for _ in range(2):
        if failure[0] != c.SE_RESOURCE_EXHAUSTED:
            break
        frees = _count_frees(allocator)
        found_garbage = _collect()
        if _count_frees(allocator) != frees or not has_waited:
            if not (again := attempt()):
                return None
            failure = again
        if not found_garbage:
            break
    return failure


def _count_frees(allocator: Count) -> int | None:
    stats = new_struct("SE_AllocatorStats")
    failure = api.Allocator_GetStats(allocator, stats)
    return None if failure else int(stats.allocation_count - stats.live_count)


def _collect() -> bool:
    _core.drop_finished()
    collections = gc.get_stats()[-1]["collections"]
    for _ in range(_TRIES):
        found = gc.collect()
        if gc.get_stats()[-1]["collections"] != collections:
            return found > 0
        time.sleep(_PAUSE_SECONDS)
    return False
