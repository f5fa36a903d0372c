"""The closing line of scripts/test hides no failure."""

import json
import sys

import pytest
from helpers import ROOT, attempt

PASS = "[ RUN      ] A.B\n[       OK ] A.B (0 ms)\n"
SKIP = "[ RUN      ] A.C\n[  SKIPPED ] A.C (0 ms)\n[  SKIPPED ] 1 test, listed below:\n"
FAIL = (
    "[ RUN      ] P/A.D/0\n[  FAILED  ] P/A.D/0, where GetParam() = 4 (0 ms)\n"
    "[  FAILED  ] 1 test, listed below:\n[  FAILED  ] P/A.D/0, where GetParam() = 4\n"
)
UNFINISHED = "[ RUN      ] A.E\n"

CASES = {
    "cases, not programs": ([("OK", PASS + SKIP), ("OK", PASS)], "2 passed, 0 failed, 1 skipped"),
    "a failed case once": ([("FAIL", PASS + FAIL)], "1 passed, 1 failed"),
    "a crash in a case": ([("FAIL", PASS + UNFINISHED)], "1 passed, 1 failed"),
    "a quiet exit in a case": ([("OK", PASS + UNFINISHED)], "1 passed, 1 failed"),
    "a failure after the last case": ([("FAIL", PASS)], "1 passed, 1 failed"),
    "a timeout": ([("TIMEOUT", "")], "0 passed, 1 failed"),
    "plain programs": ([("OK", "hello\n"), ("SKIP", "")], "1 passed, 0 failed, 1 skipped"),
    "a suite": ([("OK", "...\n7 passed, 0 failed, 2 skipped\n")], "7 passed, 0 failed, 2 skipped"),
    "pytest": ([("FAIL", "1 failed, 5 passed, 2 errors in 0.31s\n")], "5 passed, 3 failed"),
    "an expected failure": ([("EXPECTEDFAIL", "0 passed, 3 failed\n")], "1 passed, 0 failed"),
}


def count(log):
    return attempt(sys.executable, ROOT / "scripts" / "count_tests.py", log)


@pytest.mark.parametrize("name", CASES)
def test_it_counts(tmp_path, name):
    programs, line = CASES[name]
    log = tmp_path / "testlog.json"
    entries = ({"name": name, "result": result, "stdout": output} for result, output in programs)
    log.write_text("\n".join(map(json.dumps, entries)))
    result = count(log)
    assert result.stdout.splitlines()[-1] == line
    assert (result.returncode == 0) == (" 0 failed" in line)


def test_running_nothing_is_a_failure(tmp_path):
    result = count(tmp_path / "testlog.json")
    assert result.returncode == 1
    assert "No test ran" in result.stderr
