"""The latest reports about one room, and the points of its charts. Noting a message twice changes nothing."""

import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Protocol, TypeVar

from corrfl_schemas.control import Roster
from corrfl_schemas.liveness import Event
from corrfl_schemas.outlook import EstimateReport, OutlookReport
from corrfl_schemas.scores import (
    CombinerReport,
    Errors,
    GroupReport,
    OutageReport,
    ProducerReport,
    RefereeReport,
    TrainerReport,
)
from corrfl_schemas.upstream import DailyErrors

MOST_POINTS = 720
_POINT = struct.Struct("<if")
"""A minute and a value. A value of NaN marks a gap in the line."""


@dataclass
class Trails:
    """A trail is the newest points of one line of a room's charts. As bytes, many rooms' stay small."""

    packed: dict[str, bytes] = field(default_factory=dict)
    """The points by the trail's name. A group's trail is named `group/model`."""

    def extend(self, name: str, minute: int, value: float | None) -> None:
        """Add a point, unless the trail already has this minute or a later one. None starts a gap."""
        trail = self.packed.get(name, b"")
        last_minute, last_value = _POINT.unpack(trail[-_POINT.size :]) if trail else (0, math.nan)
        if minute > last_minute and not (value is None and math.isnan(last_value)):
            point = _POINT.pack(minute, math.nan if value is None else value)
            self.packed[name] = trail[-(MOST_POINTS - 1) * _POINT.size :] + point

    def points(self, name: str) -> list[tuple[int, float]]:
        return list(_POINT.iter_unpack(self.packed.get(name, b"")))

    def forget_group(self, group: str) -> None:
        self.packed = {name: trail for name, trail in self.packed.items() if not name.startswith(f"{group}/")}


MOST_EVENTS = 50
MOST_DETAIL_CHARS = 400

AboutRoom = (
    TrainerReport
    | CombinerReport
    | GroupReport
    | OutlookReport
    | RefereeReport
    | OutageReport
    | EstimateReport
    | ProducerReport
    | DailyErrors
    | Event
)


class _Timed(Protocol):
    @property
    def time(self) -> int: ...


Timed = TypeVar("Timed", bound=_Timed)


