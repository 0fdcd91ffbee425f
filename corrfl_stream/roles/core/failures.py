"""What a role does with a room whose code has raised, so that its other rooms go on.

A room that raised may be half way through a change, so it is never used again. A new one takes its place,
with what the old one had learned. After a first failure the new room goes on at once. After each further
one it *rests* for longer: it takes messages, but closes no minute.

All of this needs `isolates_rooms`, which is set on Kafka. Without it, the error leaves the role.
"""

import dataclasses
import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from corrfl_schemas.control import Roster
from corrfl_schemas.liveness import Event
from corrfl_schemas.messages import Message
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.core.inbox import Inbox
from corrfl_stream.roles.core.timing import Moment
from corrfl_stream.roles.saving import kind_of, read_learned, save_learned

log = logging.getLogger(__name__)

FIRST_REST_S, LONGEST_REST_S = 60.0, 600.0
COLD_AFTER = 8
"""After this many failures the fault may lie in what was learned, so every other attempt goes without it."""
STEADY_MIN = 60
"""A room has recovered once it has closed this many minutes without failing."""
KEPT_MIN = 3 * 1440
"""What was learned is kept this long after a cold start. The fault may be in code that has yet to run."""
REASON_CHARS = 200


class RoomState(Protocol):
    """All that one role holds of one room."""

    roster: Roster

    @property
    def frontier(self) -> int:
        """The first minute that is not closed."""

    def enrol(self, roster: Roster, moment: Moment, out: list[Message]) -> None:
        """Follow a new roster. The first is the one that the room was opened with."""

    def take(self, message: Message, moment: Moment, out: list[Message]) -> bool:
        """Returns False if the message is about a node or group that the roster does not have."""

    def reports(self) -> list[Message]:
        """The room's running totals, for the monitor."""


Room = TypeVar("Room", bound=RoomState)


@dataclass
class Failure:
    minute: int
    """The first minute for which nothing has been published."""
    roster: Roster | None = None
    """It is set only while no new room can be opened."""
    count: int = 0
    rests_until_s: float = 0
    learned: bytes | None = None
    """What the room had learned, as `save_learned` gave it."""
    cold: bool = False
    """Whether the room that runs now started without `learned`."""
    stood_in: bool = False
    """Whether minutes have been published in the room's place since it was opened. It must skip those."""
    recovered: bool = False

    def note(self, now_s: float) -> None:
        """Count one more failure, and choose the next attempt."""
        self.count, self.recovered = self.count + 1, False
        # A cold attempt follows a warm one at once. Later, the fault might have passed by itself, and what
        # was learned would be dropped for nothing.
        self.cold = self.count >= COLD_AFTER and not self.cold and self.learned is not None
        rest_s = min(FIRST_REST_S * 2 ** min(self.count - 2, COLD_AFTER), LONGEST_REST_S)
        self.rests_until_s = now_s + (0 if self.count == 1 or self.cold else rest_s)


