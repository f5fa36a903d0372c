"""DLPack's capsules and stream rules. The tensors in the capsules are the runtime's business."""

from __future__ import annotations

import ctypes
import operator
from typing import Any

from . import _declarations as c
from ._declarations import ffi
from ._lifetimes import immortal, support
from ._native import CData, address

CPU, CUDA = 1, 2  # DLDeviceType
HOST = (CPU, 0)
VERSION = (1, 0)
LEGACY_CUDA_STREAM = 1
_NO_ORDER = -1

# By SE_TensorInfo.flags: a capsule's name, and its name once it is used. It does not copy them.
_NAMES = immortal(
    {
        0: (b"dltensor_versioned", b"used_dltensor_versioned"),
        c.SE_TENSOR_UNVERSIONED: (b"dltensor", b"used_dltensor"),
    }
)


def _python_function(name: str, *signature: Any) -> Any:
    # cffi cannot call these: it releases the interpreter's lock.
    return ctypes.PYFUNCTYPE(*signature)((name, ctypes.pythonapi))


_OBJECT, _POINTER, _NAME = ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p
_new = _python_function("PyCapsule_New", _OBJECT, _POINTER, _NAME, _POINTER)
_is_valid = _python_function("PyCapsule_IsValid", ctypes.c_int, _OBJECT, _NAME)
_get_pointer = _python_function("PyCapsule_GetPointer", _POINTER, _OBJECT, _NAME)
_set_name = _python_function("PyCapsule_SetName", ctypes.c_int, _OBJECT, _NAME)


def wrap(tensor: CData, flags: int) -> object:
    """Makes the capsule that owns a tensor."""
    name, _ = _NAMES[flags & c.SE_TENSOR_UNVERSIONED]
    return _new(address(tensor), name, address(support().se_python_destroy_capsule))


def unwrap(capsule: object) -> tuple[CData, int]:
    """Takes the tensor out of a capsule, with the flag that says which struct it is."""
    for flags, (name, used_name) in _NAMES.items():
        if _is_valid(ctypes.py_object(capsule), name):
            tensor = _get_pointer(capsule, name)
            _set_name(capsule, used_name)
            return ffi.cast("void*", tensor), flags
    raise BufferError(f"__dlpack__ gave {capsule!r}, which is no unused DLPack capsule")


def ask_for_capsule(producer: Any, stream: int | None) -> object:
    try:
        return producer.__dlpack__(stream=stream, max_version=VERSION)
    except TypeError:  # a producer from before DLPack 1.0
        return producer.__dlpack__(stream=stream)


def wants_order(stream: int | None, device_type: int) -> bool:
    """Whether a consumer that passes `stream` must see the work so far."""
    if stream is None:
        return True
    number = operator.index(stream)
    if device_type == CPU:
        raise BufferError(f"stream is {number}; for host memory it must be None")
    if number < _NO_ORDER or (number == 0 and device_type == CUDA):
        raise BufferError(f"stream is {number}; DLPack allows None, -1, 1, 2 or a stream's handle")
    return number != _NO_ORDER
