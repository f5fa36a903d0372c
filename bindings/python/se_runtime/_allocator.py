"""Allocators and their options."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from . import _callbacks, _lifetimes
from . import _declarations as c
from ._arguments import c_string, choice, expect, expect_callable, nanoseconds, unsigned, wrong_type
from ._buffer import SLICE, Buffer, Home
from ._declarations import ffi
from ._errors import Cause
from ._handle import Handle
from ._native import NULL, CData, api, check, describe, new_struct, output, take_text
from ._values import (
    AllocatorInfo,
    AllocatorStats,
    Check,
    MemoryKind,
    Strategy,
    check_bits,
    from_struct,
)

if TYPE_CHECKING:
    from ._stream import Stream


class Source(Protocol):
    """A user's source of regions. Its methods may run on several threads at once."""

    def allocate(self, size: int, alignment: int, /) -> int:
        """Gives an aligned address, or a native handle. Raises MemoryError if it has none."""

    def free(self, region: int, size: int, /) -> None:
        """Takes back what `allocate` gave."""


@dataclass(frozen=True, kw_only=True)
class AllocatorOptions:
    """How to make an allocator. None takes the default.

    `limit` caps the bytes held from the source. The pool takes regions of at least `region_size`.
    A request under pressure waits `pressure_timeout` seconds for pending frees. `numa_node` and
    `lock_pages` are for pinned memory. The two visitors get each region's address, NUMA node and
    size; the first two may be None.
    """

    name: str | None = None
    strategy: Strategy | str = Strategy.DEFAULT
    checks: Check | str | None = None
    limit: int | None = None
    region_size: int | None = None
    pressure_timeout: float | None = None
    numa_node: int | None = None
    lock_pages: bool = False
    source: Source | None = None
    on_allocate: Callable[[int | None, int | None, int], object] | None = None
    on_free: Callable[[int | None, int | None, int], object] | None = None


class AllocatorRequest:
    """Checked options on their way to the runtime, and then the user_data of their functions."""

    def __init__(self, options: AllocatorOptions, kind: MemoryKind) -> None:
        self.options = expect(options, AllocatorOptions, "an allocator's options")
        self.last_cause: Cause | None = None
        source, node, timeout = options.source, options.numa_node, options.pressure_timeout
        expect_callable(options.on_allocate, "on_allocate", optional=True)
        expect_callable(options.on_free, "on_free", optional=True)
        for method in ("allocate", "free") if source is not None else ():
            expect_callable(getattr(source, method, None), f"source.{method}", optional=False)
        self._struct = new_struct(
            "SE_AllocatorOptions",
            name=c_string(options.name, "name"),
            kind=kind,
            strategy=choice(options.strategy, Strategy, "strategy"),
            checks=check_bits(options.checks),
            numa_node=0 if node is None else unsigned(node, "numa_node", 31) + 1,
            flags=c.SE_ALLOCATOR_LOCK_PAGES if options.lock_pages else 0,
            limit=unsigned(options.limit or 0, "limit"),
            region_size=unsigned(options.region_size or 0, "region_size"),
            # Zero would mean the default.
            pressure_timeout_ns=0 if timeout is None else nanoseconds(timeout) or 1,
            source_allocate=NULL if source is None else _callbacks.run_source_allocate,
            source_free=NULL if source is None else _callbacks.run_source_free,
            on_allocate=NULL if options.on_allocate is None else _callbacks.run_on_allocate,
            on_free=NULL if options.on_free is None else _callbacks.run_on_free,
        )

    def hand_over(self) -> CData:
        """Gives the struct, which must then reach the runtime."""
        # As memory, since a source may own the regions.
        self._struct.user_data, self._struct.destructor = _lifetimes.keep(_lifetimes.memory, self)
        return self._struct

    def allocate(self, size: int, alignment: int) -> int:
        assert self.options.source is not None
        return unsigned(self.options.source.allocate(size, alignment), "the source's region")


