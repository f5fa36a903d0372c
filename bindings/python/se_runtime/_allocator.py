"""Allocators and their options."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from . import _callbacks, _core
from . import _declarations as c
from ._arguments import c_string, expect, expect_callable, nanoseconds, unsigned, wrong_type
from ._buffer import Buffer, Home
from ._core import Count, Loan
from ._handle import Handle
from ._native import END_LOAN, NULL, CData, api, check, new_struct, output, text
from ._pressure import allocate
from ._spellings import Size, read_checks, read_size, read_strategy, read_switch
from ._values import AllocatorInfo, AllocatorStats, Check, MemoryKind, Strategy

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
    Both may be texts such as "4G". A request under pressure waits `pressure_timeout` seconds for
    pending frees. `numa_node` and `lock_pages` are for pinned memory. The two visitors get each
    region's address, NUMA node and size; the first two may be None.
    """

    name: str | None = None
    strategy: Strategy | str = Strategy.DEFAULT
    checks: Check | str | bool | None = None
    limit: Size | None = None
    region_size: Size | None = None
    pressure_timeout: float | None = None
    numa_node: int | None = None
    lock_pages: bool = False
    source: Source | None = None
    on_allocate: Callable[[int | None, int | None, int], object] | None = None
    on_free: Callable[[int | None, int | None, int], object] | None = None


def allocator_request(
    options: AllocatorOptions, kind: MemoryKind
) -> tuple[CData, tuple[Loan, ...]]:
    """The SE_AllocatorOptions, and the hooks that go with them."""
    expect(options, AllocatorOptions, "an allocator's options")
    source, node, timeout = options.source, options.numa_node, options.pressure_timeout
    expect_callable(options.on_allocate, "on_allocate", optional=True)
    expect_callable(options.on_free, "on_free", optional=True)
    for method in ("allocate", "free") if source is not None else ():
        expect_callable(getattr(source, method, None), f"source.{method}", optional=False)
    struct = new_struct(
        "SE_AllocatorOptions",
        name=c_string(options.name, "name"),
        kind=kind,
        strategy=read_strategy(options.strategy),
        checks=read_checks(options.checks, Check.ALL ^ Check.RACES),
        numa_node=0 if node is None else unsigned(node, "numa_node", 31) + 1,
        flags=c.SE_ALLOCATOR_LOCK_PAGES if read_switch(options.lock_pages, "lock_pages") else 0,
        limit=read_size(options.limit, "limit", off=c.SE_NO_LIMIT),
        region_size=read_size(options.region_size, "region_size"),
        # Zero would mean the default.
        pressure_timeout_ns=0 if timeout is None else nanoseconds(timeout) or 1,
        source_allocate=NULL if source is None else _callbacks.run_source_allocate,
        source_free=NULL if source is None else _callbacks.run_source_free,
        on_allocate=NULL if options.on_allocate is None else _callbacks.run_on_allocate,
        on_free=NULL if options.on_free is None else _callbacks.run_on_free,
    )
    if source is not None:
        loan = Loan(_core.SOURCE, options)
    elif options.on_free is not None:
        loan = Loan(_core.VISITOR, options)
    elif options.on_allocate is not None:
        loan = Loan(_core.HOOK, options)
    else:
        return struct, ()
    struct.user_data = loan
    struct.destructor = END_LOAN
    return struct, (loan,)


class Allocator(Handle):
    """Gives buffers of one kind of memory. Before it refuses, it runs the garbage collector."""

    def __init__(self, handle: Count, home: Home) -> None:
        super().__init__(handle)
        self._home = home._replace(pressure_hook=[])
        self._finds_leaks = Check.LEAKS in self.info.checks

    @property
    def info(self) -> AllocatorInfo:
        """Its name, kind, strategy and checks."""
        return self._describe(AllocatorInfo, api.Allocator_Describe)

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
                stream=0 if stream is None else _stream_handle(stream),
            )
        arguments = self._handle, unsigned(size, "size"), options
        return self._allocate(api.Allocator_Allocate, arguments)

    def _allocate(self, entry: Any, arguments: tuple[object, ...]) -> Buffer:
        count = allocate(self._handle, entry, arguments)
        if self._finds_leaks:
            # If the allocator went first, buffers that are dropped along with it would be leaks.
            count.parent = self._handle
        return Buffer(self._home, count)

    def stats(self) -> AllocatorStats:
        """The current statistics."""
        return self._describe(AllocatorStats, api.Allocator_GetStats)

    def reset_peak(self) -> None:
        """Lowers both peaks to the current values, and `largest_allocation` to 0."""
        check(api.Allocator_ResetPeak(self._handle))

    def set_limit(self, limit: Size | None) -> None:
        """Changes the cap; None or 0 removes it. Live buffers stay."""
        check(api.Allocator_SetLimit(self._handle, read_size(limit, "limit")))

    def trim(self, keep_bytes: Size = 0) -> int:
        """Gives idle regions back until at most `keep_bytes` are reserved; returns their bytes."""
        keep = read_size(keep_bytes, "keep_bytes")
        return output("uint64_t", api.Allocator_Trim, self._handle, keep)

    def set_pressure_hook(self, hook: Callable[[int], object] | None) -> None:
        """Has `hook` free buffers when a request of the size that it gets is about to fail.

        It runs on the allocating thread: before the garbage collector, and again if the request
        is still about to fail after that.
        """
        expect_callable(hook, "hook", optional=True)
        loan = Loan(_core.HOOK, hook)
        self._home.pressure_hook[:] = [loan]
        run = NULL if hook is None else _callbacks.run_pressure_hook
        check(api.Allocator_SetPressureHook(self._handle, run, loan, END_LOAN, giving=(loan,)))

    def check(self) -> int:
        """Checks guards and poison now, reports each finding, and returns their number."""
        return output("uint64_t", api.Allocator_Check, self._handle)

    def snapshot(self) -> Any:
        """Every region and block, as parsed JSON."""
        return json.loads(text(api.Allocator_Snapshot, self._handle))

    def _details(self) -> str:
        in_use = self.stats().bytes_in_use
        return f"{self.info.name!r} of {self._home.device.name}, {in_use} bytes in use"


def _stream_handle(stream: object) -> Count:
    # Streams allocate, so their module imports this one. The runtime checks the handle's kind.
    if not isinstance(stream, Handle):
        raise wrong_type(stream, "stream", "of type Stream")
    return stream._handle
