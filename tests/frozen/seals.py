"""Refuses any change to a frozen ledger or to its version's folder here.

A seal, seals/VERSION.sha256, lists the digests of those files, so the check needs
no history. Where there is history, it also refuses a change to a seal.
"""

import argparse
import hashlib
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

LEDGERS = Path("tools/abi_check/ledgers")
FOLDERS = Path("tests/frozen")
SEALS = FOLDERS / "seals"
HEADER = Path("include/se_c_api.h")


def frozen_versions(root: Path) -> set[str]:
    texts = (path.read_text(errors="replace") for path in (root / LEDGERS).glob("abi-*.txt"))
    return {version for text in texts for version in re.findall(r"(?m)^abi (\S+) frozen$", text)}


def digests(root: Path, version: str) -> dict[str, str]:
    paths = [root / LEDGERS / f"abi-{version}.txt", *sorted((root / FOLDERS / version).rglob("*"))]
    return {
        str(path.relative_to(root)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in paths
        if path.is_file()
    }


def git(root: Path, *arguments: str) -> str:
    """Nothing, unless git is here and the root is that of a repository."""
    if not (root / ".git").exists():
        return ""
    try:
        run = subprocess.run(["git", *arguments], cwd=root, capture_output=True, check=False)
    except FileNotFoundError:
        return ""
    return run.stdout.decode(errors="replace")


def first_seals(root: Path) -> dict[str, str]:
    """Each seal that history has, as it was first committed."""
    additions = ["--no-renames", "--diff-filter=A", "--name-only", "--format=%H"]
    seals = {}
    commit = ""
    for word in git(root, "log", *additions, "--", str(SEALS)).split():
        if "/" in word:
            seals[word] = git(root, "show", f"{commit}:{word}")
        else:
            commit = word
    return seals


def check(root: Path) -> Iterator[str]:
    seals = {path.stem: path.read_text() for path in (root / SEALS).glob("*.sha256")}
    folders = {path.name for path in (root / FOLDERS).glob("[0-9]*.[0-9]*")}
    for version in sorted(frozen_versions(root) - seals.keys()):
        remedy = "run" if version in folders else f"add {FOLDERS / version}, then run"
        yield f"ABI {version} is frozen but has no seal; {remedy} seals.py --seal {version}"
    for version, seal in sorted(seals.items()):
        sealed = {line[66:]: line[:64] for line in seal.splitlines()}
        present = digests(root, version)
        for path in sorted(sealed.keys() | present.keys()):
            if sealed.get(path) != present.get(path):
                how = "changed" if path in present else "removed"
                yield f"{path} was {how if path in sealed else 'added'} after ABI {version} froze"
    for path, text in first_seals(root).items():
        if seals.get(Path(path).stem) != text:
            yield f"the seal {path} is not as it was first committed"


def seal(root: Path, version: str) -> Iterator[str]:
    path = root / SEALS / f"{version}.sha256"
    copy = root / FOLDERS / version / HEADER.name
    if path.exists():
        yield f"ABI {version} has a seal already"
    elif version not in frozen_versions(root):
        yield f"the ledger of ABI {version} is not frozen; run se-abi-check --freeze"
    elif not copy.is_file() or copy.read_bytes() != (root / HEADER).read_bytes():
        yield f"{copy.relative_to(root)} is not a copy of {HEADER}"
    else:
        path.parent.mkdir(exist_ok=True)
        path.write_text(
            "".join(f"{sum_}  {name}\n" for name, sum_ in digests(root, version).items())
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seal", metavar="VERSION", help="seal a version that has just frozen")
    parser.add_argument("--root", type=Path, default=Path(__file__).resolve().parents[2])
    options = parser.parse_args()
    errors = list(seal(options.root, options.seal)) if options.seal else []
    errors = errors or list(check(options.root))
    for error in errors:
        print(f"error: {error}")
    if errors:
        print("What is frozen never changes: restore it, and put new things in a new version.")
    else:
        print(
            f"Frozen and intact: {', '.join(sorted(frozen_versions(options.root))) or 'nothing'}."
        )
    return 1 if errors else 0


if __name__ == "__main__":
    sys.exit(main())
