"""Checks the caller's values, and makes C values of them."""

from __future__ import annotations

import enum
import operator
from collections.abc import Callable
from typing import TypeVar, cast

from . import _declarations as c
from ._declarations import ffi
from ._errors import InvalidArgumentError
from ._native import NULL, CData

_T = TypeVar("_T")
_Choice = TypeVar("_Choice", bound=enum.IntEnum | enum.IntFlag)
_CHARS = ffi.typeof("char[]")


def wrong_type(value: object, role: str, wanted: str) -> TypeError:
    return TypeError(f"{role} must be {wanted}, not {type(value).__name__}")


def expect(value: object, kind: type[_T], role: str) -> _T:
    if not isinstance(value, kind):
        raise wrong_type(value, role, f"of type {kind.__name__}")
    return value


def expect_callable(value: Callable[..., object] | None, role: str, *, optional: bool) -> None:
    if not callable(value) and not (optional and value is None):
        raise wrong_type(value, role, "callable")


def unsigned(value: int, role: str, bits: int = 64) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise wrong_type(value, role, "an integer") from None
    if number >> bits:
        raise InvalidArgumentError(f"{role} is {number}; it must be from 0 to {2**bits - 1}")
    return number


def encoded(text: str, role: str) -> bytes:
    if "\0" in expect(text, str, role):
        raise InvalidArgumentError(f"{role} contains a NUL character: {text[:80]!r}")
    return text.encode(errors="surrogateescape")


def c_string(text: str | None, role: str) -> CData:
    return NULL if text is None else ffi.new(_CHARS, encoded(text, role))


def choice(value: _Choice | int | str, kind: type[_Choice], role: str) -> _Choice:
    """A member of an enumeration, which may be given by its name."""
    try:
        member = kind[value.strip().upper()] if isinstance(value, str) else kind(value)
    except (KeyError, ValueError):
        names = ", ".join(kind.__members__).lower()
        raise InvalidArgumentError(f"{role} is {value!r}; it must be one of {names}") from None
    return cast(_Choice, member)


def nanoseconds(seconds: float | None, role: str = "timeout") -> int:
    """None is for ever. Below zero is zero, as a deadline that has passed."""
    if seconds is None:
        return int(c.SE_WAIT_FOREVER)
    if not hasattr(seconds, "__float__"):
        raise wrong_type(seconds, role, "a number of seconds or None")
    if seconds != seconds:
        raise InvalidArgumentError(f"{role} is NaN; give a number of seconds or None")
    return int(min(max(float(seconds), 0) * 1e9, c.SE_WAIT_FOREVER))
