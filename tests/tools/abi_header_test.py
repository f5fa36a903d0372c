"""se-abi-check against mutations of the header."""

import pytest
from helpers import (
    abi_check,
    append,
    declare,
    define,
    edited_header,
    in_struct,
    raise_version,
    replace,
)

NEW_ENTRY = "SE_Status* (*Stream_Flush)(SE_Stream* stream);"


def new_struct(fields):
    return declare(f"typedef struct SE_New {{ {fields} }} SE_New;")


# Each is tried with a raised minor version, which excuses none of them.
BREAKS = {
    "entries swapped": (
        replace(
            r"(\(\*)Handle_Retain(\).*?\(\*)Handle_Release", r"\1Handle_Release\2Handle_Retain"
        ),
        "SE_ExecutorApiFn.Handle_Retain moved from offset",
    ),
    "entry removed": (
        replace(r"SE_Status\* \(\*Handle_Retain\)[^;]*;", ""),
        "SE_ExecutorApiFn.Handle_Retain was removed\n  Clients built for ABI",
    ),
    "entry inserted": (
        replace(r"(SE_Status\* \(\*Handle_Retain\))", NEW_ENTRY + r"\1"),
        "SE_ExecutorApiFn.Stream_Flush was inserted at offset",
    ),
    "entry renamed": (
        replace(r"\(\*Handle_Retain\)", "(*Handle_Keep)"),
        "Handle_Retain was renamed to Handle_Keep",
    ),
    "driver entry removed": (
        in_struct("SE_DriverFn", r"void \(\*close_device\)[^;]*;", ""),
        "SE_DriverFn.close_device was removed\n  Drivers built for ABI",
    ),
    "parameters of one type swapped": (
        replace(r"(\(\*Stream_Copy\)[^;]*?)destination([^;]*?)source", r"\1source\2destination"),
        "Stream_Copy has its parameters in another order",
    ),
    "callback's parameters swapped": (
        replace(r"uint64_t begin, uint64_t end", "uint64_t end, uint64_t begin"),
        "SE_RangeFn has its parameters in another order",
    ),
    "parameter renamed to another unit": (
        replace(r"(\(\*Stream_Synchronize\)[^;]*?)timeout_ns", r"\1timeout_ms"),
        "Stream_Synchronize has a renamed parameter",
    ),
    "parameter narrowed": (
        replace(r"(\(\*Stream_Synchronize\)[^;]*?)uint64_t", r"\1uint32_t"),
        "Stream_Synchronize has another type",
    ),
    "parameter added": (
        replace(r"(\(\*Handle_Retain\)\(void\* handle)", r"\1, uint32_t count"),
        "Handle_Retain has another type",
    ),
    "parameter loses const": (
        replace(r"(\(\*Status_Code\)\()const ", r"\1"),
        "Status_Code has another type",
    ),
    "handle of another kind": (
        replace(r"(\(\*Stream_Status\)\()SE_Stream", r"\1SE_Event"),
        "Stream_Status has another type",
    ),
    "result changed": (
        replace(r"SE_Status\* (\(\*Handle_Release\))", r"void \1"),
        "Handle_Release has another type",
    ),
    "calling convention changed": (
        replace(r"\(\*Handle_Release\)", "(__attribute__((preserve_most)) *Handle_Release)"),
        "Handle_Release has another type",
    ),
    "export's parameter changed": (
        replace(r"SE_GetApi\(uint32_t", "SE_GetApi(uint64_t"),
        "function SE_GetApi has another type",
    ),
    "export hidden": (
        replace(r"SE_EXPORT (SE_Code SE_InitDriver)", r"\1"),
        "function SE_InitDriver has another type",
    ),
    "fields of one type swapped": (
        in_struct("SE_DeviceMemoryBase", r"offset;\s*uint64_t size;", "size; uint64_t offset;"),
        "SE_DeviceMemoryBase.offset moved from offset 8 to 16",
    ),
    "field's sign changed": (
        in_struct("SE_Error", "int64_t native_code", "uint64_t native_code"),
        "SE_Error.native_code has another type\n    was: int64_t\n    now: uint64_t",
    ),
    "array resized": (
        in_struct("SE_LaunchDims", r"group_size\[3\]", "group_size[4]"),
        "SE_LaunchDims.group_size has another type",
    ),
    "frozen struct grown": (
        append("SE_HostArg", "uint64_t stride;"),
        "SE_HostArg.stride was added to a frozen struct\n  Host kernels built for ABI",
    ),
    "structs packed": (
        declare("#pragma pack(4)\ntypedef struct SE_New { uint64_t a; } SE_New;\n#pragma pack()"),
        "SE_New is aligned to 4 bytes",
    ),
    "struct realigned": (
        replace(r"struct SE_HostArg \{", "struct __attribute__((aligned(16))) SE_HostArg {"),
        "the alignment of SE_HostArg changed from 8 to 16",
    ),
    "struct removed": (
        replace(r"typedef struct SE_DriverPeerFn \{.*?\} SE_DriverPeerFn;", ""),
        "struct SE_DriverPeerFn was removed",
    ),
    "handle made transparent": (
        declare("struct SE_Event { uint64_t id; };"),
        "typedef SE_Event has another type",
    ),
    "typedef changed": (
        replace("typedef int32_t SE_Code", "typedef uint32_t SE_Code"),
        "typedef SE_Code has another type",
    ),
    "macro's value changed": (
        define("SE_NOT_FOUND", "50"),
        "SE_NOT_FOUND changed from 5 (int) to 50 (int)",
    ),
    "macro's type changed": (
        define("SE_ERROR_DEVICE_LOST", "0x1"),
        "SE_ERROR_DEVICE_LOST changed from 1 (unsigned int) to 1 (int)",
    ),
    "wide macro changed": (define("SE_WAIT_FOREVER", "UINT32_MAX"), "SE_WAIT_FOREVER changed"),
    "string changed": (define("SE_GROUP_PEER", '"se.p2p"'), 'from "se.peer" to "se.p2p"'),
    "function-like macro changed": (
        define(r"SE_NUMA_NODE\(n\)", "((uint32_t)(n))"),
        "macro SE_NUMA_NODE changed",
    ),
    "macro removed": (replace(r"#define SE_ABORTED [^\n]*", ""), "SE_ABORTED was removed"),
    "macro undefined": (declare("#undef SE_ABORTED"), "SE_ABORTED"),
    "macro made an enumerator of another value": (
        replace(r"#define SE_ABORTED [^\n]*", "enum { SE_ABORTED = 99 };"),
        "SE_ABORTED changed from 10 (int) to 99 (int)",
    ),
    "major version raised": (raise_version("MAJOR"), "Every existing client and driver is refused"),
    "version removed": (replace(r"#define SE_ABI_MAJOR \d+", ""), "does not define SE_ABI_MAJOR"),
}

