"""Keeps Python objects alive while the runtime uses them, and ends that use at exit.

The runtime gets a token for the object, with a native destructor that only notes the token. A
thread of ours then drops the objects in batches.
"""

from __future__ import annotations

import atexit
import ctypes
import functools
import itertools
import os
import threading
import time
from typing import Any, TypeVar

from ._declarations import ffi
from ._errors import FailedPreconditionError
from ._native import CData, api, load, own_file

_T = TypeVar("_T")

# Python code that is running at exit gets this long; then it is left as a daemon thread is.
_EXIT_TIMEOUT_NS = 2_000_000_000
_BATCH_SECONDS = 0.01
_BATCH_SIZE = 1024
_VOID_POINTER = ffi.typeof("void*")

_increment = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))


def immortal(value: _T) -> _T:
    """Lets a value outlive the interpreter, as the runtime's threads do."""
    _increment(value)
    return value


next_token = itertools.count(1).__next__

# What queued work may touch, even while the interpreter shuts down.
memory: dict[int, Any] = immortal({})
# What the runtime calls. It goes at exit, so that it keeps nothing from being finalized.
code: dict[int, Any] = {}


@functools.cache
def support() -> Any:
    """The functions of native/support.h."""
    return immortal(load(own_file("libse_python.so")))


def keep(table: dict[int, Any], value: object) -> tuple[CData, CData]:
    """Holds `value` in a table, and gives the user_data and the destructor that let it go."""
    token = next_token()
    table[token] = value
    return ffi.cast(_VOID_POINTER, token), support().se_python_note_finished


class _Process:
    """What the child of a fork needs anew."""

    def __init__(self) -> None:
        # Whoever has held it knows that the tokens noted before are dealt with.
        self.dropping = threading.RLock()
        self.dropper: threading.Thread | None = None
        self.exiting = False


_process = _Process()
_client = immortal(ffi.new("char*"))


def drop_finished() -> None:
    """Drops the objects whose destructors have run."""
    tokens = ffi.new("uintptr_t[]", _BATCH_SIZE)
    with _process.dropping:
        while count := support().se_python_take_finished(tokens, _BATCH_SIZE):
            for token in ffi.unpack(tokens, count):
                if memory.pop(token, None) is None:
                    code.pop(token, None)


def _keep_dropping() -> None:
    while True:
        support().se_python_await_finished()
        time.sleep(_BATCH_SECONDS)
        drop_finished()


def start_client() -> CData:
    """Prepares for an executor, and gives its SE_ExecutorOptions.client."""
    if _process.exiting:
        raise FailedPreconditionError("no device can be opened once the interpreter is exiting")
    if _process.dropper is None:
        support()
        with _process.dropping:
            if _process.dropper is None:
                dropper = threading.Thread(target=_keep_dropping, name="se-dropper", daemon=True)
                dropper.start()
                _process.dropper = dropper
    return _client


@atexit.register
def _quiesce() -> None:
    _process.exiting = True
    if _process.dropper is not None:
        api.Status_Release(api.Runtime_Quiesce(_client, _EXIT_TIMEOUT_NS))
        code.clear()


def _start_anew() -> None:
    # The tables stay: finalizing the parent's objects here could undo the parent's work.
    global _process
    if _process.dropper is not None:
        support().se_python_forget_finished()
    _process = _Process()


os.register_at_fork(after_in_child=_start_anew)
