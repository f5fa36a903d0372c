"""The functions of native/copies.c, which says what they take and give."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import NamedTuple

from ._lifetimes import support
from ._native import address, api

DECLINED = -1

_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))


class FastCopies(NamedTuple):
    between_buffers: Callable[[int, int, int], int]
    from_host: Callable[[int, int, memoryview, int], int]
    to_host: Callable[[int, memoryview, int, int], int]


@functools.cache
def fast_copies() -> FastCopies:
    names = b"Stream_Copy", b"Stream_CopyFromHost", b"Stream_CopyToHost"
    methods = (address(support().se_python_find_method(name)) for name in names)
    return FastCopies(*(_new_function(method, address(api.table), None) for method in methods))
