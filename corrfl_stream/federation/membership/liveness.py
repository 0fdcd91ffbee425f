"""Who is up, in event time.

A group is *up* while its worker reports readings and its heartbeats arrive. What its being down means depends
on the rest of the room. Down alone, it is missing, and is rebuilt. Down with all the others, the room is
silent, and there is nothing to rebuild from. When a silent room comes back, its other groups are excused for
three intervals, in which to follow.

Each minute in which something happened, every group is in one `Condition`, and TRANSITIONS gives its next
`State` and the event that says so. A pair that is not in the table changes nothing.
"""

from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from corrfl_schemas.liveness import EventKind
from corrfl_schemas.sensing import SILENT_INTERVALS

ALONE = "The room has a single group, so nothing can rebuild it."


class State(StrEnum):
    WAITING = "waiting"
    PRESENT = "present"
    SILENT = "silent"
    EXCUSED = "excused"
    MISSING = "missing"
    RETIRED = "retired"


class Condition(Enum):
    NEVER_REPORTED = auto()
    UP = auto()
    DOWN_WITH_ALL = auto()
    DOWN_ALONE = auto()
    DOWN_WITH_EXCUSE = auto()
    UNLISTED = auto()


TRANSITIONS: dict[tuple[State, Condition], tuple[State, EventKind | None]] = {
    (State.WAITING, Condition.UP): (State.PRESENT, None),
    (State.WAITING, Condition.DOWN_WITH_ALL): (State.SILENT, None),
    (State.WAITING, Condition.DOWN_ALONE): (State.MISSING, "group_missing"),
    (State.PRESENT, Condition.DOWN_WITH_ALL): (State.SILENT, None),
    (State.PRESENT, Condition.DOWN_ALONE): (State.MISSING, "group_missing"),
    (State.SILENT, Condition.UP): (State.PRESENT, None),
    (State.SILENT, Condition.DOWN_ALONE): (State.EXCUSED, None),
    (State.EXCUSED, Condition.UP): (State.PRESENT, None),
    (State.EXCUSED, Condition.DOWN_WITH_ALL): (State.SILENT, None),
    (State.EXCUSED, Condition.DOWN_ALONE): (State.MISSING, "group_missing"),
    (State.MISSING, Condition.UP): (State.PRESENT, "group_back"),
    **{(state, Condition.UNLISTED): (State.RETIRED, None) for state in State},
}


class Transition(NamedTuple):
    kind: EventKind
    group: str | None
    since: int


@dataclass
class Presence:
    state: State = State.WAITING
    interval_min: int = 1
    reporting: bool | None = None
    """Whether its worker reports readings. It is None before the first."""
    heard: bool = True
    """Whether its heartbeats arrive."""
    since: int = 0
    """When it last went up or down."""
    excused_until: int | None = None

    @property
    def up(self) -> bool:
        return bool(self.reporting) and self.heard

    def note(self, since: int, reporting: bool | None = None, heard: bool | None = None) -> None:
        was_up = self.up
        self.reporting = self.reporting if reporting is None else reporting
        self.heard = self.heard if heard is None else heard
        if self.up != was_up:
            self.since, self.excused_until = max(since, self.since), None

    def condition(self, minute: int, room_up: bool) -> Condition:
        if self.reporting is None:
            return Condition.NEVER_REPORTED
        if self.up:
            return Condition.UP
        if not room_up:
            return Condition.DOWN_WITH_ALL
        excused = self.excused_until is not None and minute < self.excused_until
        return Condition.DOWN_WITH_EXCUSE if excused else Condition.DOWN_ALONE

    def move(self, condition: Condition) -> EventKind | None:
        self.state, event = TRANSITIONS.get((self.state, condition), (self.state, None))
        return event


@dataclass
class Liveness:
    groups: dict[str, Presence] = field(default_factory=dict)
    silent: bool = False
    changed_at: int = 0
    """When the room last came back, or lost a group for good. No outage or silence starts earlier."""

    def follow(self, intervals_min: dict[str, int], minute: int) -> None:
        """Take a roster's groups. Nothing is kept of one that is retired."""
        for name, interval_min in intervals_min.items():
            self.groups.setdefault(name, Presence()).interval_min = interval_min
        for name in self.groups.keys() - intervals_min.keys():
            self.groups[name].move(Condition.UNLISTED)
            self.changed_at = minute
        self.groups = {name: group for name, group in self.groups.items() if group.state != State.RETIRED}

    def deadlines(self) -> list[int]:
        return [group.excused_until for group in self.groups.values() if group.excused_until is not None]

    def settle(self, minute: int) -> list[Transition]:
        """Move each group to its next state. Call it once all that happened at this minute is noted."""
        up_since = min((group.since for group in self.groups.values() if group.up), default=None)
        changes = []
        for name, group in self.groups.items():
            was = group.state
            if kind := group.move(group.condition(minute, room_up=up_since is not None)):
                changes.append(Transition(kind, name, group.since))
            if group.state != State.EXCUSED:
                group.excused_until = None
            elif was != State.EXCUSED:
                group.excused_until = minute + SILENT_INTERVALS * group.interval_min
        return self._settle_room(up_since) + sorted(changes, key=lambda change: change.kind != "group_back")

    def _settle_room(self, up_since: int | None) -> list[Transition]:
        silent_since = [group.since for group in self.groups.values() if group.state == State.SILENT]
        if silent_since and not self.silent:
            self.silent = True
            return [Transition("room_silent", None, max(self.changed_at, *silent_since))]
        if up_since is not None and self.silent:
            self.silent, self.changed_at = False, up_since
            return [Transition("room_back", None, up_since)]
        return []
