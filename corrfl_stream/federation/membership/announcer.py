"""Withholds the events of whatever keeps going down and up, so that they do not flood the topic."""

from dataclasses import dataclass, field

from corrfl_schemas.liveness import Event, EventKind

MOST_FALLS = 3
WINDOW_MIN = 180
"""What goes down more than MOST_FALLS times within this time *flaps*, until it is steady for as long."""

_FALLS: dict[EventKind, EventKind] = {
    "group_missing": "group_flapping",
    "room_silent": "room_flapping",
    "labels_missing": "labels_flapping",
}


@dataclass
class Subject:
    """A group, the room or its labels."""

    falls: list[int] = field(default_factory=list)
    """The recent minutes at which it went down."""
    withheld: Event | None = None
    """The latest change, while it flaps."""


@dataclass
class Announcer:
    subjects: dict[str, Subject] = field(default_factory=dict)

    def announce(self, event: Event) -> list[Event]:
        """The events to publish for this change."""
        subject = self.subjects.setdefault(event.group or "", Subject())
        events = self._release(subject, event.time)
        if subject.withheld:
            subject.withheld = event
            return events
        if event.kind in _FALLS:
            subject.falls = [time for time in subject.falls if event.time - time < WINDOW_MIN] + [event.time]
            if len(subject.falls) > MOST_FALLS:
                subject.withheld = event
                detail = f"No more of its changes are announced until it is steady for {WINDOW_MIN} minutes."
                event = event.model_copy(update={"kind": _FALLS[event.kind], "detail": detail})
        return [*events, event]

    def steady(self, minute: int) -> list[Event]:
        """The withheld event of each subject that has stopped flapping by this minute."""
        return [event for subject in self.subjects.values() for event in self._release(subject, minute)]

    @staticmethod
    def _release(subject: Subject, minute: int) -> list[Event]:
        if not subject.withheld or minute - subject.withheld.time < WINDOW_MIN:
            return []
        event, subject.withheld = subject.withheld, None
        return [event]
