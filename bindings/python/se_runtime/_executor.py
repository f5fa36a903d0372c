"""Executors: a device that has been opened."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import _declarations as c
from . import _dlpack, _lifetimes
from ._allocator import Allocator, AllocatorOptions, AllocatorRequest
from ._arguments import (
    HostMemory,
    c_string,
    choice,
    expect,
    expect_callable,
    host_memory,
    nanoseconds,
    pointer,
    unsigned,
    wrong_type,
)
from ._buffer import SLICE, Buffer, Home, Layout
from ._callbacks import run_report_handler
from ._commands import CommandBuffer
from ._declarations import ffi
from ._dtypes import DType
from ._event import Event, Timer
from ._execution import StreamPool
from ._handle import Handle
from ._kernel import Module
from ._native import CData, address, api, check, describe, new_struct, output
from ._stream import Stream, no_buffer_error
from ._values import (
    AllocatorStats,
    Check,
    DeviceInfo,
    MemoryKind,
    MemoryUsage,
    Priority,
    Report,
    check_bits,
    from_struct,
)
from ._waits import polled, wait


def open(
    device: str | DeviceInfo | None = None,
    *,
    memory_limit: int | None = None,
    checks: Check | str | None = None,
    on_report: Callable[[Report], object] | None = None,
    trace: str | os.PathLike[str] | None = None,
    device_allocator: AllocatorOptions | None = None,
    pinned_allocator: AllocatorOptions | None = None,
) -> Executor:
    """Opens a device, such as "cuda:1", and reserves no memory.

    The defaults of `device`, `memory_limit`, `checks` and `trace` (a file for the timeline) are
    the settings SE_DEVICE, SE_MEMORY_LIMIT, SE_CHECK and SE_TRACE. The findings of checks go to
    `on_report`, or else to standard error.
    """
    expect_callable(on_report, "on_report", optional=True)
    device_options = device_allocator or AllocatorOptions()
    if memory_limit is not None:
        limit = unsigned(memory_limit, "memory_limit")
        device_options = dataclasses.replace(device_options, limit=limit)
    device_request = AllocatorRequest(device_options, MemoryKind.DEVICE)
    pinned_request = AllocatorRequest(pinned_allocator or AllocatorOptions(), MemoryKind.PINNED)
    entry = api.Executor_Open  # loads the library, which may fail, before anything is kept
    options = new_struct(
        "SE_ExecutorOptions",
        device=c_string(device.name if isinstance(device, DeviceInfo) else device, "device"),
        trace_path=c_string(None if trace is None else os.fsdecode(trace), "trace"),
        checks=check_bits(checks),
        client=_lifetimes.start_client(),
        device_allocator=device_request.hand_over(),
        pinned_allocator=pinned_request.hand_over(),
    )
    if on_report is not None:
        options.on_report = run_report_handler
        options.user_data, options.destructor = _lifetimes.keep(_lifetimes.code, on_report)
    return Executor(output("SE_Executor*", entry, options))


def _import_options(label: str | None, owner: object) -> CData:
    options = new_struct("SE_ImportOptions", label=c_string(label, "label"))
    if owner is not None:
        options.destructor_data, options.destructor = _lifetimes.keep(_lifetimes.memory, owner)
    return options


class Executor(Handle):
    """An open device, with an `allocator` of device memory and a `pinned_allocator` of its own.

    Buffers, events and kernels work across the executors of a device.
    """

    def __init__(self, handle: CData) -> None:
        super().__init__(handle)
        info = describe("SE_DeviceInfo", api.Executor_Describe, handle)
        self.device = from_struct(DeviceInfo, info)
        self._home = Home(self._handle, self.device)
        self.allocator = self._own_allocator(MemoryKind.DEVICE)
        self.pinned_allocator = self._own_allocator(MemoryKind.PINNED)

    def _own_allocator(self, kind: MemoryKind) -> Allocator:
        handle = output("SE_Allocator*", api.Executor_GetAllocator, self._handle, kind)
        return Allocator(handle, self._home)

    def close(self) -> None:
        """Releases the executor and its two allocators. Queued work still runs."""
        self.allocator.close()
        self.pinned_allocator.close()
        super().close()

    def _details(self) -> str:
        return f"of {self.device.name} ({self.device.description})"

    # Streams and what goes with them

    def stream(
        self,
        name: str | None = None,
        *,
        priority: Priority | str = Priority.NORMAL,
        max_pending: int | None = None,
        enqueue_timeout: float | None = None,
    ) -> Stream:
        """Makes a stream.

        With `max_pending` operations unfinished (default 2,097,152), enqueueing waits for
        `enqueue_timeout` seconds (default 10) and then raises ResourceExhaustedError.
        """
        options = new_struct(
            "SE_StreamOptions",
            name=c_string(name, "name"),
            priority=choice(priority, Priority, "priority"),
            max_pending=unsigned(max_pending or 0, "max_pending"),
            # Zero would mean the default.
            enqueue_timeout_ns=0 if enqueue_timeout is None else nanoseconds(enqueue_timeout) or 1,
        )
        return Stream(output("SE_Stream*", api.Stream_Create, self._handle, options), self)

    def stream_pool(
        self, name: str | None = None, *, max_idle: int | None = None, timed: bool = True
    ) -> StreamPool:
        """Makes a pool that keeps `max_idle` streams (default 16) of each priority.

        Without timing, operations cost less, and profiles lack `compute_ns` and `transfer_ns`.
        """
        options = new_struct(
            "SE_StreamPoolOptions",
            name=c_string(name, "name"),
            max_idle=unsigned(max_idle or 0, "max_idle", 32),
            flags=0 if timed else c.SE_STREAM_POOL_UNTIMED,
        )
        handle = output("SE_StreamPool*", api.StreamPool_Create, self._handle, options)
        return StreamPool(handle, self)

    def command_buffer(self, label: str | None = None) -> CommandBuffer:
        """Makes an empty command buffer, for any stream of this device. It needs ABI 1.1."""
        options = new_struct("SE_CommandBufferOptions", label=c_string(label, "label"))
        handle = output("SE_CommandBuffer*", api.CommandBuffer_Create, self._handle, options)
        return CommandBuffer(handle, self._home)

    def event(self) -> Event:
        """Makes an event for `Stream.record`."""
        return Event(output("SE_Event*", api.Event_Create, self._handle))

    def timer(self) -> Timer:
        """Makes a timer for `Stream.start_timer`."""
        return Timer(output("SE_Timer*", api.Timer_Create, self._handle))

    def synchronize(self, timeout: float | None = None) -> None:
        """Waits for all the executor's streams, and raises the failure of the oldest failed one."""
        wait(functools.partial(api.Executor_SynchronizeAll, self._handle), timeout)
        _lifetimes.drop_finished()

    async def synchronize_async(self) -> None:
        """`synchronize` for asyncio."""
        await polled(self.synchronize)

    def flush_trace(self) -> None:
        """Writes out the timeline of the work that has finished, if there is one."""
        check(api.Executor_FlushTrace(self._handle))

    # Memory

    def allocate(self, size: int, *, label: str | None = None, alignment: int = 0) -> Buffer:
        """Gives `size` bytes of device memory with undefined contents, ready for any stream."""
        return self.allocator.allocate(size, label=label, alignment=alignment)

    def allocate_pinned(self, size: int, *, label: str | None = None, alignment: int = 0) -> Buffer:
        """As `allocate`, for host memory that the device reaches by DMA."""
        return self.pinned_allocator.allocate(size, label=label, alignment=alignment)

    def create_allocator(
        self, options: AllocatorOptions | None = None, *, kind: MemoryKind | str = MemoryKind.DEVICE
    ) -> Allocator:
        """Makes a further allocator."""
        request = AllocatorRequest(options or AllocatorOptions(), choice(kind, MemoryKind, "kind"))
        handle = output("SE_Allocator*", api.Allocator_Create, self._handle, request.hand_over())
        return Allocator(handle, self._home)

    def memory_stats(self) -> AllocatorStats:
        """The statistics of `allocator`."""
        return self.allocator.stats()

    def memory_usage(self) -> MemoryUsage:
        """The free and total memory of the whole device."""
        free = ffi.new("uint64_t*")
        total = output("uint64_t", api.Executor_MemoryUsage, self._handle, free)
        return MemoryUsage(free[0], total)

    def copy(self, destination: Buffer | HostMemory, source: Buffer | HostMemory) -> None:
        """As `Stream.copy`, but at once. It is not ordered against any stream."""
        if isinstance(destination, Buffer):
            target = destination._to_write("the destination")
            if isinstance(source, Buffer):
                check(api.Executor_Copy(self._handle, target, source._memory))
            else:
                host = host_memory(source, "the source")
                check(api.Executor_CopyFromHost(self._handle, target, host, len(host)))
        elif isinstance(source, Buffer):
            host = host_memory(destination, "the destination", writable=True)
            check(api.Executor_CopyToHost(self._handle, host, len(host), source._memory))
        else:
            raise no_buffer_error()

    # Kernels

    def load_module(self, format: str, data: str | os.PathLike[str] | HostMemory) -> Module:
        """Loads code in one of `device.module_formats`: text, bytes, or the file at a `Path`.

        It compiles if need be, and the compiler's log is in the error.
        """
        if isinstance(data, os.PathLike):
            data = os.fsencode(data) if format == c.SE_FORMAT_HOST_PATH else Path(data).read_bytes()
        elif isinstance(data, str):
            data = data.encode(errors="surrogateescape")
        code = host_memory(data, "the module")
        name = c_string(format, "format")
        handle = output("SE_Module*", api.Module_Load, self._handle, name, code, len(code))
        return Module(handle, format)

    # Foreign work

    def from_dlpack(self, array: Any, *, stream: Stream | None = None) -> Buffer:
        """Shares the memory of a dense, row-major array of this device or of the host.

        The buffer has the array's shape and dtype, and keeps it alive. A CUDA array is ready in
        the order of `stream`; without one, this waits for the producer's work.
        """
        if not hasattr(array, "__dlpack__"):
            raise wrong_type(array, "array", "an object with __dlpack__")
        if stream is not None:
            expect(stream, Stream, "stream")
        kinds = array.__dlpack_device__()[0], self.device.dlpack_device_type
        if kinds != (_dlpack.CUDA, _dlpack.CUDA):
            return self._import_capsule(_dlpack.ask_for_capsule(array, None))

        ordered = stream or self.stream("from_dlpack")
        with ordered.section() as native:
            pass  # a producer that refuses must not fail the stream
        buffer = self._import_capsule(_dlpack.ask_for_capsule(array, native))
        # The producer has made the native stream wait. This makes that a use of the buffer.
        with ordered.section(buffer, label="from_dlpack"):
            pass
        if stream is None:
            ordered.synchronize()
        return buffer

    def _import_capsule(self, capsule: object) -> Buffer:
        memory, info = ffi.new(SLICE), new_struct("SE_TensorInfo")
        tensor, flags = _dlpack.unwrap(capsule)
        flags |= c.SE_TENSOR_READ_ONLY
        check(api.Memory_ImportDLPack(self._handle, tensor, flags, memory, info))
        layout = Layout(
            DType(info.type_code, info.type_bits, info.type_lanes or 1),
            tuple(info.shape[axis] for axis in range(info.rank)),
            bool(info.flags & c.SE_TENSOR_READ_ONLY),
        )
        return Buffer(self._home, memory, layout)

    def pin(self, memory: HostMemory, *, label: str | None = None) -> Buffer:
        """Makes a pinned buffer of writable, C-contiguous host memory, and keeps that alive."""
        host = host_memory(memory, "the memory", writable=True)
        kind = MemoryKind.PINNED
        return self.import_memory(address(host), len(host), kind=kind, owner=host, label=label)

    def import_memory(
        self,
        native: int,
        size: int,
        *,
        offset: int = 0,
        kind: MemoryKind | str = MemoryKind.DEVICE,
        owner: object = None,
        label: str | None = None,
    ) -> Buffer:
        """Wraps memory that the vendor's API knows, and keeps `owner` alive while it is used."""
        described = new_struct(
            "SE_NativeMemory",
            handle=pointer(native, "native"),
            offset=unsigned(offset, "offset"),
            size=unsigned(size, "size"),
            kind=choice(kind, MemoryKind, "kind"),
        )
        memory = ffi.new(SLICE)
        check(api.Memory_Import(self._handle, described, _import_options(label, owner), memory))
        return Buffer(self._home, memory)

    def import_stream(
        self, native: Any, *, owner: object = None, name: str | None = None
    ) -> Stream:
        """Wraps a native stream: a handle, or an object with `__cuda_stream__`, which is kept."""
        if hasattr(native, "__cuda_stream__"):
            owner = native, owner
            native = native.__cuda_stream__()[1] or _dlpack.LEGACY_CUDA_STREAM
        arguments = self._handle, pointer(native, "native"), _import_options(name, owner)
        return Stream(output("SE_Stream*", api.Stream_Import, *arguments), self)

    def import_event(self, native: int, *, owner: object = None, label: str | None = None) -> Event:
        """Makes an event of what a native one stands for now."""
        arguments = self._handle, pointer(native, "native"), _import_options(label, owner)
        return Event(output("SE_Event*", api.Event_Import, *arguments))

    def native_context(self) -> int:
        """The vendor's context, such as a CUcontext. It lasts as long as the executor."""
        return address(output("void*", api.Executor_GetNativeContext, self._handle))

    def extension(self, name: str) -> tuple[int, int]:
        """The addresses of a vendor's own table, and of the device to call it with."""
        table, raw_name = ffi.new("void**"), c_string(name, "name")
        device = output("void*", api.Executor_GetExtension, self._handle, raw_name, table)
        return address(table[0]), address(device)
