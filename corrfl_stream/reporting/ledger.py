"""The latest reports about every room, service and site."""

import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from corrfl_schemas.limits import MAX_ROOMS, MAX_SITES
from corrfl_schemas.liveness import Event
from corrfl_schemas.scores import ServiceReport, TrainerReport
from corrfl_schemas.upstream import SiteReport
from corrfl_stream.reporting.room import AboutRoom, LatestReports
from corrfl_stream.reporting.summary import summarise

MOST_FAULTS = 32
FAULT_HOLDS_S = 20
"""A service repeats a fault every few seconds for as long as it has it."""


@dataclass
class Ledger:
    rooms: dict[str, LatestReports] = field(default_factory=lambda: defaultdict(LatestReports))
    services: dict[str, ServiceReport] = field(default_factory=dict)
    faults: dict[str, ServiceReport] = field(default_factory=dict)
    """Each service's last report of a fault, in the order heard."""
    sites: dict[str, SiteReport] = field(default_factory=dict)
    """Each site's last report, in the order heard."""
    retired_s: dict[str, float] = field(default_factory=dict)
    """When each room was retired. Reports that slower services still send about it are ignored."""
    is_resuming: bool = False
    """A site that was down sets this until it closes its first minute. All its reports are then old."""

    def note(self, message: object, at_s: float | None = None) -> None:
        """Take in a report or an event, sent at the Unix time `at_s` or now. Ignore any other message."""
        if isinstance(message, ServiceReport) and message.fault:
            self.faults.pop(message.service, None)
            self.faults = dict([*self.faults.items(), (message.service, message)][-MOST_FAULTS:])
        elif isinstance(message, ServiceReport):
            self.services[message.service] = message
        elif isinstance(message, SiteReport):
            self._note_site(message)
        elif isinstance(message, AboutRoom):
            at_s = time.time() if at_s is None else at_s
            if _retires_room(message):
                self._retire(message.room, at_s)
            elif self._is_in_use(message, at_s):
                self.rooms[message.room].note(message, at_s)

    def faults_at(self, now_s: float) -> dict[str, str]:
        """Return the faults that still hold, by service."""
        recent = (report for report in self.faults.values() if now_s - report.sent_at_s <= FAULT_HOLDS_S)
        return {report.service: report.fault for report in recent if report.fault}

    def _note_site(self, report: SiteReport) -> None:
        held = self.sites.pop(report.site, report)
        self.sites[report.site] = max(report, held, key=lambda either: either.heard_at_s)
        if len(self.sites) > MAX_SITES:
            del self.sites[next(iter(self.sites))]

    def _retire(self, name: str, at_s: float) -> None:
        # Events and reports come by different topics, so a new room of this name may be here already.
        if name not in self.rooms or self.rooms[name].advanced_s.get("trainer", 0) <= at_s:
            self.rooms.pop(name, None)
            self.retired_s[name] = max(at_s, self.retired_s.pop(name, 0))
            if len(self.retired_s) > MAX_ROOMS:
                del self.retired_s[next(iter(self.retired_s))]

    def _is_in_use(self, message: AboutRoom, at_s: float) -> bool:
        if isinstance(message, TrainerReport) and at_s > self.retired_s.get(message.room, at_s):
            del self.retired_s[message.room]
        return message.room not in self.retired_s

    def summary(self, seconds: float) -> dict[str, Any]:
        return {
            "readings": sum(
                report.readings for room in self.rooms.values() for report in room.groups.values()
            ),
            "seconds": round(seconds, 2),
            "rooms": {name: summarise(room) for name, room in sorted(self.rooms.items()) if room.trainer},
        }


def _retires_room(message: AboutRoom) -> bool:
    if isinstance(message, TrainerReport):
        return message.roster.retired
    return isinstance(message, Event) and message.kind == "room_retired"
