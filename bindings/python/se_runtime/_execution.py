"""Stream pools, trackers and executions."""

from __future__ import annotations

import functools
import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ._arguments import c_string, choice, expect, unsigned
from ._backlog import Mark
from ._buffer import SLICE, Buffer
from ._declarations import ffi
from ._handle import Handle, Work
from ._native import CData, api, check, describe, new_struct, output, take_text
from ._stream import Stream
from ._values import Priority, Profile, StreamPoolStats, from_struct
from ._waits import wait

if TYPE_CHECKING:
    from ._executor import Executor


class StreamPool(Handle):
    """Lends streams, and takes them back for reuse."""

    def __init__(self, handle: CData, executor: Executor) -> None:
        super().__init__(handle)
        self.executor = executor

    def borrow(self, priority: Priority | str = Priority.NORMAL) -> Stream:
        """Lends an idle, healthy stream. Closing, dropping or registering it returns it."""
        level = choice(priority, Priority, "priority")
        handle = output("SE_Stream*", api.StreamPool_Borrow, self._handle, level)
        return Stream(handle, self.executor)

    def stats(self) -> StreamPoolStats:
        """How many streams there are in each state."""
        stats = describe("SE_StreamPoolStats", api.StreamPool_GetStats, self._handle)
        return from_struct(StreamPoolStats, stats)

    def _details(self) -> str:
        stats = self.stats()
        return f"of {self.executor.device.name}, {stats.borrowed} borrowed, {stats.idle} idle"


class _Registration(NamedTuple):
    """What only Python knows of an execution."""

    marks: Sequence[Mark] = ()
    results: Sequence[Buffer] = ()


class Execution(Work):
    """The work on some borrowed streams, followed as a whole. It outlives its registration."""

    _ENTRY_PREFIX = "Execution"

    def __init__(self, handle: CData, id: int, registration: _Registration) -> None:
        super().__init__(handle)
        self.id = id
        self._registration = registration

    def block_until_done(self, timeout: float | None = None) -> None:
        """Waits for all the streams, even after one has failed, and raises the first failure."""
        wait(functools.partial(api.Execution_BlockUntilDone, self._handle), timeout)
        self._reached(self._marks())

    def cancel(self) -> None:
        """Aborts the streams that have work left, with CancelledError."""
        check(api.Execution_Cancel(self._handle))

    def profile(self) -> Profile:
        """The times and counts so far."""
        return from_struct(Profile, describe("SE_Profile", api.Execution_GetProfile, self._handle))

    def results(self) -> list[Buffer]:
        """The buffers that were registered, even if they have been freed since. Does not wait."""
        results = []
        for index in range(output("uint32_t", api.Execution_CountResults, self._handle)):
            given, memory = self._registration.results[index], ffi.new(SLICE)
            check(api.Execution_GetResult(self._handle, index, memory))
            results.append(Buffer(given._home, memory, given._layout))
        return results

    def close(self) -> None:
        """Releases the execution. Its work goes on, and it stays registered."""
        super().close()
        self._registration = _Registration()

    def _marks(self) -> Sequence[Mark]:
        return self._registration.marks

    def _details(self) -> str:
        return str(self.id)


class Tracker(Handle):
    """Keeps executions by id, of any devices. Closing it unregisters them all."""

    def __init__(self) -> None:
        super().__init__(output("SE_Tracker*", api.Tracker_Create))
        self._registered: dict[int, _Registration] = {}

    def register(
        self, *streams: Stream, results: Iterable[Buffer] = (), label: str | None = None
    ) -> Execution:
        """Makes one execution of the work on some borrowed streams, which it takes over.

        It keeps the results alive, and stays in the tracker until `unregister`.
        """
        handles = [expect(stream, Stream, "a stream")._handle for stream in streams]
        buffers = [expect(result, Buffer, "a result") for result in results]
        registration = _Registration([stream._backlog.mark() for stream in streams], buffers)
        options = new_struct(
            "SE_ExecutionOptions",
            label=c_string(label, "label"),
            streams=ffi.new("SE_Stream*[]", handles),
            stream_count=len(handles),
            results=ffi.new("SE_DeviceMemoryBase[]", [buffer._memory[0] for buffer in buffers]),
            result_count=len(buffers),
        )
        id = output("uint64_t", api.Tracker_Register, self._handle, options)
        for handle in handles:
            ffi.gc(handle, None)  # the count is the execution's now
        self._registered[id] = registration
        return self.resolve(id)

    def resolve(self, id: int) -> Execution:
        """Finds a registered execution."""
        registration = self._registered.get(unsigned(id, "id"), _Registration())
        handle = output("SE_Execution*", api.Tracker_Resolve, self._handle, id)
        return Execution(handle, id, registration)

    def unregister(self, id: int) -> None:
        """Forgets an execution. This neither waits for it nor cancels it."""
        check(api.Tracker_Unregister(self._handle, unsigned(id, "id")))
        self._registered.pop(id, None)

    def list(self) -> Any:
        """The executions as parsed JSON, with their oldest unfinished operations."""
        return json.loads(take_text(output("SE_Text*", api.Tracker_List, self._handle)))

    def close(self) -> None:
        """Releases the tracker. Work goes on, and executions that were resolved stay good."""
        super().close()
        self._registered.clear()

    def _details(self) -> str:
        return f"with {len(self._registered)} registered"
