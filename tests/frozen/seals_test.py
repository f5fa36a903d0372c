"""seals.py, on a small checkout of its own."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

LEDGER = "tools/abi_check/ledgers/abi-1.0.txt"
COPY = "tests/frozen/1.0/se_c_api.h"
CLIENT = "tests/frozen/1.0/client.c"
SEAL = "tests/frozen/seals/1.0.sha256"


def write(root, name, text):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_text(text)


def expect(root, status, words, *arguments):
    command = [sys.executable, Path(__file__).with_name("seals.py"), "--root", root, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (status, "")
    assert words in result.stdout


def git(root, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *identity, *arguments], cwd=root, check=True, capture_output=True)


def commit(root):
    git(root, "add", "--all")
    git(root, "commit", "--no-gpg-sign", "--message", "Change")


@pytest.fixture
def draft(tmp_path):
    root = tmp_path / "checkout"
    write(root, LEDGER, "abi 1.0 draft\n")
    for name in ("include/se_c_api.h", COPY, CLIENT):
        write(root, name, "text\n")
    return root


@pytest.fixture
def sealed(draft):
    write(draft, LEDGER, "abi 1.0 frozen\n")
    expect(draft, 0, "intact: 1.0", "--seal", "1.0")
    return draft


def test_a_draft_may_change_and_cannot_be_sealed(draft):
    expect(draft, 0, "intact: nothing")
    expect(draft, 1, "is not frozen", "--seal", "1.0")


def test_a_frozen_ledger_needs_a_seal_and_that_the_final_header(draft):
    write(draft, LEDGER, "abi 1.0 frozen\n")
    expect(draft, 1, "has no seal")
    write(draft, "include/se_c_api.h", "mended\n")
    expect(draft, 1, "is not a copy", "--seal", "1.0")


@pytest.mark.parametrize("name", [LEDGER, COPY, CLIENT])
def test_a_change_or_a_removal_is_refused_without_history(sealed, name):
    write(sealed, name, "abi 1.0 draft\n")
    expect(sealed, 1, f"{name} was changed")
    expect(sealed, 1, "has a seal already", "--seal", "1.0")
    (sealed / name).unlink()
    expect(sealed, 1, f"{name} was removed")


def test_an_added_file_is_refused(sealed):
    write(sealed, "tests/frozen/1.0/more/new.c", "")
    expect(sealed, 1, "more/new.c was added")


def test_the_header_and_a_later_draft_may_change(sealed):
    write(sealed, "include/se_c_api.h", "grown\n")
    write(sealed, "tools/abi_check/ledgers/abi-1.1.txt", "abi 1.1 draft\n")
    expect(sealed, 0, "intact: 1.0.")


@pytest.mark.skipif(shutil.which("git") is None, reason="git is not installed")
def test_history_shows_a_new_seal_and_a_shallow_clone_still_checks(sealed, tmp_path):
    git(sealed, "init")
    commit(sealed)
    write(sealed, "README", "")
    commit(sealed)
    shallow = tmp_path / "shallow"
    git(tmp_path, "clone", "--depth=1", sealed.as_uri(), shallow)
    expect(shallow, 0, "intact: 1.0")
    write(shallow, CLIENT, "changed\n")
    expect(shallow, 1, f"{CLIENT} was changed")

    write(sealed, CLIENT, "changed\n")
    (sealed / SEAL).unlink()
    expect(sealed, 1, "not as it was first committed", "--seal", "1.0")
    commit(sealed)
    expect(sealed, 1, "not as it was first committed")
