"""The C functions through which the runtime calls Python.

Each finds its object by the token in user_data, and does nothing if exit has taken that away. An
exception that has nowhere to go ends in `sys.unraisablehook`.
"""

from __future__ import annotations

import gc
import threading
import types
from collections.abc import Callable
from typing import Any

from . import _declarations as c
from ._declarations import ffi
from ._errors import Cause, code_and_message, make_error
from ._lifetimes import code, drop_finished, immortal, memory
from ._native import CData, address, string
from ._values import Report, from_struct


class _Thread(threading.local):
    in_host_function = False


this_thread = _Thread()


def _callback(kind: str, **options: int) -> Callable[[Callable[..., Any]], CData]:
    return lambda function: immortal(ffi.callback(kind, function, **options))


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


@_callback("SE_HostFn", error=c.SE_INTERNAL)
def run_host_function(token: CData, error: CData) -> Any:
    return _run(code.pop(address(token), None), error)


@_callback("SE_HostFn", error=c.SE_INTERNAL)
def run_recorded_function(token: CData, error: CData) -> Any:
    return _run(code.get(address(token)), error)


def _run(call: Any, error: CData) -> Any:
    if call is None:
        return c.SE_CANCELLED
    function, arguments, keeper = call
    this_thread.in_host_function = True
    try:
        refuse_coroutine(function(*arguments))
    except BaseException as exception:
        cause = Cause(exception)
        keeper.add_cause(cause)
        return _fail(error, cause)
    finally:
        this_thread.in_host_function = False
    return c.SE_OK


@_callback("SE_CallbackFn")
def run_completion(token: CData, status: int, error: CData) -> None:
    callback = code.pop(address(token), None)
    if callback is None:
        return
    if status == c.SE_OK:
        callback(None)
    else:
        callback(make_error(status, string(error.message), error.native_code, error.flags))


@_callback("SE_ReportFn")
def run_report_handler(token: CData, report: CData) -> None:
    if (handler := code.get(address(token))) is not None:
        handler(from_struct(Report, report))


@_callback("SE_PressureFn")
def run_pressure_hook(token: CData, size: int) -> None:
    try:
        if (hook := code.get(address(token))) is not None:
            hook(size)
    finally:
        # Device memory does not count towards the collector's thresholds.
        drop_finished()
        gc.collect()


@_callback("SE_SourceAllocateFn", error=c.SE_INTERNAL)
def run_source_allocate(
    token: CData, size: int, alignment: int, region: CData, error: CData
) -> Any:
    hooks = memory[address(token)]
    try:
        region[0] = ffi.cast("void*", hooks.allocate(size, alignment))
    except BaseException as exception:
        hooks.last_cause = Cause(exception)
        return _fail(error, hooks.last_cause)
    return c.SE_OK


@_callback("SE_SourceFreeFn")
def run_source_free(token: CData, region: CData, size: int) -> None:
    memory[address(token)].options.source.free(address(region), size)


def _visitor(name: str) -> CData:
    def visit(token: CData, region: CData, numa_node: int, size: int) -> None:
        visitor = getattr(memory[address(token)].options, name)
        visitor(address(region) or None, numa_node if numa_node >= 0 else None, size)

    return _callback("SE_VisitorFn")(visit)


run_on_allocate = _visitor("on_allocate")
run_on_free = _visitor("on_free")
