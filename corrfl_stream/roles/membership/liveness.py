"""Who is up, in event time.

A group is up while its worker reports readings and its heartbeats arrive. What its being down means
depends on the rest of the room:

    the group   another group is up   the group is
    up          -                     present; an open outage ends
    down        yes                   missing; an outage opens, and it is rebuilt
    down        no                    in a silent room; nothing opens, and nothing is rebuilt

When a silent room comes back, its other groups get three intervals to follow before they are missing.
"""

from dataclasses import dataclass, field

from corrfl_schemas.liveness import EventKind
from corrfl_stream.roles.core.timing import SILENT_INTERVALS

ALONE = "The room has a single group, so nothing can rebuild it."

Change = tuple[EventKind, str | None, int]
"""What happened, to which group, and since when."""


@dataclass
class Presence:
    interval_min: int = 1
    reporting: bool | None = None
    """None before its first reading."""
    heard: bool = True
    since: int = 0
    """When it last went up or down."""
    missing: bool = False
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


@dataclass
class Liveness:
    groups: dict[str, Presence] = field(default_factory=dict)
    silent: bool = False

    def deadlines(self) -> list[int]:
        return [group.excused_until for group in self.groups.values() if group.excused_until is not None]

    def settle(self, minute: int) -> list[Change]:
        """Call when everything that happened at this minute has been noted."""
        up = {name: group for name, group in self.groups.items() if group.up}
        down = {
            n: g for n, g in self.groups.items() if not g.up and g.reporting is not None and not g.missing
        }
        changes: list[Change] = []
        if not up:
            for group in down.values():
                group.excused_until = None
            if down and not self.silent:
                self.silent = True
                changes.append(("room_silent", None, max(group.since for group in down.values())))
            return changes
        if self.silent:
            self.silent = False
            back = min(group.since for group in up.values())
            changes.append(("room_back", None, back))
            for group in down.values():
                group.since = max(group.since, back)
                group.excused_until = minute + SILENT_INTERVALS * group.interval_min
        for name, group in up.items():
            if group.missing:
                group.missing = False
                changes.append(("group_back", name, group.since))
        for name, group in down.items():
            if group.excused_until is None or group.excused_until <= minute:
                group.missing, group.excused_until = True, None
                changes.append(("group_missing", name, group.since))
        return changes