class FaultIsolation(ABC, Generic[Room]):
    """The part of `Role` that holds its rooms, and replaces those that fail."""

    def __init__(self, name: str, recipe: Recipe) -> None:
        self.name, self.recipe = name, recipe
        self.rooms: dict[str, Room] = {}
        self.warm: Mapping[str, Any] = {}
        """By room, what a new one starts from."""
        self.failed: dict[str, Failure] = {}
        self.isolates_rooms = False
        self._blamed: dict[str, tuple[Exception, Roster | None]] = {}
        """The rooms that have failed since the last step."""

    @abstractmethod
    def _open(self, roster: Roster) -> Room:
        """A new room, which starts from `warm`."""

    def _stand_in(self, room: str, start: int, stop: int) -> list[Message]:
        """What to publish for the minutes from `start` to before `stop`, in place of a room that has failed.

        No minute is asked for twice, nor one that the room has published or will. It must not raise.
        """
        return []

    def _rests(self, name: str, moment: Moment) -> bool:
        return name in self.failed and moment.now_s < self.failed[name].rests_until_s

    def _resting(self, moment: Moment) -> set[str]:
        return {name for name in self.failed if self._rests(name, moment)}

    def blame(self, room: str, error: Exception, roster: Roster | None = None) -> None:
        """Have the next step replace a room that failed outside one. Give `roster` if it never opened."""
        if not self.isolates_rooms:
            raise error
        self._blamed[room] = error, roster

    @property
    def has_blamed(self) -> bool:
        return bool(self._blamed)

    def _fail(
        self,
        name: str,
        error: Exception,
        moment: Moment,
        out: list[Message],
        roster: Roster | None = None,
        published_min: int | None = None,
    ) -> None:
        """Announce the failure, and replace the room.

        `published_min` is the first minute that the room has not published, if that is before its frontier.
        """
        if not self.isolates_rooms:
            raise error
        old = self.rooms.get(name)
        if old and (not roster or roster.revision < old.roster.revision):
            roster = old.roster
        if old:
            reached = old.frontier
        else:
            reached = moment.clock_min - 1 if moment.clock_min and not (roster and roster.replay) else 0
            reached = max(reached, roster.start if roster else 0)
        failure = self.failed.setdefault(name, Failure(reached if published_min is None else published_min))
        if not failure.count or failure.recovered:
            detail = f"The {self.name} met an error in this room, which it starts again: {reason_of(error)}"
            out.append(Event(kind="room_failed", room=name, time=reached, detail=detail))
            log.error("The %s met an error in %s, which it starts again", self.name, name, exc_info=error)
        else:
            log.error("The %s met an error in %s again: %s", self.name, name, reason_of(error))
        if published_min is not None and (start := max(published_min, failure.minute)) < reached:
            out += self._stand_in(name, start, reached)
        failure.minute = max(failure.minute, reached)
        if old and not failure.cold:
            with suppress(Exception):
                failure.learned = save_learned(self, old)
        failure.note(moment.now_s)
        if roster:
            self._replace(roster, failure, moment)

    def _replace(self, roster: Roster, failure: Failure, moment: Moment) -> Exception | None:
        """Open the room again at `failure.minute`, keeping all it can. Returns the error if none opens."""
        old, last_error = self.rooms.pop(roster.room, None), None
        learned = None if failure.cold else failure.learned
        for keeps_learned, keeps_place in ((True, True), (True, False), (False, True), (False, False)):
            try:
                room = self._open_at(roster, failure.minute, learned if keeps_learned else None, moment)
                # The federation's rooms count their records for each other, and must go on counting.
                if old and keeps_place and (take_place_of := getattr(room, "take_place_of", None)):
                    take_place_of(old)
                    for inbox in _inboxes(room):
                        inbox.clear()  # What waits in it may be what made the room raise.
            except Exception as error:
                last_error = error
            else:
                self.rooms[roster.room], failure.roster = room, None
                failure.cold = failure.learned is not None and (failure.cold or not keeps_learned)
                return None
        failure.roster = roster
        return last_error

    def _open_at(self, roster: Roster, minute: int, learned: bytes | None, moment: Moment) -> Room:
        later, warm = roster.model_copy(update={"start": max(roster.start, minute)}), self.warm
        try:
            self.warm = {roster.room: read_learned(kind_of(self), learned, self.recipe)} if learned else {}
            room = self._open(later)
        finally:
            self.warm = warm
        room.enrol(later, moment, [])
        room.roster = roster
        return room

    def _revisit_failed(self, moment: Moment, out: list[Message]) -> None:
        """Stand in for the rooms that rest, wake those that have rested, and say which have recovered."""
        blamed, self._blamed = self._blamed, {}
        for name, (error, roster) in blamed.items():
            self._fail(name, error, moment, out, roster)
        for name, failure in list(self.failed.items()):
            room = self.rooms.get(name)
            roster = room.roster if room else failure.roster
            if self._rests(name, moment) or not roster:
                live = not roster or not roster.replay
                if live and moment.caught_up and (stop := moment.clock_min or 0) > failure.minute:
                    if instead := self._stand_in(name, max(failure.minute, stop - STEADY_MIN), stop):
                        out += instead
                        failure.minute, failure.stood_in = stop, True
                    elif not roster and moment.now_s > failure.rests_until_s + 60 * STEADY_MIN:
                        del self.failed[name]
            elif not room or failure.stood_in:
                failure.stood_in = False
                if refusal := self._replace(roster, failure, moment):
                    self._fail(name, refusal, moment, out, roster)
            elif (steady_min := room.frontier - failure.minute) >= STEADY_MIN:
                if not failure.recovered:
                    failure.recovered, lost = True, " It has had to learn afresh." * failure.cold
                    detail = f"The {self.name} has run this room for an hour without an error.{lost}"
                    out.append(Event(kind="room_recovered", room=name, time=room.frontier, detail=detail))
                if not failure.cold or steady_min >= KEPT_MIN:
                    del self.failed[name]

    @property
    def failing(self) -> list[str]:
        """The rooms that have failed, and have yet to recover."""
        return sorted(name for name, failure in self.failed.items() if not failure.recovered)

    @property
    def last_failures(self) -> set[tuple[str, int, float]]:
        """This set gains an item with every failure, whereas only a room's first failure makes an event."""
        return {(name, failure.count, failure.rests_until_s) for name, failure in self.failed.items()}


def reason_of(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ").partition("\n")[0][:REASON_CHARS]


def _inboxes(part: object) -> Iterator[Inbox]:
    """Every inbox in a room, or in a part of one."""
    if isinstance(part, Inbox):
        yield part
    elif isinstance(part, dict):
        for value in part.values():
            yield from _inboxes(value)
    elif dataclasses.is_dataclass(part):
        for field in dataclasses.fields(part):
            yield from _inboxes(getattr(part, field.name))