@dataclass
class LatestReports:
    trainer: TrainerReport | None = None
    combiner: CombinerReport | None = None
    outlook: OutlookReport | None = None
    referee: RefereeReport | None = None
    daily: DailyErrors | None = None
    """A site's room sends this in place of its workers' and its combiner's reports."""
    groups: dict[str, GroupReport] = field(default_factory=dict)
    producers: dict[str, ProducerReport] = field(default_factory=dict)
    """The key is the producer's source: a group, or `labels`."""
    outages: dict[tuple[int, str], OutageReport] = field(default_factory=dict)
    """The key is the outage's first minute and its group."""
    estimates: dict[int, EstimateReport] = field(default_factory=dict)
    """The outages of the CO₂ sensor, by their first minute."""
    events: list[Event] = field(default_factory=list)
    """The last MOST_EVENTS events, oldest first."""
    trails: Trails = field(default_factory=Trails)
    advanced_s: dict[str, float] = field(default_factory=dict)
    """The Unix time at which each sender last reported a later minute than before. For a producer any report
    counts. The keys come from `sender_of`."""

    @property
    def roster(self) -> Roster | None:
        return self.trainer.roster if self.trainer else None

    @property
    def finished(self) -> bool:
        """Whether every service has reached the replay's end. Workers of missing groups do not count."""
        if not self.trainer or not (replay := self.trainer.roster.replay):
            return False
        workers = [
            self.groups.get(name) for name, group in self.trainer.groups.items() if group.state == "up"
        ]
        reports = [self.trainer, self.combiner, self.referee, self.outlook, *workers]
        return all(report and report.time >= replay.end for report in reports)

    def live_errors(self) -> tuple[Errors | None, dict[str, Errors]]:
        """Return the errors of the room forecast, and those of each group."""
        if self.daily:
            return self.daily.forecast, {name: e for name, e in self.daily.groups.items() if self._has(name)}
        groups = {name: report.errors for name, report in self.groups.items()}
        return self.combiner.errors if self.combiner else None, groups

    def messages(self) -> list[AboutRoom]:
        """Return every message held. Noting them in order restores all but the charts and `advanced_s`."""
        single = (self.trainer, self.combiner, self.outlook, self.referee, self.daily)
        return [
            *(report for report in single if report),
            *self.groups.values(),
            *self.producers.values(),
            *self.outages.values(),
            *self.estimates.values(),
            *self.events,
        ]

    def copy(self) -> "LatestReports":
        """Return a copy that later messages do not change."""
        return replace(
            self,
            groups=dict(self.groups),
            producers=dict(self.producers),
            outages=dict(self.outages),
            estimates=dict(self.estimates),
            trails=Trails(dict(self.trails.packed)),
            advanced_s=dict(self.advanced_s),
        )

    def note(self, message: AboutRoom, at_s: float) -> None:
        """Take in a message that was sent at the Unix time `at_s`."""
        match message:
            case Event():
                self._note_event(message)
            case TrainerReport():
                self.trainer = self._newer(self.trainer, message, at_s)
                self._follow_roster(self.trainer.roster)
            case CombinerReport():
                self.combiner = self._newer(self.combiner, message, at_s)
            case OutlookReport():
                self.outlook = self._newer(self.outlook, message, at_s)
            case RefereeReport():
                self.referee = self._newer(self.referee, message, at_s)
            case DailyErrors():
                self.daily = self._newer(self.daily, message, at_s)
            case EstimateReport(start=start):
                self.estimates[start] = self._newer(self.estimates.get(start), message, at_s)
            case GroupReport(group=group) if self._has(group):
                self.groups[group] = self._newer(self.groups.get(group), message, at_s)
            case OutageReport(outage=outage) if self._has(outage.group):
                key = (outage.start, outage.group)
                self.outages[key] = self._newer(self.outages.get(key), message, at_s)
            case ProducerReport(source=source) if at_s >= self.advanced_s.get(sender_of(message), 0):
                self.producers[source], self.advanced_s[sender_of(message)] = message, at_s

    def latest_outages(self) -> list[OutageReport]:
        """Return each group's latest scored outage. An outage during a loss of CO₂ is never scored."""
        scored = {group: r for (_, group), r in sorted(self.outages.items()) if r.errors.forecasts}
        return list(scored.values())

    def keep_outages(self, most: int) -> None:
        """Forget all outages but the `most` newest, and each group's latest scored one."""
        starts = sorted(self.outages)
        kept = {*starts[-most:], *((r.outage.start, r.outage.group) for r in self.latest_outages())}
        self.outages = {key: self.outages[key] for key in starts if key in kept}
        self.estimates = dict(sorted(self.estimates.items())[-most:])

    def _has(self, group: str) -> bool:
        return not self.roster or group in self.roster.groups

    def _newer(self, held: Timed | None, report: Timed, at_s: float) -> Timed:
        """Return the newer report. If that is `report`, also chart it and note its sender's progress."""
        if held and held.time > report.time:
            return held
        if not held or held.time < report.time:
            sender = sender_of(report)
            self.advanced_s[sender] = max(at_s, self.advanced_s.get(sender, 0))
        for name, value in _chart_values(report).items():
            self.trails.extend(name, report.time, value)
        return report

    def _note_event(self, event: Event) -> None:
        event = event.model_copy(update={"detail": event.detail[:MOST_DETAIL_CHARS]})
        if event not in self.events:
            self.events = sorted([*self.events, event], key=lambda held: held.time)[-MOST_EVENTS:]

    def _follow_roster(self, roster: Roster) -> None:
        if not roster.groups:
            self.daily = None  # Its site has stopped sending them.
        for group in {*self.groups, *(group for _, group in self.outages)} - roster.groups.keys():
            self.groups.pop(group, None)
            self.advanced_s.pop(f"group/{group}", None)
            self.outages = {key: report for key, report in self.outages.items() if key[1] != group}
            self.trails.forget_group(group)


def sender_of(report: object) -> str:
    match report:
        case GroupReport():
            return f"group/{report.group}"
        case ProducerReport():
            return f"producer/{report.source}"
        case TrainerReport():
            return "trainer"
        case CombinerReport():
            return "combiner"
        case OutlookReport():
            return "outlook"
        case DailyErrors():
            return "site"
    return "referee"


def _chart_values(report: object) -> Mapping[str, float | None]:
    """Return what the report adds to the charts, by the name of the trail."""
    match report:
        case TrainerReport(groups=groups):
            return {
                "uplink": sum(group.uplink_bytes for group in groups.values()),
                "downlink": sum(group.downlink_bytes for group in groups.values()),
            }
        case CombinerReport():
            return {"co2": report.co2_ppm, "room": report.forecast_ppm}
        case OutageReport(outage=outage):
            models = ("published", "frozen", "last_value")
            return {f"{outage.group}/{model}": report.forecasts_ppm.get(model) for model in models}
        case EstimateReport():
            return {"withheld": report.withheld_ppm}
        case OutlookReport(latest=outlook) if outlook and outlook.ahead and outlook.basis != "measured":
            now = outlook.ahead[0]
            return {"estimate": now.co2, "low": now.low, "high": now.high}
        case OutlookReport():
            return dict.fromkeys(("estimate", "low", "high"))
    return {}
