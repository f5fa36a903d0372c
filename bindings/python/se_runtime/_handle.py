"""The bases of the objects that stand for something in the runtime."""

from __future__ import annotations

from collections.abc import Callable, Generator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from ._arguments import expect_callable
from ._backlog import Mark
from ._callbacks import refuse_coroutine, run_completion
from ._core import CODE, Count, Loan
from ._declarations import ffi
from ._errors import Error, InvalidArgumentError
from ._native import END_LOAN, api, check, describe
from ._values import from_struct
from ._waits import called_back

if TYPE_CHECKING:
    from typing_extensions import Self

_T = TypeVar("_T")


def expect_open(count: Count) -> None:
    if count.is_closed or count.retain().is_closed:
        raise InvalidArgumentError("the object is closed, or belongs to the parent process")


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

    def __init__(self, handle: Count) -> None:
        self._handle = handle

    def close(self) -> None:
        """Releases the object, once. This neither waits for queued work nor cancels it."""
        self._handle.close()

    def _probe(self) -> None:
        expect_open(self._handle)

    def _describe(self, kind: type[_T], entry: Any) -> _T:
        """Gives a description, from an entry that outputs the struct of that name."""
        handle = self._handle.retain()  # its strings last only as long as the handle
        return from_struct(kind, describe(f"SE_{kind.__name__}", entry, handle))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Lease(Handle):
    """Keeps a native object valid, and memory from being reused.

    Close it only when the foreign work has finished. `native` is the vendor's handle or address;
    for memory, the slice lies `offset` bytes into that and has `size` bytes.
    """

    def __init__(self, handle: Count, native: int, offset: int = 0, size: int = 0) -> None:
        super().__init__(handle)
        self.native: int | None = native or None
        self.offset = offset
        self.size = size

    def _details(self) -> str:
        return f"of {self.native or 0:#x}"


class Work(Handle):
    """Stands for queued work, and can be awaited."""

    _ENTRY_PREFIX: str

    def _marks(self) -> Sequence[Mark]:
        """Where the work ends."""
        raise NotImplementedError  # an abstract base class would slow isinstance down

    def _is_current(self, marks: Sequence[Mark]) -> bool:
        """Whether a wait that began since `marks` were taken has covered them."""
        return True

    def _reached(self, marks: Sequence[Mark]) -> None:
        if self._is_current(marks):
            for backlog, ticket in marks:
                backlog.reach(ticket)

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
        loan = Loan(CODE, finish)
        check(entry(self._handle, run_completion, loan, END_LOAN, giving=(loan,)))

    def __await__(self) -> Generator[Any, None, None]:
        marks = self._marks()
        yield from called_back(self.add_callback).__await__()
        self._reached(marks)