RULE_VIOLATIONS = {
    "size not first": (
        new_struct("uint64_t flags; uint64_t struct_size;"),
        "SE_New does not open with uint64_t struct_size",
    ),
    "size too narrow": (new_struct("uint32_t struct_size;"), "does not open with uint64_t"),
    "options without a size": (
        declare("typedef struct SE_NewOptions { uint64_t flags; } SE_NewOptions;"),
        "SE_NewOptions does not open with",
    ),
    "padding between fields": (
        append("SE_Error", "uint32_t a; uint64_t b;"),
        "4 bytes of implicit padding before SE_Error.b",
    ),
    "padding at the end": (
        append("SE_Error", "uint32_t a;"),
        "4 bytes of implicit padding at the end of SE_Error",
    ),
    "bit field": (new_struct("uint32_t a : 1;"), "SE_New.a is a bit field"),
    "bool": (
        declare("#ifndef __cplusplus\ntypedef struct SE_New { _Bool a; } SE_New;\n#endif"),
        "SE_New.a uses _Bool",
    ),
    "long": (new_struct("long a;"), "SE_New.a uses long"),
    "int behind a typedef": (
        declare("typedef int SE_Count; typedef struct SE_New { SE_Count a; } SE_New;"),
        "SE_New.a uses int",
    ),
    "parameter of no fixed width": (
        append("SE_ExecutorApiFn", "void (*New)(uintptr_t* size);"),
        "SE_ExecutorApiFn.New uses uintptr_t",
    ),
    "enum field": (
        declare("enum SE_Kind { SE_A }; typedef struct SE_New { enum SE_Kind a; } SE_New;"),
        "SE_New.a has an enum type",
    ),
    "union": (new_struct("union { uint64_t a; void* b; } u;"), "SE_New.u is a union"),
    "growable struct embedded": (new_struct("SE_Error e;"), "holds the growable SE_Error by value"),
    "growable struct in an array": (new_struct("SE_Error e[2];"), "holds the growable SE_Error"),
    "variadic entry": (
        append("SE_ExecutorApiFn", "void (*Log)(const char* format, ...);"),
        "SE_ExecutorApiFn.Log is variadic",
    ),
    "second export": (declare("SE_EXPORT void SE_Init(void);"), "SE_Init is declared outside"),
    "name without the prefix": (declare("#define MAX_STREAMS 4"), "MAX_STREAMS does not begin"),
    "name of TensorFlow's": (declare("#define SE_MAJOR 1"), "SE_MAJOR belongs to TensorFlow"),
    "other header included": (
        replace("(#include <stdint.h>)", r"\1\n#include <unistd.h>"),
        "the header includes unistd.h",
    ),
    "not self-contained": (replace("#include <stdint.h>", ""), "does not compile alone"),
    "no include guard": (replace("#define SE_C_API_H_", ""), "does not compile alone"),
    "C11 only": (new_struct("union { uint64_t a; void* b; };"), "pedantically as c99"),
    "C only": (new_struct("uint64_t class;"), "pedantically as c++11"),
    "keyword of C++20": (new_struct("uint64_t concept;"), "pedantically as c++20"),
    "C++ linkage": (replace('extern "C" {', 'extern "C++" {'), "SE_GetApi differs between C and"),
    "field in C++ only": (
        append("SE_Error", "#ifdef __cplusplus\nuint64_t a;\n#endif"),
        "SE_Error differs between C and C++",
    ),
}

