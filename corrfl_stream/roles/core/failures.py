"""What a role keeps of a room whose code has raised, and when that room is tried again.

A room that raised may be half way through a change, so it is never used again. A new one takes its place,
with what the old one had learned. The new one goes on at once after a first failure. After each further one
it rests for longer, which means that it takes messages but closes no minute.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from traceback import walk_tb
from typing import Any, Protocol

from corrfl_schemas.control import Roster
from corrfl_stream.roles.core.inbox import Inbox

FIRST_REST_S, LONGEST_REST_S = 60.0, 600.0
COLD_AFTER = 8
"""After this many failures the fault may lie in what was learned, so every other attempt goes without it."""
STEADY_MIN = 60
"""A room has recovered once it has closed this many minutes without failing."""
KEPT_MIN = 3 * 1440
"""What was learned is kept this long after a cold start. The fault may be in code that has yet to run."""
REASON_CHARS = 200


class Salvage(Protocol):
    """Copies what a room has learned out of it, by way of its stored form."""

    def pack(self, room: Any) -> bytes | None:
        """None for a role that learns nothing worth keeping."""

    def unpack(self, learned: bytes) -> Any:
        """What the role's `warm` would hold for the room."""


@dataclass
class Failure:
    minute: int
    """The first minute for which nothing has been published."""
    roster: Roster | None = None
    """Set only while no new room can be opened."""
    count: int = 0
    rests_until_s: float = 0
    learned: bytes | None = None
    cold: bool = False
    """Whether the room that runs now started without `learned`."""
    stood_in: bool = False
    """Whether minutes have been published in its place since it was opened, so that it must skip them."""
    recovered: bool = False

    def note(self, now_s: float) -> None:
        """Count one more failure, and choose the next attempt."""
        self.count, self.recovered = self.count + 1, False
        # A cold attempt follows a warm one at once, lest a fault that has passed meanwhile is put down to it.
        self.cold = self.count >= COLD_AFTER and not self.cold and self.learned is not None
        rest_s = min(FIRST_REST_S * 2 ** min(self.count - 2, COLD_AFTER), LONGEST_REST_S)
        self.rests_until_s = now_s + (0 if self.count == 1 or self.cold else rest_s)


def reason_of(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ").partition("\n")[0][:REASON_CHARS]


def room_that_raised(error: Exception, rooms: Mapping[str, Any]) -> str | None:
    """The name of the room that the innermost call was about, as its `self` or its variable `room`."""
    for frame, _ in reversed(list(walk_tb(error.__traceback__))):
        for value in map(frame.f_locals.get, ("self", "room")):
            name = getattr(getattr(value, "roster", None), "room", None)
            if name and rooms.get(name) is value:
                return str(name)
    return None


def drop_waiting_input(room: object) -> None:
    """Empty every inbox in a room. What waits in them may be what made it raise."""
    for inbox in _inboxes(room):
        inbox.minutes, inbox.values, inbox.doubted = inbox.minutes[:0], inbox.values[:0], None


def _inboxes(part: object) -> Iterator[Inbox]:
    if isinstance(part, Inbox):
        yield part
    elif isinstance(part, dict):
        for value in part.values():
            yield from _inboxes(value)
    elif dataclasses.is_dataclass(part):
        for field in dataclasses.fields(part):
            yield from _inboxes(getattr(part, field.name))
