"""What Python remembers of a stream's work. It outlives the stream while anything refers to it."""

from __future__ import annotations

import weakref
from collections import deque
from typing import NamedTuple

from ._errors import Cause
from ._lifetimes import memory, next_token


class Backlog:
    """The host memory that a stream has borrowed, and the exceptions that have failed it."""

    def __init__(self) -> None:
        # The tokens of host memory, each added after its copy was enqueued.
        self.loans: list[int] = []
        # Earlier ones, each batch with a ticket that was drawn after it.
        self._batches: deque[tuple[int, list[int]]] = deque()
        self._causes: set[Cause] = set()
        self._waiters: weakref.WeakValueDictionary[int, Backlog] = weakref.WeakValueDictionary()

    def mark(self) -> Mark:
        """Stands for the work so far. Take it before the wait or record that it goes with."""
        if batch := self.loans.copy():
            # A race here can lose a token, but its destructor still ends the loan.
            del self.loans[: len(batch)]
            self.end_loans(0)
            self._batches.append((next_token(), batch))
        return Mark(self, next_token())

    def end_loans(self, ticket: int) -> None:
        """Lets go of what was borrowed before `ticket`, and forgets loans that have ended.

        Destructors run some time after a wait has returned. Without this, a caller could not
        resize a bytearray or close a mapped file straight after synchronizing.
        """
        while self._batches:
            try:
                drawn, batch = self._batches.popleft()
            except IndexError:  # another thread was faster
                return
            if drawn < ticket:
                for token in batch:
                    memory.pop(token, None)
            elif not memory.keys().isdisjoint(batch):
                self._batches.appendleft((drawn, batch))
                return

    def add_waiter(self, waiter: Backlog) -> None:
        """Notes that a failure of this stream passes to another, and so must its cause."""
        self._waiters[id(waiter)] = waiter
        for cause in self._causes.copy():
            waiter.add_cause(cause)

    def add_cause(self, cause: Cause) -> None:
        """Keeps an exception for as long as a stream or event can report its failure."""
        reached: list[Backlog | None] = [self]
        while reached:
            backlog = reached.pop()
            if backlog is not None and cause not in backlog._causes:
                backlog._causes.add(cause)
                reached += [waiter() for waiter in backlog._waiters.valuerefs()]


class Mark(NamedTuple):
    """A point in a stream's work."""

    backlog: Backlog
    ticket: int

    def reached(self) -> None:
        """To be called when the work up to here is known to have finished."""
        self.backlog.end_loans(self.ticket)
