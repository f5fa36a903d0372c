"""The copies that the core declines: those that need an error, a warning or another order."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from . import _core
from ._arguments import encoded
from ._backlog import Backlog
from ._buffer import Buffer
from ._core import Count
from ._dtypes import warn_of_mismatch
from ._host_memory import HostMemory, dense_view, host_type, numpy_dtype
from ._native import check


def warn_of_copy(destination: Buffer, source: Buffer) -> None:
    if destination.size == source.size:  # the runtime refuses any other
        warn_of_mismatch("the copy", source._type, destination._type)


def copy(
    handle: Count,
    backlog: Backlog | None,
    destination: Buffer | HostMemory,
    source: Buffer | HostMemory,
    label: str | None,
    call: Callable[..., object],
) -> None:
    """Copies as the core does. `call` runs a function in order with the copy."""
    name = None if label is None else encoded(label, "label")
    after: tuple[Any, ...] = ()
    if isinstance(destination, Buffer):
        destination._to_write("the destination")
        if isinstance(source, Buffer):
            warn_of_copy(destination, source)
        else:
            rows = _in_row_order(source, destination, is_destination=False)
            if rows is not source:
                call(rows.__setitem__, ..., source)
            source = rows
    elif isinstance(source, Buffer):
        rows = _in_row_order(destination, source, is_destination=True)
        if rows is not destination:
            after = destination.__setitem__, ..., rows
        destination = rows
    else:
        raise TypeError("a copy needs a Buffer as its destination, its source or both")
    check(_core.copy(handle, backlog, destination, source, name))
    if after:
        call(*after)


def _in_row_order(host: HostMemory, buffer: Buffer, *, is_destination: bool) -> HostMemory:
    """Checks host memory, and gives it or a row-major array that stands in for it."""
    # Only where the buffer has the same shape is it clear where each element belongs.
    is_reordered = (
        numpy_dtype(host) is not None
        and getattr(host, "shape", None) == buffer.shape
        and getattr(getattr(host, "flags", None), "fnc", False)  # in Fortran's order, not C's
    )
    role = "the destination" if is_destination else "the source"
    with dense_view(host.T if is_reordered else host, role, writable=is_destination) as view:
        fits = view.nbytes == buffer.size
    if fits and buffer._type is not None:
        types = host_type(host), buffer._type
        warn_of_mismatch("the copy", *(types[::-1] if is_destination else types))
    return host.copy(order="C") if is_reordered else host