ADDITIONS = {
    "entry": (append("SE_ExecutorApiFn", NEW_ENTRY), "SE_ExecutorApiFn.Stream_Flush"),
    "option": (append("SE_StreamOptions", "uint64_t affinity;"), "SE_StreamOptions.affinity"),
    "macro": (declare("#define SE_CAN_FLUSH 0x10000U"), "constant SE_CAN_FLUSH"),
    "enumerator": (declare("enum { SE_NEW = 3 };"), "constant SE_NEW"),
    "handle": (declare("typedef struct SE_Graph SE_Graph;"), "typedef SE_Graph"),
    "struct": (new_struct("uint64_t struct_size; double ratio;"), "struct SE_New"),
}

HARMLESS = {
    "nothing": lambda text: text,
    "comment": replace(r"(#define SE_NUMA_NODE\(n\))", r"/* More. */\n\1 /* n >= 0 */"),
    "number respelled": define("SE_NOT_FOUND", "(0x4 + SE_CANCELLED)"),
    "string respelled": define("SE_GROUP_PEER", '"se." "peer"'),
    "struct keyword": replace(r"(\(\*Stream_Status\)\()", r"\1struct "),
    "macros reordered": replace(r"(#define SE_OK 0\n)(#define [^\n]*\n)", r"\2\1"),
}


@pytest.fixture
def check(ledgers, tmp_path):
    return lambda *edits: abi_check(
        "--header", edited_header(tmp_path, *edits), "--ledgers", ledgers
    )


def assert_verdict(result, status, words):
    assert result.returncode == status, result.stdout + result.stderr
    assert words in result.stdout


@pytest.mark.parametrize("name", BREAKS)
def test_a_change_fails_and_is_named(check, name):
    edit, words = BREAKS[name]
    assert_verdict(check(edit, raise_version("MINOR")), 1, words)


@pytest.mark.parametrize("name", RULE_VIOLATIONS)
def test_an_addition_against_the_rules_fails_and_is_named(check, name):
    edit, words = RULE_VIOLATIONS[name]
    assert_verdict(check(edit, raise_version("MINOR")), 1, words)


@pytest.mark.parametrize("name", ADDITIONS)
def test_an_addition_passes_if_the_minor_version_rose(check, name):
    edit, words = ADDITIONS[name]
    assert_verdict(check(edit, raise_version("MINOR")), 0, words)


@pytest.mark.parametrize("name", ADDITIONS)
def test_an_addition_fails_if_the_version_stayed(check, name):
    edit, words = ADDITIONS[name]
    assert_verdict(check(edit), 1, f"{words} was added, but the version is still")


@pytest.mark.parametrize("name", HARMLESS)
def test_another_spelling_of_the_same_abi_passes(check, name):
    assert_verdict(check(HARMLESS[name]), 0, "Compatible")
