"""Waits that yield to Ctrl-C, and waits for asyncio."""

from __future__ import annotations

import contextlib
import re
import threading
import time
from collections.abc import Callable
from typing import TypeAlias, TypeVar

from ._arguments import nanoseconds
from ._errors import Error, WaitExpiredError
from ._native import CData, check, take_error

_T = TypeVar("_T")

Attempt: TypeAlias = Callable[[int], CData]
"""Calls a waiting entry with a timeout in nanoseconds, and gives its status."""

# A signal does not end a wait in the runtime, so the main thread waits in slices.
_SLICE_NS = 50_000_000
_FIRST_POLL_SECONDS = 0.0001
_LONGEST_POLL_SECONDS = 0.01


def wait(
    attempt: Attempt, timeout: float | None, resume: Callable[[], Attempt] | None = None
) -> None:
    """`resume` gives the attempt for the slices after the first, if that is another."""
    left = nanoseconds(timeout)
    if left <= _SLICE_NS or threading.get_ident() != threading.main_thread().ident:
        check(attempt(left))
        return
    deadline = time.monotonic_ns() + left
    if not (status := attempt(_SLICE_NS)):
        return
    error = take_error(status)
    entry = str(error).partition(": ")[0]
    if resume is not None and isinstance(error, WaitExpiredError):
        attempt = resume()
    while isinstance(error, WaitExpiredError) and (left := deadline - time.monotonic_ns()) > 0:
        if not (status := attempt(min(left, _SLICE_NS))):
            return
        error = take_error(status)

    # The message is about the last slice, but the caller asked for one whole wait.
    message = re.sub(r"^\w+(?=: )", lambda _: entry, str(error))
    if isinstance(error, WaitExpiredError):
        message = re.sub(r"after [\d.]+\w+", f"after {timeout}s", message, count=1)
    error.args = (message,)
    try:
        raise error
    finally:
        del error  # or the traceback and this frame would keep each other, and the caller's


async def called_back(add_callback: Callable[[Callable[[Error | None], None]], None]) -> None:
    """Waits for a completion callback, and holds no thread meanwhile."""
    import asyncio

    loop = asyncio.get_running_loop()
    outcome: asyncio.Future[Error | None] = loop.create_future()

    def deliver(error: Error | None) -> None:
        if not outcome.cancelled():
            outcome.set_result(error)

    def wake(error: Error | None) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(deliver, error)

    add_callback(wake)
    if error := await outcome:
        raise error


async def polled(wait_for: Callable[[float], _T]) -> _T:
    """Awaits something for which the runtime has a wait, but no callback."""
    import asyncio

    pause = _FIRST_POLL_SECONDS
    while True:
        with contextlib.suppress(WaitExpiredError):
            return wait_for(0)
        await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_POLL_SECONDS)
