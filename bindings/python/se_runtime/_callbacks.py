"""The C functions through which the runtime calls Python.

Each gets the loan that was its user_data. An exception that has nowhere to go ends in
`sys.unraisablehook`.
"""

from __future__ import annotations

import functools
import os
import sys
import threading
import types
from collections.abc import Callable
from typing import Any

from . import _core
from . import _declarations as c
from ._arguments import unsigned
from ._core import Loan
from ._declarations import ffi
from ._errors import Cause, code_and_message, make_error
from ._native import CData
from ._values import Report, from_struct


class _Thread(threading.local):
    in_host_function = False
    source_failure: Cause | None = None


this_thread = _Thread()

# The child of a host function is in none: no stream has ordered its work.
os.register_at_fork(after_in_child=lambda: vars(this_thread).clear())


def _callback(kind: str, fallback: int | None = None) -> Callable[[Callable[..., Any]], CData]:
    def make(handler: Callable[..., Any]) -> CData:
        run = functools.partial(_core.run_loan, handler, fallback)
        return _core.immortal(ffi.callback(kind, run, error=fallback))

    return make


def _fail(error: CData, cause: Cause) -> int:
    status, message = code_and_message(cause.exception)
    message = message[: error.message_capacity - 1] + b"\0"
    ffi.memmove(error.message, message, len(message))
    error.native_code = cause.native_code
    return status


def refuse_coroutine(result: object) -> None:
    if isinstance(result, types.CoroutineType):
        result.close()
        raise TypeError(f"{result.__qualname__} is async, and the runtime's threads cannot await")


@_callback("SE_HostFn", c.SE_INTERNAL)
def run_host_function(loan: Loan, error: CData) -> Any:
    try:
        return _run(loan, error)
    finally:
        loan.end()  # so that its buffers are free before the stream goes on


def _run(loan: Loan, error: CData) -> Any:
    function, arguments, blame = loan.value
    this_thread.in_host_function = True
    try:
        refuse_coroutine(function(*arguments))
    except BaseException as exception:
        return _fail(error, blame(Cause(exception)))
    finally:
        this_thread.in_host_function = False
        del loan, blame  # or they and the traceback would keep each other
    return c.SE_OK


run_recorded_function = _callback("SE_HostFn", c.SE_INTERNAL)(_run)


@_callback("SE_CallbackFn")
def run_completion(loan: Loan, status: int, error: CData) -> None:
    callback = loan.value
    loan.end()
    if status == c.SE_OK:
        callback(None)
    else:
        callback(make_error(status, ffi.string(error.message), error.native_code, error.flags))


def _print_report(report: Report) -> None:
    print(report.message, file=sys.stderr)


# A hook has no value once it is being collected with its owner.


@_callback("SE_ReportFn")
def run_report_handler(loan: Loan, report: CData) -> None:
    handler = loan.value
    (_print_report if handler is None else handler)(from_struct(Report, report))


@_callback("SE_PressureFn")
def run_pressure_hook(loan: Loan, size: int) -> None:
    if (hook := loan.value) is not None:
        hook(size)


def _visitor(name: str) -> CData:
    def visit(loan: Loan, region: int, numa_node: int, size: int) -> None:
        if (options := loan.value) is not None:
            getattr(options, name)(region or None, numa_node if numa_node >= 0 else None, size)

    return _callback("SE_VisitorFn")(visit)


run_on_allocate = _visitor("on_allocate")
run_on_free = _visitor("on_free")


@_callback("SE_SourceAllocateFn", c.SE_INTERNAL)
def run_source_allocate(loan: Loan, size: int, alignment: int, region: CData, error: CData) -> Any:
    try:
        region[0] = unsigned(loan.value.source.allocate(size, alignment), "the source's region")
    except Exception as exception:
        this_thread.source_failure = Cause(exception)
        return _fail(error, this_thread.source_failure)
    return c.SE_OK


@_callback("SE_SourceFreeFn")
def run_source_free(loan: Loan, region: int, size: int) -> None:
    loan.value.source.free(region, size)
