"""What Python remembers of a stream's work. It outlives the stream while anything refers to it.

Nothing here asks the runtime whether work has failed, for that would count as telling the user.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence
from typing import TypeAlias

from . import _core
from ._core import next_ticket
from ._errors import Cause, Untold

# These bound what is kept. Beyond them, an error has the exception's text but no __cause__.
_MOST_GROUPS = 16  # of one stream
_RECENT_GROUPS = 4  # of one command buffer
_GROUP_SIZE = 64


class _Group:
    """Exceptions that are kept together, by however many streams."""

    def __init__(self, *, is_certain: bool) -> None:
        self.is_certain = is_certain
        self.causes: list[Cause] = []
        self.untold: list[Untold] = []

    def add(self, cause: Cause) -> Cause:
        self.causes.append(cause)
        self.untold.append(cause.untold())
        return cause


class Backlog(_core.Backlog):
    """The host memory that a stream has borrowed, and the exceptions that have failed it.

    The buffers that the stream writes share `untold`, since reading them gives a failure that
    nobody was told of even after the stream has gone.
    """

    def __init__(self) -> None:
        # Each with the ticket of the operation that it has failed, or perhaps has.
        self._groups: dict[_Group, int] = {}
        self._healthy_until = 0

    def mark(self) -> Mark:
        """Stands for the work so far. Take it before the wait or record that it goes with."""
        return self, next_ticket()

    def reach(self, ticket: int) -> None:
        """Notes that the work before a ticket has finished well.

        Destructors run some time after a wait has returned. Without this, a caller could not
        resize a bytearray or close a mapped file straight after synchronizing.
        """
        self.end_loans(ticket)
        self._healthy_until = ticket
        if self._groups:
            for group, failed in self._groups.copy().items():
                if self._is_cleared(group, failed):
                    self._groups.pop(group, None)
            self.untold[:] = [group.untold for group in self._groups.copy()]

    def blame(self, ticket: int, cause: Cause) -> Cause:
        """Notes that the host function with a ticket has raised an exception."""
        group = _Group(is_certain=True)
        self._keep(group, ticket)
        return group.add(cause)

    def inherit(self, ticket: int, awaited: Sequence[Mark]) -> None:
        """The sequel of the wait with a ticket, to which the failure of what it awaited passes."""
        for backlog, end in awaited:
            for group, failed in backlog._groups.copy().items():
                if failed < end:
                    self.suspect(group, ticket)

    def suspect(self, group: _Group, ticket: int) -> None:
        is_new = group not in self._groups and not self._is_cleared(group, ticket)
        if is_new and len(self._groups) < _MOST_GROUPS:
            self._keep(group, ticket)

    def _keep(self, group: _Group, ticket: int) -> None:
        self._groups[group] = ticket
        self.untold.append(group.untold)

    def _is_cleared(self, group: _Group, ticket: int) -> bool:
        return not group.is_certain and ticket < self._healthy_until


Mark: TypeAlias = tuple[Backlog, int]
"""A point in a stream's work: its backlog, and a ticket."""


class Submissions:
    """Brings the exceptions of a command buffer's host functions to the streams that they fail.

    A host function is not told which submission runs it. So its exception is a suspect on the
    stream of each one that was unfinished, until a wait shows that stream to be healthy.
    """

    def __init__(self) -> None:
        self._unfinished: OrderedDict[int, None] = OrderedDict()
        self._groups: deque[_Group] = deque(maxlen=_RECENT_GROUPS)
        self._last_raised = 0

    def blame(self, cause: Cause) -> Cause:
        _core.drop_finished()  # earlier submissions take theirs, before this crowds one out
        self._last_raised = next_ticket()
        if not self._groups or len(self._groups[-1].causes) >= _GROUP_SIZE:
            self._groups.append(_Group(is_certain=False))
        return self._groups[-1].add(cause)

    def begin(self, backlog: Backlog, functions: object) -> Callable[[], None]:
        """Gives the sequel of a new submission, which keeps its functions until then."""
        ticket = next_ticket()
        self._unfinished[ticket] = None
        return functools.partial(self._finish, ticket, backlog, functions)

    def _finish(self, ticket: int, backlog: Backlog, _functions: object) -> None:
        del self._unfinished[ticket]
        if ticket < self._last_raised:
            for group in self._groups.copy():
                backlog.suspect(group, ticket)
        oldest = next(itertools.chain(self._unfinished, [math.inf]))
        if oldest > self._last_raised:
            self._groups.clear()
