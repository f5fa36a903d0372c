"""The types of a buffer's elements, as DLPack numbers them and NumPy names them."""

from __future__ import annotations

import struct
from typing import NamedTuple

from ._errors import InvalidArgumentError

_INT, _UINT, _FLOAT, _BFLOAT, _COMPLEX, _BOOL = 0, 1, 2, 4, 5, 6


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


def parse_dtype(dtype: object) -> DType:
    """Takes a name, or a type of NumPy or PyTorch, without importing either."""
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype)
    if found := _TYPES.get(name.removeprefix("torch.").removesuffix("_")):
        return found[0]
    raise InvalidArgumentError(f"dtype is {name}; it must be one of {', '.join(_TYPES)}")


def fill_pattern(value: object, dtype: DType) -> bytes:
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
    elif value == 0:
        return b"\0"
    raise InvalidArgumentError(
        f"a buffer of {dtype.name} cannot be filled with {value!r}: "
        "a fill repeats 1, 2 or 4 bytes; give those, or copy an array"
    )
