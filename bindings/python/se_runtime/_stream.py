"""Streams and their operations."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from . import _declarations as c
from . import _dlpack, _lifetimes
from ._arguments import (
    HostMemory,
    c_string,
    choice,
    expect,
    expect_callable,
    host_memory,
    unsigned,
    wrong_type,
)
from ._backlog import Backlog, Mark
from ._buffer import SLICE, Buffer, Use, fill_arguments, split_uses, use_fields
from ._callbacks import run_host_function
from ._commands import CommandBuffer
from ._declarations import ffi
from ._errors import Code, Error, code_and_message
from ._event import Event, Timer
from ._fast_copies import DECLINED, fast_copies
from ._handle import Lease, Work
from ._kernel import Kernel, launch_arguments
from ._lifetimes import memory as borrowed
from ._lifetimes import next_token
from ._native import NULL, CData, address, api, check, describe, new_struct, output, take_error
from ._values import StreamInfo, from_struct
from ._waits import Attempt, wait

if TYPE_CHECKING:
    from ._executor import Executor

# A stream that nobody waits for sorts its loans out this often.
_MOST_LOANS = 1024


def _op_options(label: str | None, uses: Sequence[Buffer | Use] = (), flags: int = 0) -> CData:
    if label is None and not uses and not flags:
        return new_struct("SE_OpOptions")
    return new_struct(
        "SE_OpOptions",
        label=c_string(label, "label"),
        uses=ffi.new("SE_BufferUse[]", [use_fields(use) for use in uses]),
        use_count=len(uses),
        flags=flags,
    )


def no_buffer_error() -> TypeError:
    return TypeError("a copy needs a Buffer as its destination, its source or both")


class Stream(Work):
    """Runs operations in order, while the caller goes on.

    Bad arguments are refused at once and leave the stream healthy. The first operation that fails
    fails the stream for good: the rest are skipped, and every wait raises that failure. A `label`
    names an operation in errors and in the timeline.
    """

    _ENTRY_PREFIX = "Stream"

    def __init__(self, handle: CData, executor: Executor) -> None:
        super().__init__(handle)
        self.executor = executor
        self._backlog = Backlog()
        self._number = address(handle)
        self._copy_buffer, self._copy_from_host, self._copy_to_host = fast_copies()
        self._cuda_lease: Lease | None = None

    @property
    def info(self) -> StreamInfo:
        """Its name, priority and number of pending operations."""
        return from_struct(StreamInfo, describe("SE_StreamInfo", api.Stream_Describe, self._handle))

    @property
    def error(self) -> Error | None:
        """The stream's failure, as far as it is known by now."""
        status = api.Stream_Status(self._handle)
        return take_error(status) if status else None

    def allocate(self, size: int, *, label: str | None = None, alignment: int = 0) -> Buffer:
        """Gives device memory that is ready in this stream's order; others must wait for it."""
        return self.executor.allocator.allocate(size, label=label, alignment=alignment, stream=self)

    def allocate_temporary(
        self, count: int, element_size: int = 1, *, label: str | None = None
    ) -> Buffer:
        """As `allocate`, for scratch memory that counts towards an execution's profile."""
        sizes = unsigned(count, "count"), unsigned(element_size, "element_size")
        memory = ffi.new(SLICE)
        check(api.Stream_AllocateTemporary(self._handle, *sizes, c_string(label, "label"), memory))
        return self.executor.allocator._adopt(memory)

    def copy(
        self,
        destination: Buffer | HostMemory,
        source: Buffer | HostMemory,
        *,
        label: str | None = None,
    ) -> None:
        """Copies between two things with the same number of bytes, and keeps both alive.

        One is a buffer. The other is a buffer of any device, or C-contiguous host memory with the
        buffer protocol, which must be left alone until the copy has finished.
        """
        if label is not None:
            return self._copy(destination, source, label)

        # The short way, written out because each further call would add a tenth to its time.
        to_buffer = type(destination) is Buffer
        if to_buffer and destination._layout.read_only:
            status = DECLINED
        elif to_buffer and type(source) is Buffer:
            status = self._copy_buffer(self._number, destination._address, source._address)
        elif to_buffer or type(source) is Buffer:
            host: HostMemory = source if to_buffer else destination
            token = next_token()
            try:
                borrowed[token] = view = memoryview(host)
            except TypeError:
                status = DECLINED
            else:
                if to_buffer:
                    status = self._copy_from_host(self._number, destination._address, view, token)
                else:
                    status = self._copy_to_host(self._number, view, source._address, token)
                if status:
                    borrowed.pop(token, None)
                else:
                    (loans := self._backlog.loans).append(token)
                    if len(loans) >= _MOST_LOANS:
                        self._backlog.mark()
        else:
            status = DECLINED

        if status == DECLINED:
            self._copy(destination, source, None)
        elif status:
            raise take_error(ffi.cast("SE_Status*", status))

    def _copy(self, destination: object, source: object, label: str | None) -> None:
        options = _op_options(label)
        if isinstance(destination, Buffer):
            target = destination._to_write("the destination")
            if isinstance(source, Buffer):
                return check(api.Stream_Copy(self._handle, target, source._memory, options))
            host = host_memory(source, "the source")
            entry, arguments = api.Stream_CopyFromHost, (target, host, len(host))
        elif isinstance(source, Buffer):
            host = host_memory(destination, "the destination", writable=True)
            entry, arguments = api.Stream_CopyToHost, (host, len(host), source._memory)
        else:
            raise no_buffer_error()
        options.destructor_data, options.destructor = _lifetimes.keep(borrowed, host)
        check(entry(self._handle, *arguments, options))
        self._backlog.loans.append(address(options.destructor_data))
        if len(self._backlog.loans) >= _MOST_LOANS:
            self._backlog.mark()

    def send_recv_local(self, send: Buffer, recv: Buffer, *, label: str | None = None) -> None:
        """Copies `send` to `recv`, which must both be on the stream's device."""
        source = expect(send, Buffer, "send")._memory
        target = expect(recv, Buffer, "recv")._to_write("recv")
        options = _op_options(label)
        check(api.Stream_EnqueueOnDeviceSendRecvLocal(self._handle, source, target, options))

    def fill(
        self, destination: Buffer, value: float | HostMemory, *, label: str | None = None
    ) -> None:
        """Sets each element to a number, or repeats a pattern of 1, 2 or 4 bytes.

        On plain bytes, a NumPy scalar is a pattern: `fill(x, numpy.float32(1))`.
        """
        check(
            api.Stream_Fill(self._handle, *fill_arguments(destination, value), _op_options(label))
        )

    def launch(
        self,
        kernel: Kernel,
        *arguments: object,
        groups: int | Sequence[int],
        group_size: int | Sequence[int] = 1,
        uses: Iterable[Buffer | Use] = (),
        label: str | None = None,
    ) -> None:
        """Runs a kernel on a grid of workgroups, in up to three dimensions.

        An argument is a buffer, `read` or `write` of one, `LocalMemory`, or a scalar: one of NumPy
        or ctypes, or bytes. `uses` names the buffers that the kernel reaches in other ways.
        """
        raw = launch_arguments(kernel, arguments, groups, group_size)
        check(api.Stream_Launch(self._handle, *raw, _op_options(label, tuple(uses))))

    def call(
        self,
        function: Callable[..., object],
        *arguments: object,
        uses: Iterable[Buffer | Use] = (),
        label: str | None = None,
    ) -> None:
        """Runs `function(*arguments)` as a host function: on a runtime thread, holding the stream.

        It may block. An exception fails the stream, and becomes the `__cause__` of the error.
        Buffers among the arguments, which may be in `read` or `write`, count as `uses`.
        """
        expect_callable(function, "function", optional=False)
        plain, uses = split_uses(arguments, uses)
        options = _op_options(label, uses)
        token, destructor = _lifetimes.keep(_lifetimes.code, (function, plain, self._backlog))
        options.destructor, options.destructor_data = destructor, token
        check(api.Stream_EnqueueHostFunction(self._handle, run_host_function, token, options))

    def submit(
        self,
        commands: CommandBuffer,
        *bindings: Buffer,
        uses: Iterable[Buffer | Use] = (),
        label: str | None = None,
    ) -> None:
        """Enqueues a finalized command buffer of this device, with a buffer for each of its slots.

        A binding has its slot's kind and size. The label defaults to the command buffer's.
        """
        options = _op_options(label, tuple(uses))
        expect(commands, CommandBuffer, "commands")._submit(self, bindings, options)

    def record(self, event: Event | None = None) -> Event:
        """Makes an event, by default a new one, stand for the work so far."""
        event = self.executor.event() if event is None else expect(event, Event, "event")
        event._record(self._handle, self._backlog.mark())
        return event

    def wait(
        self, awaited: Event | Stream, *, order_only: bool = False, label: str | None = None
    ) -> None:
        """Holds later work back for an event's latest record, or another stream's work so far.

        Its failure passes to this stream, unless the wait is for the order only.
        """
        if not isinstance(awaited, (Event, Stream)):
            raise wrong_type(awaited, "what is awaited", "an Event or a Stream")
        entry = api.Stream_WaitEvent if isinstance(awaited, Event) else api.Stream_WaitStream
        options = _op_options(label, flags=c.SE_OP_ORDER_ONLY if order_only else 0)
        check(entry(self._handle, awaited._handle, options))
        if not order_only:
            for mark in awaited._marks():
                mark.backlog.add_waiter(self._backlog)

    def synchronize(self, timeout: float | None = None) -> None:
        """Waits for the work so far, and raises its failure.

        After `timeout` seconds it raises a TimeoutError that names the work, which goes on.
        """
        mark = self._backlog.mark()
        wait(functools.partial(api.Stream_Synchronize, self._handle), timeout, self._resume_wait)
        mark.reached()

    def _resume_wait(self) -> Attempt:
        # On the stream itself, each slice would also wait for what other threads have added.
        try:
            return functools.partial(api.Event_Synchronize, self.record()._handle)
        except Error:  # the executor is closed
            return functools.partial(api.Stream_Synchronize, self._handle)

    def abort(self, message: str | None = None, code: Code | str = Code.ABORTED) -> None:
        """Fails the stream, unless it has failed. Work that the device has may still run."""
        status = choice(code, Code, "code")
        check(api.Stream_Abort(self._handle, status, c_string(message, "message")))

    def is_same_shared_memory_location(self, other: Stream) -> bool:
        """Tells whether both streams see the same device memory."""
        handles = self._handle, expect(other, Stream, "other")._handle
        return bool(output("uint32_t", api.Stream_IsSameSharedMemoryLocation, *handles))

    def start_timer(self, timer: Timer) -> None:
        """Enqueues the start of a timer."""
        check(api.Stream_StartTimer(self._handle, expect(timer, Timer, "timer")._handle))
        timer._stopped_at = None

    def stop_timer(self, timer: Timer) -> None:
        """Enqueues the stop of a timer that this stream has started."""
        check(api.Stream_StopTimer(self._handle, expect(timer, Timer, "timer")._handle))
        timer._stopped_at = self._backlog.mark()

    @contextlib.contextmanager
    def timed(self) -> Iterator[Timer]:
        """Gives a new timer, which measures the work that the `with` block enqueues."""
        timer = self.executor.timer()
        self.start_timer(timer)
        try:
            yield timer
        finally:
            self.stop_timer(timer)

    @contextlib.contextmanager
    def section(
        self, *uses: Buffer | Use, label: str | None = None, timeout: float | None = None
    ) -> Iterator[int | None]:
        """Gives the native stream, for the `with` block to put foreign work on `uses` into it.

        It first waits until the earlier work has reached that stream. On a device without one, it
        waits for the work itself and gives None. An exception in the block fails the stream.
        """
        options = _op_options(label, uses)
        section, native = ffi.new("SE_Section**"), ffi.new("void**")
        begin = functools.partial(api.Stream_BeginSection, self._handle, options)
        wait(lambda left: begin(left, section, native), timeout)
        try:
            yield address(native[0]) or None
        except BaseException as exception:
            api.Status_Release(api.Section_End(section[0], *code_and_message(exception)))
            raise
        check(api.Section_End(section[0], c.SE_OK, NULL))

    def export(self) -> Lease:
        """Lends the native stream. From now on, events and waits cover foreign work in it too.

        Foreign work does not wait for what the runtime is holding back; `section` does that.
        """
        native = ffi.new("void**")
        return Lease(output("SE_Lease*", api.Stream_Export, self._handle, native), native[0])

    @property
    def __cuda_stream__(self) -> Callable[[], tuple[int, int]]:
        """CUDA's stream protocol, which exports the stream. Other devices lack the attribute."""
        if self.executor.device.dlpack_device_type != _dlpack.CUDA:
            raise AttributeError(f"{self.executor.device.name} is no CUDA device")

        def version_and_handle() -> tuple[int, int]:
            self._cuda_lease = lease = self.export()
            return 0, lease.native or 0

        return version_and_handle

    def close(self) -> None:
        """Releases the stream, or returns it to its pool. Its queued work still runs."""
        self._cuda_lease = None
        super().close()

    def _marks(self) -> Sequence[Mark]:
        return [self._backlog.mark()]

    def _details(self) -> str:
        info = self.info
        return f"{info.name!r} on {info.device}, {info.pending} pending"
