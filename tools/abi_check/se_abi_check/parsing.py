"""Runs libclang on a header, and spells the types that it finds."""

from collections.abc import Iterator
from pathlib import Path

from clang.cindex import (
    Cursor,
    CursorKind,
    Diagnostic,
    Index,
    LibclangError,
    TranslationUnit,
    Type,
    TypeKind,
)

from .model import CannotCheckError

C = "c99"
CPP = ("c++11", "c++20")

_PROBE = "se-abi-check-probe"
_FUNCTIONS = (TypeKind.FUNCTIONPROTO, TypeKind.FUNCTIONNOPROTO)


def _parse(source: str, standard: str, *flags: str) -> TranslationUnit:
    try:
        index = Index.create()
    except LibclangError as error:
        raise CannotCheckError(f"libclang does not load: {error}") from error
    return index.parse(
        _PROBE,
        ["-x", "c" if standard == C else "c++", f"-std={standard}", *flags],
        unsaved_files=[(_PROBE, source + "\n")],
        options=TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD,
    )


def _complaints(unit: TranslationUnit) -> list[str]:
    return [
        (f"line {each.location.line}: " if _in_header(each.location) else "") + each.spelling
        for each in unit.diagnostics
        if each.severity >= Diagnostic.Warning
    ]


def _in_header(location: Cursor) -> bool:
    return location.file is not None and location.file.name != _PROBE


class Unit:
    """A header that is included twice, in one language, and the code after it."""

    def __init__(self, header: Path, standard: str, code: str = "") -> None:
        self.standard = standard
        self._path = str(header.resolve())
        flags = ["-pedantic", "-Wall", "-Wextra", "-Wundef", "-Wstrict-prototypes"]
        self._unit = _parse(
            code, standard, *flags, "-ferror-limit=0", *["-include", self._path] * 2
        )
        self.complaints = _complaints(self._unit)
        # Without this, a broken installation would read as a broken header.
        if self.complaints and (own := _complaints(_parse("#include <stdint.h>", standard))):
            raise CannotCheckError(f"libclang cannot read <stdint.h>: {own[0]}")

    def header_cursors(self) -> list[Cursor]:
        """The header's own top-level declarations, macros and includes."""
        return list(self._cursors(self._unit.cursor, self._path))

    def code_cursors(self) -> list[Cursor]:
        return list(self._cursors(self._unit.cursor, _PROBE))

    def _cursors(self, parent: Cursor, path: str) -> Iterator[Cursor]:
        for cursor in parent.get_children():
            if cursor.location.file is None or cursor.location.file.name != path:
                continue
            # Older versions of libclang leave extern "C" blocks unexposed.
            if cursor.kind in (CursorKind.LINKAGE_SPEC, CursorKind.UNEXPOSED_DECL):
                yield from self._cursors(cursor, path)
            else:
                yield cursor


def as_written(type_: Type) -> Type:
    """Drops "struct" and parentheses, but keeps the name of a typedef."""
    if type_.kind == TypeKind.ELABORATED:
        return type_.get_named_type()
    return type_


def is_function(type_: Type) -> bool:
    return as_written(type_).kind in _FUNCTIONS


def parameters(declaration: Cursor) -> list[Cursor]:
    return [each for each in declaration.get_children() if each.kind == CursorKind.PARM_DECL]


def spell(type_: Type, declaration: Cursor) -> str:
    """Spells a declaration's type, alike in C and C++ and in every libclang."""
    qualifiers = "const " * type_.is_const_qualified() + "volatile " * type_.is_volatile_qualified()
    type_ = as_written(type_)
    if is_function(type_):
        return _spell_function(type_, declaration)
    if type_.kind == TypeKind.POINTER:
        pointee = type_.get_pointee()
        star = "pointer to {}" if is_function(pointee) else "{}*"
        return f"{star.format(spell(pointee, declaration))} {qualifiers}".rstrip()
    if type_.kind == TypeKind.CONSTANTARRAY:
        return f"{spell(type_.element_type, declaration)}[{type_.element_count}]"
    if type_.kind in (TypeKind.TYPEDEF, TypeKind.RECORD, TypeKind.ENUM):
        return f"{qualifiers}{tag(type_.get_declaration())}"
    return str(type_.spelling)


def tag(declaration: Cursor) -> str:
    """A type's name; for "typedef struct {...} Name", the typedef's."""
    return str(declaration.spelling or declaration.type.spelling)


def _spell_function(type_: Type, declaration: Cursor) -> str:
    spelled = [
        f"{spell(each.type, each)} {each.spelling}".rstrip() for each in parameters(declaration)
    ]
    # An attribute of the type itself, such as a calling convention.
    _, keyword, attribute = type_.get_canonical().spelling.rpartition(" __attribute__")
    suffix = keyword + attribute if keyword else ""
    return f"({', '.join(spelled)}) -> {spell(type_.get_result(), declaration)}{suffix}"
