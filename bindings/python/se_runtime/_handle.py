"""The bases of the objects that stand for something in the runtime."""

from __future__ import annotations

import abc
from collections.abc import Callable, Generator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from ._arguments import expect_callable
from ._backlog import Mark
from ._callbacks import refuse_coroutine, run_completion
from ._declarations import ffi
from ._errors import Error
from ._lifetimes import code, keep
from ._native import CData, address, api, check
from ._waits import called_back

if TYPE_CHECKING:
    from typing_extensions import Self


def own(handle: CData) -> CData:
    """Takes over a count, which goes with the result or at `ffi.release` of it."""
    return ffi.gc(handle, api.Handle_Release)


class Resource:
    """Belongs to this process, and shows its state."""

    def _details(self) -> str:
        return ""

    def _probe(self) -> None:
        """Raises an error if the object is gone."""

    def __repr__(self) -> str:
        try:
            self._probe()
            details = self._details()
        except Error:
            details = "(released)"
        return f"<{f'se_runtime.{type(self).__name__} {details}'.rstrip()}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"a {type(self).__name__} cannot be pickled or copied; "
            "in another process, open the device again"
        )


class Handle(Resource):
    """Is released by `close`, at the end of a `with` block, or when it is dropped."""

    def __init__(self, handle: CData) -> None:
        self._handle = own(handle)

    def close(self) -> None:
        """Releases the object, once. This neither waits for queued work nor cancels it."""
        ffi.release(self._handle)

    def _probe(self) -> None:
        check(api.Handle_Retain(self._handle))
        check(api.Handle_Release(self._handle))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Lease(Handle):
    """Keeps a native object valid, and memory from being reused.

    Close it only when the foreign work has finished. `native` is the vendor's handle or address;
    for memory, the slice lies `offset` bytes into that and has `size` bytes.
    """

    def __init__(self, handle: CData, native: CData, offset: int = 0, size: int = 0) -> None:
        super().__init__(handle)
        self.native: int | None = address(native) or None
        self.offset = offset
        self.size = size

    def _details(self) -> str:
        return f"of {self.native or 0:#x}"


class Work(Handle, abc.ABC):
    """Stands for queued work, and can be awaited."""

    _ENTRY_PREFIX: str

    @abc.abstractmethod
    def _marks(self) -> Sequence[Mark]:
        """Where the work ends."""

    def _is_current(self, marks: Sequence[Mark]) -> bool:
        """Whether a wait that began since `marks` were taken has covered them."""
        return True

    def _reached(self, marks: Sequence[Mark]) -> None:
        if self._is_current(marks):
            for mark in marks:
                mark.reached()

    def query(self) -> bool:
        """Tells whether the work has finished, without waiting. Raises its failure."""
        marks = self._marks()
        done = ffi.new("uint32_t*")
        check(getattr(api, f"{self._ENTRY_PREFIX}_Query")(self._handle, done))
        if done[0]:
            self._reached(marks)
        return bool(done[0])

    def add_callback(self, callback: Callable[[Error | None], object]) -> None:
        """Calls back once, on a runtime thread, with the work's failure or None.

        Callbacks hold no stream and run in no particular order, and no wait covers them.
        """
        expect_callable(callback, "callback", optional=False)

        # Holding the marks keeps the cause of a failure until it is delivered.
        def finish(error: Error | None, _marks: object = self._marks()) -> None:
            refuse_coroutine(callback(error))

        entry = getattr(api, f"{self._ENTRY_PREFIX}_AddCallback")
        check(entry(self._handle, run_completion, *keep(code, finish)))

    def __await__(self) -> Generator[Any, None, None]:
        marks = self._marks()
        yield from called_back(self.add_callback).__await__()
        self._reached(marks)
