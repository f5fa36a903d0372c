"""Buffers, and their slices and views."""

from __future__ import annotations

import functools
import math
import numbers
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from . import _declarations as c
from . import _dlpack
from ._arguments import HostMemory, c_string, expect, host_memory, unsigned, wrong_type
from ._callbacks import this_thread
from ._declarations import ffi
from ._dtypes import BYTE, DType, fill_pattern, parse_dtype
from ._errors import FailedPreconditionError, InvalidArgumentError, UnimplementedError
from ._handle import Lease, Resource, own
from ._native import (
    NULL,
    CData,
    address,
    api,
    check,
    describe,
    holding,
    new_struct,
    output,
    take_text,
)
from ._values import DeviceInfo, MemoryInfo, MemoryKind, from_struct
from ._waits import polled, wait

if TYPE_CHECKING:
    from typing_extensions import Self

SLICE = ffi.typeof("SE_DeviceMemoryBase*")


class Home(NamedTuple):
    """What a buffer knows of its executor."""

    executor: CData
    device: DeviceInfo


class Layout(NamedTuple):
    """How Python sees a slice."""

    dtype: DType
    shape: tuple[int, ...]
    read_only: bool = False


class Buffer(Resource):
    """Device or pinned memory: a row of bytes, or a dense array after `view`.

    `x[a:b]` is a slice along the first axis. The memory is freed by `free`, at the end of a `with`
    block, or once the buffer and all its slices are dropped. That is safe at any time: it is
    reused only after the work that names it has finished.
    """

    def __init__(
        self, home: Home, memory: CData, layout: Layout | None = None, count: CData = None
    ) -> None:
        self._home = home
        self._memory = memory
        self._address = address(memory)
        self._layout = layout or Layout(BYTE, (memory.size,))
        # Shared with the slices and views.
        self._count = own(memory.opaque) if count is None else count

    @property
    def size(self) -> int:
        """The number of bytes."""
        return int(self._memory.size)

    @property
    def offset(self) -> int:
        """Where the slice begins in its buffer, in bytes."""
        return int(self._memory.offset)

    @property
    def shape(self) -> tuple[int, ...]:
        """`(size,)`, unless this is a view."""
        return self._layout.shape

    @property
    def dtype(self) -> str:
        """The name of the elements' type: "uint8", unless this is a view."""
        return self._layout.dtype.name

    @property
    def read_only(self) -> bool:
        """Whether it was imported from an array that must not be written."""
        return self._layout.read_only

    @property
    def device(self) -> DeviceInfo:
        """The device that the memory belongs to, or is pinned for."""
        return self._home.device

    @property
    def info(self) -> MemoryInfo:
        """Its kind, addresses and allocated size."""
        return from_struct(MemoryInfo, describe("SE_MemoryInfo", api.Memory_Describe, self._memory))

    @property
    def label(self) -> str:
        """The whole buffer's name in errors, reports and the timeline. It can be set."""
        return take_text(output("SE_Text*", api.Memory_GetLabel, self._memory))

    @label.setter
    def label(self, label: str) -> None:
        check(api.Memory_SetLabel(self._memory, c_string(label, "label")))

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a view of rank 0 has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return self.size > 0

    def __getitem__(self, rows: slice) -> Self:
        if not isinstance(rows, slice):
            raise TypeError(
                "a Buffer can only be sliced, as x[a:b]; "
                "to read it, use tobytes, Stream.copy or numpy.from_dlpack"
            )
        start, stop, step = rows.indices(len(self))
        if step != 1:
            raise InvalidArgumentError(f"the step is {step}; a slice must be contiguous")
        dtype, (_, *row_shape), read_only = self._layout
        count, row_size = max(stop - start, 0), dtype.size * math.prod(row_shape)
        memory = ffi.new(SLICE, self._memory[0])
        memory.offset += start * row_size
        memory.size = count * row_size
        layout = Layout(dtype, (count, *row_shape), read_only)
        return type(self)(self._home, memory, layout, self._count)

    def view(self, dtype: object, shape: int | Sequence[int] = -1) -> Self:
        """The same bytes as a dense, row-major array. One extent may be -1.

        `dtype` is a name such as "float32", or a type of NumPy or PyTorch.
        """
        element = parse_dtype(dtype)
        given = tuple(map(operator.index, shape if isinstance(shape, Sequence) else [shape]))
        known = element.size * math.prod(extent for extent in given if extent != -1)
        extents = tuple(self.size // known if n == -1 and known else n for n in given)
        fits = given.count(-1) <= 1 and element.size * math.prod(extents) == self.size
        if not fits or min(extents, default=0) < 0:
            raise InvalidArgumentError(
                f"{self.size} bytes are no array of {element.name} with the shape {given}"
            )
        if self.offset % element.size:
            raise InvalidArgumentError(f"offset {self.offset} is not aligned for {element.name}")
        layout = Layout(element, extents, self.read_only)
        return type(self)(self._home, self._memory, layout, self._count)

    def free(self) -> None:
        """Frees the buffer, once, with all its slices and views. A smaller slice cannot."""
        try:
            whole = self.info.requested_size
        except (InvalidArgumentError, FailedPreconditionError):  # freed, or the parent process's
            return
        if self.size != whole:
            raise InvalidArgumentError(
                f"a slice of {self.size} bytes cannot free its buffer of {whole}; just drop it"
            )
        ffi.release(self._count)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.free()

    def synchronize(self, timeout: float | None = None) -> None:
        """Waits for the work that names any part of the buffer, and raises its failure."""
        wait(functools.partial(api.Memory_Synchronize, self._memory), timeout)

    async def synchronize_async(self) -> None:
        """`synchronize` for asyncio."""
        await polled(self.synchronize)

    def tobytes(self) -> bytes:
        """Waits for the buffer's work, and copies its contents to the host."""
        self._make_ready()
        host = ffi.new("char[]", self.size)
        check(api.Executor_CopyToHost(self._home.executor, host, self.size, self._memory))
        return bytes(ffi.buffer(host))

    def host_view(self) -> memoryview:
        """Waits for the buffer's work, and gives its bytes in place, if the host can reach them.

        The view keeps the memory from being reused. Later work is not ordered against it.
        """
        start = self.info.host_address
        if start is None and self.size:
            raise UnimplementedError(
                f"the host cannot reach the memory of {self.device.name}; copy to pinned memory"
            )
        self._make_ready()
        leased = holding(ffi.cast("char*", start or 0), self.export())
        view = memoryview(ffi.buffer(leased, self.size) if self.size else bytearray())
        return view.toreadonly() if self.read_only else view

    def export(self) -> Lease:
        """Lends the memory to a library that uses the vendor's API. Nothing is ordered."""
        native = new_struct("SE_NativeMemory")
        lease = output("SE_Lease*", api.Memory_Export, self._memory, native)
        return Lease(lease, native.handle, native.offset, native.size)

    def __dlpack_device__(self) -> tuple[int, int]:
        kind = self.device.dlpack_device_type
        if kind == _dlpack.CPU or self.info.kind == MemoryKind.PINNED:
            return _dlpack.HOST
        if kind == 0:
            raise BufferError(
                f"DLPack has no name for the memory of {self.device.name}; copy to pinned memory"
            )
        return kind, self.device.ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Shares the memory through DLPack, after waiting for its work unless `stream` is -1."""
        target = self.__dlpack_device__() if dl_device is None else tuple(map(int, dl_device))
        is_pinned = self.info.kind == MemoryKind.PINNED
        is_on_host = is_pinned or self.device.dlpack_device_type == _dlpack.CPU
        moves = not is_on_host if target == _dlpack.HOST else target != self.__dlpack_device__()
        if moves and (copy is False or target != _dlpack.HOST):
            raise BufferError(
                f"memory of {self.device.name} cannot be shared with DLPack device {target}"
            )
        if _dlpack.wants_order(stream, target[0]) or moves or copy:
            self._make_ready()
        shared = self._copy(pinned=moves or is_pinned) if moves or copy else self
        return shared._capsule(versioned=max_version is not None and max_version[0] >= 1)

    def _capsule(self, *, versioned: bool) -> object:
        dtype, shape, read_only = self._layout
        if read_only and not versioned:
            raise BufferError("the buffer is read-only, which needs a consumer of DLPack 1.0")
        flags = c.SE_TENSOR_READ_ONLY if read_only else 0 if versioned else c.SE_TENSOR_UNVERSIONED
        info = new_struct(
            "SE_TensorInfo",
            shape=ffi.new("int64_t[]", shape),
            rank=len(shape),
            flags=flags,
            type_code=dtype.code,
            type_bits=dtype.bits,
            type_lanes=dtype.lanes,
        )
        return _dlpack.wrap(output("void*", api.Memory_ExportDLPack, self._memory, info), flags)

    def _copy(self, *, pinned: bool) -> Buffer:
        kind = MemoryKind.PINNED if pinned else MemoryKind.DEVICE
        executor = self._home.executor
        allocator = own(output("SE_Allocator*", api.Executor_GetAllocator, executor, kind))
        memory = ffi.new(SLICE)
        check(api.Allocator_Allocate(allocator, self.size, NULL, memory))
        copy = Buffer(self._home, memory, self._layout._replace(read_only=False))
        check(api.Executor_Copy(executor, memory, self._memory))
        return copy

    def _make_ready(self) -> None:
        # In a host function, the stream's order has done that, and later work cannot finish.
        if not this_thread.in_host_function:
            self.synchronize()

    def _to_write(self, role: str) -> CData:
        if self._layout.read_only:
            raise InvalidArgumentError(f"{role} is read-only, as the array that it came from")
        return self._memory

    def _details(self) -> str:
        dtype, shape, read_only = self._layout
        words = [repr(label)] if (label := self.label) else []
        if dtype != BYTE or len(shape) != 1:
            words.append(f"{dtype.name}{list(shape)},")
        words.append(f"{self.size} bytes")
        words += [f"at {self.offset}"] if self.offset else []
        words += ["read-only"] if read_only else []
        words.append("pinned for" if self.info.kind == MemoryKind.PINNED else "on")
        return " ".join([*words, self.device.name])


@dataclass(frozen=True)
class Use:
    """A buffer, with what an operation does to it. A plain buffer is both read and written."""

    buffer: Buffer
    access: int


def read(buffer: Buffer) -> Use:
    """Declares that a kernel, host function or section only reads a buffer."""
    return Use(expect(buffer, Buffer, "buffer"), c.SE_ACCESS_READ)


def write(buffer: Buffer) -> Use:
    """Declares that a kernel, host function or section only writes a buffer."""
    expect(buffer, Buffer, "buffer")._to_write("the buffer")
    return Use(buffer, c.SE_ACCESS_WRITE)


def use_fields(use: Buffer | Use) -> dict[str, object]:
    """The fields that SE_BufferUse and SE_KernelArg have in common."""
    if isinstance(use, Buffer):
        access = c.SE_ACCESS_READ if use.read_only else c.SE_ACCESS_READ_WRITE
        return {"memory": use._memory[0], "access": access}
    if isinstance(use, Use):
        return {"memory": use.buffer._memory[0], "access": use.access}
    raise wrong_type(use, "a use", "a Buffer, or read() or write() of one")


def split_uses(
    arguments: Sequence[object], uses: Iterable[Buffer | Use]
) -> tuple[list[object], list[Buffer | Use]]:
    """A host function's arguments as it gets them, and all its uses."""
    plain = [each.buffer if isinstance(each, Use) else each for each in arguments]
    return plain, [*uses, *(each for each in arguments if isinstance(each, (Buffer, Use)))]


def fill_arguments(destination: Buffer, value: float | HostMemory) -> tuple[CData, CData, int]:
    """The destination, the pattern and its size, as the entries for fills take them."""
    target = expect(destination, Buffer, "destination")._to_write("the destination")
    dtype = destination._layout.dtype
    if isinstance(value, (int, float)) or (dtype != BYTE and isinstance(value, numbers.Number)):
        value = fill_pattern(value, dtype)
    pattern = host_memory(value, "the pattern")
    return target, pattern, unsigned(len(pattern), "the pattern's size", 32)
