"""The command line, and the job's input and output."""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import select
import signal
import sys
import time
from collections.abc import Iterator

from .. import Error, library_path
from .. import open as open_device
from .pipeline import count_bytes
from .report import format_bytes, format_report, quote

_NAME = "python -m se_runtime"
_STDIN, _STDOUT, _STDERR = 0, 1, 2
_ERASE_LINE = "\r\033[K"
_PROGRESS_SECONDS = 0.1


@contextlib.contextmanager
def _explaining(action: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(f"cannot {action}: {error.strerror}") from error


class _Input:
    """A file or pipe. On a terminal, reading it shows the progress."""

    def __init__(self, path: str) -> None:
        self.name = "standard input" if path == "-" else quote(path)
        with _explaining(f"read {self.name}"):
            self._file = io.FileIO(_STDIN, closefd=False) if path == "-" else io.FileIO(path)
        self._total = os.fstat(self._file.fileno()).st_size
        self._done = 0
        self._shown_at: float | None = None

    def read_into(self, memory: memoryview) -> int:
        size = 0
        with _explaining(f"read {self.name}"):
            while size < len(memory) and (count := self._file.readinto(memory[size:])) != 0:
                if count is None:  # a pipe that does not block
                    select.select([self._file], [], [])
                else:
                    size += count
        self._done += size
        if size == len(memory) and os.isatty(_STDERR):
            self._show_progress()
        return size

    def _show_progress(self) -> None:
        now = time.monotonic()
        if self._shown_at is None or now - self._shown_at >= _PROGRESS_SECONDS:
            self._shown_at = now
            line = f"{_ERASE_LINE}read {format_bytes(self._done)}"
            if self._done <= self._total:
                line += f" of {format_bytes(self._total)} ({self._done / self._total:.0%})"
            print(line, end="", file=sys.stderr, flush=True)

    def close(self) -> None:
        self._file.close()
        if self._shown_at is not None:
            print(_ERASE_LINE, end="", file=sys.stderr, flush=True)


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog=_NAME,
        description="Counts the bytes of FILE on the device that SE_DEVICE names (default host:0).",
    )
    parser.add_argument(
        "file",
        nargs="?",
        metavar="FILE",
        help="a file, a pipe, or - for standard input; default: the runtime library's own file",
    )
    parser.add_argument(
        "--all", action="store_true", help="list every byte that occurs, not only the commonest"
    )
    return parser.parse_args()


def _run(path: str | None, *, all_bytes: bool) -> None:
    with contextlib.closing(_Input(library_path() if path is None else path)) as source:
        executor = open_device()
        result = count_bytes(executor, source.read_into)
    report = format_report(executor.device, source.name, result, all_bytes=all_bytes)
    # Not sys.stdout, which would try a failed write again at exit.
    with _explaining("write to standard output"), open(_STDOUT, "wb", closefd=False) as output:
        output.write(report.encode(errors="backslashreplace"))
    executor.flush_trace()


def main() -> int:
    arguments = _parse()
    try:
        _run(arguments.file, all_bytes=arguments.all)
    except Error as error:
        print(f"{_NAME}: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return 0
