"""se-abi-check --library, against the real runtime and against faulty ones."""

import pytest
from helpers import HEADER, HERE, abi_check, append, edited_header, raise_version

FAULTS = {
    "-DEXTRA_EXPORT": "exports se_leaked_helper, not SE_GetApi alone",
    "-DSE_GetApi=SE_GetTable": "does not export SE_GetApi",
    "-Wl,-soname,libse_runtime.so": "SONAME is libse_runtime.so, not libse_runtime.so.1",
    "-DNULL_ENTRY": "entry Stream_Copy is null",
    "-DNULL_LAST_ENTRY": " is null",
    "-DSHORT_TABLE": "the table's struct_size is",
    "-DUNKNOWN_MINOR": "claims ABI",
    "-DNO_NEWEST": "SE_GetApi(0) gives NULL",
    "-DNO_TABLE": "SE_GetApi(1) gives NULL",
    "-DANY_MAJOR": "a major version that it does not have",
    "-DCRASH": "ended in signal 9",
}


@pytest.fixture
def fake(c_compiler, tmp_path):
    def build(*flags):
        library = tmp_path / "libfake.so"
        shared = ["-shared", "-fPIC", "-Wl,-soname,libse_runtime.so.1"]
        c_compiler(*shared, *flags, "-I", HEADER.parent, HERE / "fake_runtime.c", "-o", library)
        return library

    return build


def test_the_runtime_passes(runtime, ledgers):
    result = abi_check("--ledgers", ledgers, "--library", runtime)
    assert result.returncode == 0, result.stdout + result.stderr


def test_a_faultless_library_passes_by_a_relative_path(fake, ledgers):
    library = fake()
    result = abi_check("--ledgers", ledgers, "--library", library.name, cwd=library.parent)
    assert result.returncode == 0, result.stdout + result.stderr


def test_an_older_library_is_held_to_its_own_ledger(fake, ledgers, tmp_path):
    new_entry = append("SE_ExecutorApiFn", "void (*New)(void);")
    header = edited_header(tmp_path, new_entry, raise_version("MINOR"))
    result = abi_check("--ledgers", ledgers, "--header", header, "--library", fake())
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("flag", FAULTS)
def test_a_fault_is_named_even_in_a_stripped_library(fake, ledgers, flag):
    result = abi_check("--ledgers", ledgers, "--library", fake(flag, "-s"))
    assert result.returncode == 1, result.stdout + result.stderr
    assert FAULTS[flag] in result.stdout


def test_a_library_that_does_not_load_is_no_verdict(fake, ledgers):
    result = abi_check("--ledgers", ledgers, "--library", fake("-DMISSING_IMPORT"))
    assert result.returncode == 2
    assert "se_absent" in result.stderr
