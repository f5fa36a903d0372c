"""Events and timers."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from ._backlog import Mark
from ._core import Count
from ._declarations import ffi
from ._handle import Handle, Lease, Work
from ._native import api, check, place
from ._waits import polled, wait


class Event(Work):
    """Stands for a stream's work up to its latest record. One never recorded is complete."""

    _ENTRY_PREFIX = "Event"

    def __init__(self, handle: Count) -> None:
        super().__init__(handle)
        # Where the latest record ends, if that is certain. Each record has a list of its own.
        self._recorded: list[Mark] = []
        self._recording: list[Mark] = []

    def synchronize(self, timeout: float | None = None) -> None:
        """Waits for the recorded work, and raises its failure."""
        marks = self._marks()
        wait(functools.partial(api.Event_Synchronize, self._handle), timeout)
        self._reached(marks)

    def export(self, timeout: float | None = None) -> Lease:
        """Lends the native event of the latest record.

        If the record has none, this waits for the work, and the lease's `native` is None.
        """
        native, lease = ffi.new("uintptr_t*"), Count()
        wait(lambda left: api.Event_Export(self._handle, left, native, place(lease)), timeout)
        return Lease(lease, native[0])

    def _record(self, stream: Count, mark: Mark) -> None:
        # A wait ends the loans of the mark that it saw, so mark and record must never differ.
        # Where two threads record at once, neither knows which record stands.
        self._recording.append(mark)
        try:
            earlier = self._recorded
            self._recorded = recorded = []
            is_alone = len(self._recording) == 1
            failure = api.Stream_RecordEvent(stream, self._handle)
            if is_alone:
                recorded += earlier if failure else [mark]
            check(failure)
        finally:
            self._recording.remove(mark)

    def _marks(self) -> Sequence[Mark]:
        return tuple(self._recorded)

    def _is_current(self, marks: Sequence[Mark]) -> bool:
        return marks == self._marks()

    def _details(self) -> str:
        # A query would tell the race detector that the program has seen the work finish.
        return "recorded" if self._recorded else "not recorded here"


class Timer(Handle):
    """Measures, on the device's clock, from its latest start to the stop that follows."""

    def __init__(self, handle: Count) -> None:
        super().__init__(handle)
        self._stopped_at: Mark | None = None  # keeps the cause of a failure

    def elapsed(self, timeout: float | None = None) -> float:
        """Waits for the stop, and gives the time in seconds."""
        time = ffi.new("uint64_t*")
        wait(lambda left: api.Timer_Elapsed(self._handle, left, time), timeout)
        return int(time[0]) / 1e9

    async def elapsed_async(self) -> float:
        """`elapsed` for asyncio."""
        return await polled(self.elapsed)

    def _details(self) -> str:
        return "stopped" if self._stopped_at else "not stopped"
