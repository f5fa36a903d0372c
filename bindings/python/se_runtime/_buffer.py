"""Buffers, and their slices and views."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from . import _core, _dlpack
from . import _declarations as c
from ._arguments import c_string, expect, unsigned, wrong_type
from ._callbacks import this_thread
from ._core import Count, Loan
from ._declarations import ffi
from ._dtypes import BYTE, DType, element_format, fill_pattern, parse_dtype
from ._errors import FailedPreconditionError, InvalidArgumentError, UnimplementedError
from ._handle import Lease, Resource
from ._host_memory import HostMemory
from ._native import NULL, CData, acquire, address, api, check, describe, new_struct, text
from ._pressure import allocate
from ._values import DeviceInfo, MemoryInfo, MemoryKind, from_struct
from ._waits import polled, wait

if TYPE_CHECKING:
    from typing_extensions import Self

_SLICE = ffi.typeof("SE_DeviceMemoryBase*")


class Home(NamedTuple):
    """What a buffer knows of its executor and its allocator."""

    executor: Count
    device: DeviceInfo
    # The runtime keeps it as long as any of the allocator's buffers.
    pressure_hook: list[Loan]


class Layout(NamedTuple):
    """How Python sees a slice's elements. `format` is empty for plain bytes."""

    dtype: DType
    format: str
    read_only: bool = False


_PLAIN = Layout(BYTE, "")


class Buffer(_core.Slice, Resource):
    """Device or pinned memory: a row of bytes, or a dense array after `view`.

    `x[a:b]` is a slice along the first axis. The memory is freed by `free`, at the end of a `with`
    block, or once the buffer and all its slices are dropped. That is safe at any time: it is
    reused only after the work that names it has finished.
    """

    def __init__(
        self,
        home: Home,
        count: Count,
        layout: Layout = _PLAIN,
        shape: tuple[int, ...] | None = None,
        offset: int | None = None,
    ) -> None:
        """Slices and views share the count. By default it is all that the count was given with."""
        size = count.size if shape is None else layout.dtype.size * math.prod(shape)
        offset = count.offset if offset is None else offset
        super().__init__(count, offset, size, layout.format, layout.read_only)
        self._home = home
        self._layout = layout
        self._shape = (size,) if shape is None else shape
        self._memory = ffi.new(_SLICE, (count, offset, size))

    @property
    def shape(self) -> tuple[int, ...]:
        """`(size,)`, unless this is a view."""
        return self._shape

    @property
    def dtype(self) -> str:
        """The name of the elements' type: "uint8", unless this is a view."""
        return self._layout.dtype.name

    @property
    def _type(self) -> str | None:
        return self.dtype if self._layout.format else None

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
        return text(api.Memory_GetLabel, self._memory)

    @label.setter
    def label(self, label: str) -> None:
        check(api.Memory_SetLabel(self._memory, c_string(label, "label")))

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("a view of rank 0 has no length")
        return self._shape[0]

    def __bool__(self) -> bool:
        return self.size > 0

    def __getitem__(self, rows: slice) -> Self:
        if not isinstance(rows, slice):
            raise TypeError(
                "a Buffer can only be sliced, as x[a:b]; "
                "to read it, use tobytes, Stream.copy or numpy.from_dlpack"
            )
        length = len(self)
        start, stop, step = rows.indices(length)
        if step != 1:
            raise InvalidArgumentError(f"the step is {step}; a slice must be contiguous")
        shape = (max(stop - start, 0), *self._shape[1:])
        offset = self.offset + (start and start * self.size // length)
        return type(self)(self._home, self._count, self._layout, shape, offset)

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
        layout = Layout(element, element_format(element), self.read_only)
        return type(self)(self._home, self._count, layout, extents, self.offset)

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
        self._count.close()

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
        host = bytearray(self.size)
        check(_core.copy(self._home.executor, None, host, self, None))
        return bytes(host)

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
        return memoryview(_core.View(self.export()._handle, start or 0, self.size, self.read_only))

    def export(self) -> Lease:
        """Lends the memory to a library that uses the vendor's API. Nothing is ordered."""
        native = new_struct("SE_NativeMemory")
        lease = acquire(api.Memory_Export, self._memory, native)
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
        dtype, shape, read_only = self._layout.dtype, self._shape, self.read_only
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
        failure, capsule = _core.export_tensor(self, address(info))
        check(failure)
        return capsule

    def _copy(self, *, pinned: bool) -> Buffer:
        kind = MemoryKind.PINNED if pinned else MemoryKind.DEVICE
        executor = self._home.executor
        allocator = acquire(api.Executor_GetAllocator, executor, kind)
        count = allocate(allocator, api.Allocator_Allocate, (allocator, self.size, NULL))
        copy = Buffer(self._home, count, self._layout._replace(read_only=False), self._shape)
        check(api.Executor_Copy(executor, copy._memory, self._memory))
        return copy

    def _make_ready(self) -> None:
        # In a host function, the stream's order has done that, and later work cannot finish.
        if not this_thread.in_host_function:
            is_old = "Memory_SynchronizeContents" in api.missing
            entry = api.Memory_Synchronize if is_old else api.Memory_SynchronizeContents
            wait(functools.partial(entry, self._memory), None)

    def _to_write(self, role: str) -> CData:
        if self.read_only:
            raise InvalidArgumentError(f"{role} is read-only, as the array that it came from")
        return self._memory

    def _details(self) -> str:
        dtype, shape, read_only = self._layout.dtype, self._shape, self.read_only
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
    plain, all_uses = [], [*uses]
    for each in arguments:
        if isinstance(each, (Buffer, Use)):
            all_uses.append(each)
        plain.append(each.buffer if isinstance(each, Use) else each)
    return plain, all_uses


def written(arguments: Iterable[object]) -> list[Buffer]:
    """The buffers among an operation's arguments and uses that it may write."""
    buffers = []
    for each in arguments:
        if isinstance(each, Buffer):
            buffers.append(each)
        elif isinstance(each, Use) and each.access != c.SE_ACCESS_READ:
            buffers.append(each.buffer)
    return buffers


def fill_arguments(destination: Buffer, value: float | HostMemory) -> tuple[CData, bytes, int]:
    """The destination, the pattern and its size, as the entries for fills take them."""
    target = expect(destination, Buffer, "destination")._to_write("the destination")
    layout = destination._layout
    pattern = fill_pattern(value, layout.dtype if layout.format else None)
    return target, pattern, unsigned(len(pattern), "the pattern's size", 32)