class Allocator(Handle):
    """Gives buffers of one kind of memory. Under pressure it runs the garbage collector."""

    def __init__(self, handle: CData, home: Home) -> None:
        super().__init__(handle)
        self._home = home
        self._finds_leaks = Check.LEAKS in self.info.checks
        self.set_pressure_hook(None)

    @property
    def info(self) -> AllocatorInfo:
        """Its name, kind, strategy and checks."""
        info = describe("SE_AllocatorInfo", api.Allocator_Describe, self._handle)
        return from_struct(AllocatorInfo, info)

    def allocate(
        self,
        size: int,
        *,
        label: str | None = None,
        alignment: int = 0,
        stream: Stream | None = None,
    ) -> Buffer:
        """Gives `size` bytes with undefined contents.

        With a stream, the buffer is ready in that stream's order, and everyone else must wait for
        that stream before they touch it. Without one it is ready for everyone.
        """
        options = NULL
        if label is not None or alignment or stream is not None:
            options = new_struct(
                "SE_AllocateOptions",
                label=c_string(label, "label"),
                alignment=unsigned(alignment, "alignment"),
                stream=NULL if stream is None else _stream_handle(stream),
            )
        memory = ffi.new(SLICE)
        check(api.Allocator_Allocate(self._handle, unsigned(size, "size"), options, memory))
        return self._adopt(memory)

    def _adopt(self, memory: CData) -> Buffer:
        if not self._finds_leaks:
            return Buffer(self._home, memory)
        # The collector finalizes in any order. If the allocator went first, buffers that are
        # dropped along with it would be reported as leaks.
        token, table, release = _lifetimes.next_token(), _lifetimes.memory, api.Handle_Release
        table[token] = self
        count = ffi.gc(memory.opaque, lambda handle: (release(handle), table.pop(token)))
        return Buffer(self._home, memory, count=count)

    def stats(self) -> AllocatorStats:
        """The current statistics."""
        stats = describe("SE_AllocatorStats", api.Allocator_GetStats, self._handle)
        return from_struct(AllocatorStats, stats)

    def reset_peak(self) -> None:
        """Lowers both peaks to the current values, and `largest_allocation` to 0."""
        check(api.Allocator_ResetPeak(self._handle))

    def set_limit(self, limit: int | None) -> None:
        """Changes the cap; None or 0 removes it. Live buffers stay."""
        check(api.Allocator_SetLimit(self._handle, unsigned(limit or 0, "limit")))

    def trim(self, keep_bytes: int = 0) -> int:
        """Gives idle regions back until at most `keep_bytes` are reserved; returns their bytes."""
        keep = unsigned(keep_bytes, "keep_bytes")
        return int(output("uint64_t", api.Allocator_Trim, self._handle, keep))

    def set_pressure_hook(self, hook: Callable[[int], object] | None) -> None:
        """Has `hook` free buffers when a request of the size that it gets is about to fail.

        It runs on the allocating thread, before the garbage collector.
        """
        expect_callable(hook, "hook", optional=True)
        kept = (NULL, NULL) if hook is None else _lifetimes.keep(_lifetimes.code, hook)
        check(api.Allocator_SetPressureHook(self._handle, _callbacks.run_pressure_hook, *kept))

    def check(self) -> int:
        """Checks guards and poison now, reports each finding, and returns their number."""
        return int(output("uint64_t", api.Allocator_Check, self._handle))

    def snapshot(self) -> Any:
        """Every region and block, as parsed JSON."""
        return json.loads(take_text(output("SE_Text*", api.Allocator_Snapshot, self._handle)))

    def _details(self) -> str:
        in_use = self.stats().bytes_in_use
        return f"{self.info.name!r} of {self._home.device.name}, {in_use} bytes in use"


def _stream_handle(stream: object) -> CData:
    # Streams allocate, so their module imports this one. The runtime checks the handle's kind.
    if not isinstance(stream, Handle):
        raise wrong_type(stream, "stream", "of type Stream")
    return ffi.cast("SE_Stream*", stream._handle)
