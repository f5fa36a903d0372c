"""What Python remembers of a stream's work. It outlives the stream while anything refers to it."""

from __future__ import annotations

import weakref
from collections import deque
from typing import NamedTuple

from ._errors import Cause
from ._lifetimes import memory, next_token

_TRIM_INTERVAL = 256


class Backlog:
    """The host memory that a stream has borrowed, and the exceptions that have failed it."""

    def __init__(self) -> None:
        # (a ticket drawn after the copy was enqueued, the token of its host memory)
        self._loans: deque[tuple[int, int]] = deque()
        self._causes: set[Cause] = set()
        self._waiters: weakref.WeakValueDictionary[int, Backlog] = weakref.WeakValueDictionary()

    def add_loan(self, token: int) -> None:
        """Notes the host memory of a copy that has been enqueued."""
        self._loans.append((next_token(), token))
        if len(self._loans) % _TRIM_INTERVAL == 0:
            self.end_loans(0)

    def mark(self) -> Mark:
        """Stands for the work so far. Take it before the wait or record that it goes with."""
        return Mark(self, next_token())

    def end_loans(self, ticket: int) -> None:
        """Lets go of what was borrowed before `ticket`, and forgets loans that have ended.

        Destructors run some time after a wait has returned. Without this, a caller could not
        resize a bytearray or close a mapped file straight after synchronizing.
        """
        while True:
            try:
                loan = drawn, token = self._loans.popleft()
            except IndexError:
                return
            if drawn > ticket and token in memory:
                self._loans.appendleft(loan)
                return
            memory.pop(token, None)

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
