"""The life of a ledger, and what se-abi-check does when it cannot check."""

import pytest
from helpers import HEADER, abi_check, declare, define, edited_header, raise_version

pytestmark = pytest.mark.usefixtures("libclang")

BREAK = define("SE_NOT_FOUND", "50")
NEXT_MINOR = raise_version("MINOR")


class Project:
    """A header and its ledgers, which start as one draft."""

    def __init__(self, folder):
        self.folder = folder
        self.ledgers = folder / "ledgers"
        assert self.check("--update-ledger").returncode == 0

    def check(self, *flags, edits=()):
        header = edited_header(self.folder, *edits)
        return abi_check("--header", header, "--ledgers", self.ledgers, *flags)

    def contents(self):
        return {path.name: path.read_text() for path in self.ledgers.iterdir()}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_the_committed_ledger_describes_the_header_from_any_folder(tmp_path):
    result = abi_check(cwd=tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr


def test_a_draft_is_enforced_until_it_is_written_again(project):
    assert project.check(edits=[BREAK]).returncode == 1
    assert project.check("--update-ledger", edits=[BREAK]).returncode == 0
    assert project.check(edits=[BREAK]).returncode == 0
    assert project.check().returncode == 1


def test_a_frozen_ledger_is_never_written_again(project):
    assert project.check("--freeze").returncode == 0
    frozen = project.contents()
    assert project.check("--update-ledger").returncode == 0
    assert project.check("--update-ledger", edits=[BREAK]).returncode == 1
    assert project.contents() == frozen


@pytest.mark.parametrize("edits", [[BREAK, NEXT_MINOR], [declare("#define UNPREFIXED 1")]])
def test_no_ledger_is_written_for_a_broken_header(project, edits):
    before = project.contents()
    assert project.check("--update-ledger", edits=edits).returncode == 1
    assert project.contents() == before


def test_a_new_minor_version_gets_a_ledger_that_binds_too(project):
    first = [NEXT_MINOR, declare("enum { SE_A, SE_B };")]
    assert project.check("--update-ledger", edits=first).returncode == 0
    assert len(project.contents()) == 2

    result = project.check(edits=[NEXT_MINOR, NEXT_MINOR, declare("enum { SE_B, SE_A };")])
    assert result.returncode == 1
    assert "SE_A changed from 0 (int) to 1 (int)" in result.stdout


def test_the_version_cannot_go_back(project):
    assert project.check("--update-ledger", edits=[NEXT_MINOR]).returncode == 0
    result = project.check()
    assert result.returncode == 1
    assert "the version went back" in result.stdout


def test_a_new_major_version_starts_afresh_on_request(project):
    edits = [BREAK, raise_version("MAJOR")]
    assert project.check("--update-ledger", edits=edits).returncode == 0
    assert project.check(edits=edits).returncode == 0


@pytest.mark.parametrize("damage", [lambda text: "", lambda text: text + "<<<<<<< HEAD\n"])
def test_a_damaged_ledger_is_no_verdict(project, damage):
    (path,) = project.ledgers.iterdir()
    path.write_text(damage(path.read_text()))
    result = project.check()
    assert result.returncode == 2
    assert path.name in result.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--header", "absent.h"], "absent.h is not a file"),
        (["--header", "."], "is not a file"),
        (["--library", "absent.so"], "absent.so is not a file"),
        (["--library", HEADER], "is not a shared library"),
        (["--ledgers", "."], "holds no ledger"),
        (["--no-such-flag"], "unrecognized arguments"),
    ],
)
def test_bad_input_is_no_verdict(tmp_path, arguments, words):
    result = abi_check(*arguments, cwd=tmp_path)
    assert result.returncode == 2
    assert words in result.stderr
