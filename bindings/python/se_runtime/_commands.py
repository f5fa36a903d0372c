"""Command buffers: work that is recorded once and submitted many times."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from . import _declarations as c
from . import _lifetimes
from ._arguments import HostMemory, c_string, choice, expect, expect_callable, unsigned, wrong_type
from ._buffer import SLICE, Buffer, Home, Use, fill_arguments, split_uses, use_fields
from ._callbacks import run_recorded_function
from ._declarations import ffi
from ._errors import Cause, Error
from ._handle import Handle
from ._kernel import Kernel, LocalMemory, launch_arguments, scalar_bytes
from ._native import CData, address, api, check, describe, new_struct, output
from ._values import CommandBufferInfo, MemoryKind, from_struct

if TYPE_CHECKING:
    from ._stream import Stream


class Slot(Buffer):
    """Stands for memory that each submission binds. Only its command buffer's commands can use it.

    It can be sliced and viewed, but has no contents, label or `info`.
    """

    def free(self) -> None:
        """Lets go of the slot, with its slices and views. Recorded commands keep it."""
        ffi.release(self._count)

    def _probe(self) -> None:
        check(api.Handle_Retain(self._memory.opaque))
        check(api.Handle_Release(self._memory.opaque))

    def _details(self) -> str:
        return f"of {self.size} bytes on {self.device.name}"


class _Submissions:
    """Brings the exceptions of recorded host functions to the streams that they have failed.

    A host function is not told which submission runs it. So every unfinished one holds the
    exception, and passes it to its stream if it ends with that failure.
    """

    def __init__(self) -> None:
        self._unfinished: dict[int, list[Cause]] = {}

    def add_cause(self, cause: Cause) -> None:
        for causes in self._unfinished.copy().values():
            causes.append(cause)

    @contextlib.contextmanager
    def watching(self, stream: Stream) -> Iterator[None]:
        """The block makes one submission to the stream."""
        token, backlog = _lifetimes.next_token(), stream._backlog
        causes = self._unfinished[token] = []

        def finish(error: Error | None) -> None:
            for cause in causes:
                if error is not None and error.__cause__ is cause.exception:
                    backlog.add_cause(cause)
            self._unfinished.pop(token, None)

        try:
            yield
            stream.add_callback(finish)
        except BaseException:
            self._unfinished.pop(token, None)
            raise


class CommandBuffer(Handle):
    """Work that is recorded and checked once, then passed to `Stream.submit` any number of times.

    `copy`, `fill`, `launch` and `call` record what the stream's methods would enqueue, and give
    the command's number. A command follows those in `after` and, unless it is `independent`, the
    one that was recorded before it. Its buffers, kernel and function are kept alive.
    """

    def __init__(self, handle: CData, home: Home) -> None:
        super().__init__(handle)
        self._home = home
        # The handles of the slots in their order, and of those that must not be read-only.
        self._slots: list[int] = []
        self._written: set[int] = set()
        self._submissions = _Submissions()
        self._has_host_functions = False

    @property
    def info(self) -> CommandBufferInfo:
        """Its label, its numbers of commands and slots, and whether it is finalized."""
        info = describe("SE_CommandBufferInfo", api.CommandBuffer_Describe, self._handle)
        return from_struct(CommandBufferInfo, info)

    def slot(self, size: int, *, kind: MemoryKind | str = MemoryKind.DEVICE) -> Slot:
        """Adds a slot of `size` bytes. `Stream.submit` takes a buffer for each, in this order."""
        memory = ffi.new(SLICE)
        described = choice(kind, MemoryKind, "kind"), unsigned(size, "size")
        check(api.CommandBuffer_AddSlot(self._handle, *described, memory))
        self._slots.append(address(memory.opaque))
        return Slot(self._home, memory)

    def copy(
        self,
        destination: Buffer,
        source: Buffer,
        *,
        after: int | Iterable[int] = (),
        independent: bool = False,
        label: str | None = None,
    ) -> int:
        """Records a copy between buffers or slots. `Executor.pin` makes a buffer of an array."""
        for role, side in ("destination", destination), ("source", source):
            if not isinstance(side, Buffer):
                raise wrong_type(side, role, "a Buffer, such as Executor.pin makes of host memory")
        arguments = destination._to_write("the destination"), source._memory
        options = _command_options(label, (), after, independent)
        return self._record(api.CommandBuffer_Copy, arguments, options, [destination])

    def fill(
        self,
        destination: Buffer,
        value: float | HostMemory,
        *,
        after: int | Iterable[int] = (),
        independent: bool = False,
        label: str | None = None,
    ) -> int:
        """Records what `Stream.fill` would enqueue."""
        arguments = fill_arguments(destination, value)
        options = _command_options(label, (), after, independent)
        return self._record(api.CommandBuffer_Fill, arguments, options, [destination])

    def launch(
        self,
        kernel: Kernel,
        *arguments: object,
        groups: int | Sequence[int],
        group_size: int | Sequence[int] = 1,
        uses: Iterable[Buffer | Use] = (),
        after: int | Iterable[int] = (),
        independent: bool = False,
        label: str | None = None,
    ) -> int:
        """Records what `Stream.launch` would enqueue. `set_scalar` changes its scalars later."""
        raw = launch_arguments(kernel, arguments, groups, group_size)
        uses = tuple(uses)
        options = _command_options(label, uses, after, independent)
        return self._record(api.CommandBuffer_Launch, raw, options, _written(*arguments, *uses))

    def call(
        self,
        function: Callable[..., object],
        *arguments: object,
        uses: Iterable[Buffer | Use] = (),
        after: int | Iterable[int] = (),
        independent: bool = False,
        label: str | None = None,
    ) -> int:
        """Records what `Stream.call` would enqueue.

        The function runs once for each submission, at the same time if they are on several
        streams. If it refers to this command buffer, only `close` releases the two.
        """
        expect_callable(function, "function", optional=False)
        plain, uses = split_uses(arguments, uses)
        if any(isinstance(each, Slot) for each in plain):
            raise TypeError(
                "a host function is not told what a slot is bound to; "
                "record a copy between the slot and a pinned buffer, and pass that"
            )
        options = _command_options(label, uses, after, independent)
        token, destructor = _lifetimes.keep(_lifetimes.code, (function, plain, self._submissions))
        options.destructor, options.destructor_data = destructor, token
        self._has_host_functions = True
        raw = run_recorded_function, token
        return self._record(api.CommandBuffer_HostFunction, raw, options, _written(*uses))

    def finalize(self) -> None:
        """Ends the recording. With the check for races, reports conflicts that nothing orders."""
        check(api.CommandBuffer_Finalize(self._handle))

    def set_scalar(self, command: int, argument: int, value: object) -> None:
        """Gives a launch's scalar argument a new value, for the submissions that follow.

        `argument` counts from 0. The value is a scalar of NumPy or ctypes, or bytes, and must have
        the size of the recorded one.
        """
        place = unsigned(command, "command", 32), unsigned(argument, "argument", 32)
        if isinstance(value, (Buffer, Use, LocalMemory)):
            raise wrong_type(value, "value", "a scalar (a slot stands for a buffer that changes)")
        scalar = scalar_bytes(value, "value")
        check(api.CommandBuffer_SetScalar(self._handle, *place, scalar, len(scalar)))

    def _record(
        self, entry: CData, arguments: Sequence[object], options: CData, written: list[Buffer]
    ) -> int:
        number: int = output("uint32_t", entry, self._handle, *arguments, options)
        slots = (each for each in written if isinstance(each, Slot))
        self._written.update(address(slot._memory.opaque) for slot in slots)
        return number

    def _submit(self, stream: Stream, bindings: Sequence[Buffer], options: CData) -> None:
        slices = [expect(each, Buffer, "a binding")._memory[0] for each in bindings]
        # The runtime refuses a wrong number of bindings.
        for number, (slot, binding) in enumerate(zip(self._slots, bindings, strict=False)):
            if slot in self._written:
                binding._to_write(f"binding {number}, which a command writes,")
        raw = ffi.new("SE_DeviceMemoryBase[]", slices)
        watched = self._has_host_functions
        with self._submissions.watching(stream) if watched else contextlib.nullcontext():
            check(api.Stream_Submit(stream._handle, self._handle, raw, len(slices), options))

    def _details(self) -> str:
        info = self.info
        name = f"{info.label!r} " if info.label else ""
        state = "finalized" if info.is_final else "recording"
        return f"{name}of {info.command_count} commands and {info.slot_count} slots, {state}"


def _written(*arguments: object) -> list[Buffer]:
    uses = (each for each in arguments if isinstance(each, Use))
    return [use.buffer for use in uses if use.access == c.SE_ACCESS_WRITE]


def _command_options(
    label: str | None, uses: Sequence[Buffer | Use], after: int | Iterable[int], independent: bool
) -> CData:
    earlier = after if isinstance(after, Iterable) else [after]
    numbers = [unsigned(number, "a command in after", 32) for number in earlier]
    return new_struct(
        "SE_CommandOptions",
        label=c_string(label, "label"),
        uses=ffi.new("SE_BufferUse[]", [use_fields(use) for use in uses]),
        use_count=len(uses),
        after=ffi.new("uint32_t[]", numbers),
        after_count=len(numbers),
        flags=c.SE_COMMAND_INDEPENDENT if independent else 0,
    )
