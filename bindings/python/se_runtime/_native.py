"""Finds and loads the native code, and turns statuses into exceptions."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

from . import _declarations as c
from ._declarations import ffi
from ._errors import Error, FailedPreconditionError, NotFoundError, UnimplementedError, make_error

CData: TypeAlias = Any
NULL: CData = ffi.NULL

_TABLE = "SE_ExecutorApiFn"


@functools.cache
def _native_folder() -> Path:
    """Where meson-python puts a wheel's libraries."""
    name = ".se_runtime.mesonpy.libs"
    folder = Path(__file__).parent.parent / name
    if folder.is_dir():
        return folder
    # Some systems keep native files apart from Python's, in lib64.
    import importlib.metadata

    for distribution in importlib.metadata.distributions(name="se_runtime"):
        if (folder := Path(str(distribution.locate_file(name)))).is_dir():
            return folder
    raise NotFoundError(f"the package's folder {name} is missing; install it again, without -e")


def own_file(name: str) -> Path:
    """A native file that only this package uses."""
    return _native_folder() / "se/python" / name


def load(path: Path) -> Any:
    """Opens one of the package's own libraries."""
    try:
        return ffi.dlopen(os.fspath(path))
    except OSError as error:
        raise NotFoundError(f"{error}; install se_runtime again") from None


def _load_table(name: str) -> tuple[Any, CData]:
    remedy = "set SE_RUNTIME_LIBRARY to a libse_runtime.so.1, or unset it"
    try:
        library = ffi.dlopen(name)
        get_api = library.SE_GetApi
    except OSError as error:
        raise NotFoundError(f"{error}; {remedy}") from None
    except ffi.error:
        raise FailedPreconditionError(f"{name} has no SE_GetApi; {remedy}") from None
    # The newest table is of no use, but lets the error name its version.
    table = get_api(c.SE_ABI_MAJOR) or get_api(0)
    if not table:
        raise FailedPreconditionError(f"{name} gives no table; {remedy}")
    if table.major != c.SE_ABI_MAJOR:
        raise FailedPreconditionError(f"{name}: {_versions(table)}; {remedy}")
    if table.struct_size < ffi.offsetof(_TABLE, "Runtime_Version"):
        raise FailedPreconditionError(f"the table of {name} is too short to be used; {remedy}")
    return library, table


def _versions(table: CData) -> str:
    return (
        f"the runtime has ABI {table.major}.{table.minor}, "
        f"but this package was built for ABI {c.SE_ABI_MAJOR}.{c.SE_ABI_MINOR}"
    )


def _refuse(entry: str, table: CData, *_arguments: object) -> NoReturn:
    raise UnimplementedError(f"{entry}: {_versions(table)}; use a newer runtime")


class _Api:
    """The fields of the table, which is loaded at first use, with its `path` and the `table`.

    An entry that lies beyond the runtime's table raises UnimplementedError when it is called.
    """

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or "path" in vars(self):
            return object.__getattribute__(self, name)
        path = os.environ.get("SE_RUNTIME_LIBRARY") or os.fspath(self._own_library())
        library, table = _load_table(path)
        fields = {
            entry: getattr(table, entry)
            if field.offset + ffi.sizeof(field.type) <= table.struct_size
            else functools.partial(_refuse, entry, table)
            for entry, field in ffi.typeof(_TABLE).fields
        }
        vars(self).update(fields, path=path, table=table, _library=library)
        return getattr(self, name)

    @staticmethod
    def _own_library() -> Path:
        name = f"libse_runtime.so.{c.SE_ABI_MAJOR}"
        return min(_native_folder().glob(f"{name}*"), default=_native_folder() / name)


api = _Api()


def string(pointer: CData) -> str:
    """Decodes a C string. An older runtime leaves the strings that it does not know null."""
    data: bytes = ffi.string(pointer) if pointer else b""
    return data.decode(errors="surrogateescape")


def address(pointer: CData) -> int:
    return int(ffi.cast("uintptr_t", pointer))


def take_error(status: CData) -> Error:
    """Releases a status that is not null."""
    try:
        return make_error(
            api.Status_Code(status),
            string(api.Status_Message(status)),
            api.Status_NativeCode(status),
            api.Status_Flags(status),
        )
    finally:
        api.Status_Release(status)


def check(status: CData) -> None:
    if status:
        raise take_error(status)


def output(kind: str, entry: Any, *arguments: object) -> Any:
    """Calls an entry whose last parameter is an output of the C type `kind`, and returns that."""
    result = ffi.new(kind + "*")
    check(entry(*arguments, result))
    return result[0]


def describe(kind: str, entry: Any, *arguments: object) -> CData:
    """As `output`, for a struct that opens with its size."""
    result = new_struct(kind)
    check(entry(*arguments, result))
    return result


def new_struct(kind: str, /, **fields: object) -> CData:
    """Makes a struct that opens with its size. It keeps alive what its fields point to.

    Other fields stay zero, so an older runtime accepts it unless a newer field is set.
    """
    struct = ffi.new(kind + "*", fields)
    struct.struct_size = ffi.sizeof(kind)
    return holding(struct, fields) if fields else struct


def holding(pointer: CData, kept: object) -> CData:
    """The same pointer, which keeps an object alive."""
    # A destructor that was written in Python could swallow a KeyboardInterrupt.
    return ffi.gc(pointer, {None: kept}.get)


def take_text(text: CData) -> str:
    """Releases an SE_Text."""
    try:
        data = ffi.new("char**")
        size = output("uint64_t", api.Text_Get, text, data)
        return str(ffi.unpack(data[0], size), errors="surrogateescape")
    finally:
        check(api.Handle_Release(text))
