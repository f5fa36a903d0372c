"""The types of a buffer's elements, as DLPack numbers them and NumPy names them."""

from __future__ import annotations

import functools
import numbers
import struct
import sys
import warnings
from typing import Any, NamedTuple

from ._errors import InvalidArgumentError, ReinterpretWarning
from ._host_memory import HostMemory, host_bytes, host_type, single_number

_INT, _UINT, _FLOAT, _BFLOAT, _COMPLEX, _BOOL, _POWER_OF_TWO = 0, 1, 2, 4, 5, 6, 14


class DType(NamedTuple):
    """A DLDataType."""

    code: int
    bits: int
    lanes: int = 1

    @property
    def size(self) -> int:
        return self.bits // 8 * self.lanes

    @property
    def name(self) -> str:
        return _NAMES.get(self) or f"DLPack type {tuple(self)}"


# Each with its format for the struct module, if it has one.
_TYPES = {
    "bool": (DType(_BOOL, 8), "?"),
    "int8": (DType(_INT, 8), "b"),
    "int16": (DType(_INT, 16), "h"),
    "int32": (DType(_INT, 32), "i"),
    "int64": (DType(_INT, 64), "q"),
    "uint8": (DType(_UINT, 8), "B"),
    "uint16": (DType(_UINT, 16), "H"),
    "uint32": (DType(_UINT, 32), "I"),
    "uint64": (DType(_UINT, 64), "Q"),
    "float16": (DType(_FLOAT, 16), "e"),
    "float32": (DType(_FLOAT, 32), "f"),
    "float64": (DType(_FLOAT, 64), "d"),
    "bfloat16": (DType(_BFLOAT, 16), ""),
    "complex64": (DType(_COMPLEX, 64), ""),
    "complex128": (DType(_COMPLEX, 128), ""),
}
_NAMES = {dtype: name for name, (dtype, _) in _TYPES.items()}

BYTE = _TYPES["uint8"][0]


@functools.lru_cache
def element_format(dtype: DType) -> str:
    """How the buffer protocol writes the type for NumPy. It differs for each type."""
    spelled = {"int64": "l", "uint64": "L", "complex64": "Zf", "complex128": "Zd"}
    _, layout = _TYPES.get(dtype.name, (dtype, ""))
    return spelled.get(dtype.name) or layout or "{} {} {}".format(*dtype)


def parse_dtype(dtype: object) -> DType:
    """Takes a name, or a type of NumPy or PyTorch, without importing either."""
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype)
    if found := _TYPES.get(name.removeprefix("torch.").removesuffix("_")):
        return found[0]
    raise InvalidArgumentError(f"dtype is {name}; it must be one of {', '.join(_TYPES)}")


def warn_of_mismatch(what: str, given: str | None, wanted: str | None) -> None:
    """Warns the package's caller, unless the types agree or one side is plain bytes."""
    if given is None or wanted is None or given == wanted:
        return
    frame: Any = sys._getframe()
    level = 1
    while frame.f_back is not None and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(
        f"{what} takes the bytes of {given} for {wanted}, unconverted; "
        "convert first, or view one side as the other's type",
        ReinterpretWarning,
        stacklevel=level,
    )


def fill_pattern(value: float | HostMemory, dtype: DType | None) -> bytes:
    """The bytes that a fill repeats in an array, or in plain bytes for None."""
    if isinstance(value, (int, float)):
        return _number_pattern(value, dtype or BYTE)
    if dtype and dtype != BYTE:
        number = single_number(value, "the pattern")
        if number is not None and not _is_bits_of(value, dtype):
            return _number_pattern(number, dtype)
    pattern = host_bytes(value, "the pattern")
    if dtype is not None and len(pattern) <= 4:  # the runtime refuses more
        warn_of_mismatch("the fill", host_type(value), dtype.name)
    return pattern


def _is_bits_of(value: HostMemory, dtype: DType) -> bool:
    """NumPy lacks types such as bfloat16, so their elements are written as unsigned arrays."""
    if isinstance(value, numbers.Number) or _TYPES.get(dtype.name, (dtype, ""))[1]:
        return False
    return dtype.size <= 4 and host_type(value) == f"uint{8 * dtype.size}"


def _number_pattern(value: Any, dtype: DType) -> bytes:
    """The pattern, of 4 bytes at most, that fills an array with a number."""
    _, layout = _TYPES.get(dtype.name, (dtype, ""))
    if layout:
        try:
            element = struct.pack("=" + layout, value)
        except (struct.error, OverflowError):
            raise InvalidArgumentError(
                f"{value!r} is no {dtype.name}; fill a view of another dtype"
            ) from None
        if element[4:] in (b"", element[:4]):
            return element[:4]
    elif value == 0 and dtype.code != _POWER_OF_TWO:
        number = complex(value)
        # Negative zero has a bit set.
        if not any(struct.pack("dd", number.real, number.imag)):
            return b"\0"
    raise InvalidArgumentError(
        f"a buffer of {dtype.name} cannot be filled with {value!r}: "
        "a fill repeats 1, 2 or 4 bytes; give those, or copy an array"
    )
