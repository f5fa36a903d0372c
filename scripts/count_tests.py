"""Usage: count_tests.py BUILD/meson-logs/testlog.json

Prints "N passed, N failed" for the last "meson test". Meson counts programs;
this counts the cases in them, from the output of GoogleTest or from a closing
line like its own or pytest's. A program with neither is one case.
"""

import json
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any

GTEST_LINE = re.compile(r"\[ +(RUN|OK|FAILED|SKIPPED) +\] ([^\s,]+)")
# A case that began and never ended took its program down.
GTEST_OUTCOMES = {"RUN": "failed", "OK": "passed", "FAILED": "failed", "SKIPPED": "skipped"}
CLOSING_LINE = re.compile(r"\d+ \w+(, \d+ \w+)*( in [\d.]+s.*)?")


def count_gtest_cases(output: str) -> Counter[str]:
    outcomes: dict[str, str] = {}
    for word, case in GTEST_LINE.findall(output):
        if word == "RUN" or case in outcomes:
            outcomes[case] = GTEST_OUTCOMES[word]
    return Counter(outcomes.values())


def read_closing_line(output: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    line = output.rstrip().rpartition("\n")[2]
    if CLOSING_LINE.fullmatch(line):
        for number, word in re.findall(r"(\d+) (passed|failed|skipped|error)", line):
            counts["failed" if word == "error" else word] += int(number)
    return +counts


def count_cases(program: dict[str, Any]) -> Counter[str]:
    """Counts the cases of one entry of Meson's log."""
    if program["result"] == "EXPECTEDFAIL":
        return Counter(passed=1)
    output = program.get("stdout") or ""
    counts = count_gtest_cases(output) or read_closing_line(output)
    outcome = {"OK": "passed", "SKIP": "skipped"}.get(program["result"], "failed")
    # A crash, a timeout or a sanitizer can fail a program without failing a case.
    if not counts or (outcome == "failed" and not counts["failed"]):
        counts[outcome] += 1
    return counts


def main(log: Path) -> int:
    lines = log.read_text(errors="replace").splitlines() if log.exists() else []
    if not lines:
        print("No test ran.", file=sys.stderr)
        return 1
    total: Counter[str] = Counter()
    for program in map(json.loads, lines):
        counts = count_cases(program)
        if counts["failed"]:
            print(f"FAILED: {counts['failed']} in {program['name']}")
        total += counts
    skipped = f", {total['skipped']} skipped" if total["skipped"] else ""
    print(f"{total['passed']} passed, {total['failed']} failed{skipped}")
    return 1 if total["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
