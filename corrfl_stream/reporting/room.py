"""The one record of a room's reports. Noting a message twice changes nothing."""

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
"""Minute and value. NaN is a gap."""


@dataclass
class Trails:
    packed: dict[str, bytes] = field(default_factory=dict)
    """By name. That of a group's trail is `group/model`."""

    def extend(self, name: str, minute: int, value: float | None) -> None:
        """Only a later minute than the last is added."""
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
    """Of a site's room, in place of its workers' and its combiner's reports."""
    groups: dict[str, GroupReport] = field(default_factory=dict)
    producers: dict[str, ProducerReport] = field(default_factory=dict)
    """By source."""
    outages: dict[tuple[int, str], OutageReport] = field(default_factory=dict)
    """By start and group."""
    estimates: dict[int, EstimateReport] = field(default_factory=dict)
    """The CO₂ sensor's outages, by start."""
    events: list[Event] = field(default_factory=list)
    """The newest, oldest first."""
    trails: Trails = field(default_factory=Trails)
    advanced_s: dict[str, float] = field(default_factory=dict)
    """By `sender_of`, the Unix time at which it last told of a later minute, or a producer of any."""

    @property
    def roster(self) -> Roster | None:
        return self.trainer.roster if self.trainer else None

    @property
    def finished(self) -> bool:
        """Whether every service has reached the replay's end, but the workers of missing groups."""
        if not self.trainer or not (replay := self.trainer.roster.replay):
            return False
        workers = [
            self.groups.get(name) for name, group in self.trainer.groups.items() if group.state == "up"
        ]
        reports = [self.trainer, self.combiner, self.referee, self.outlook, *workers]
        return all(report and report.time >= replay.end for report in reports)

    def live_errors(self) -> tuple[Errors | None, dict[str, Errors]]:
        """Those of the room forecast, and of each group."""
        if self.daily:
            return self.daily.forecast, {name: e for name, e in self.daily.groups.items() if self._has(name)}
        groups = {name: report.errors for name, report in self.groups.items()}
        return self.combiner.errors if self.combiner else None, groups

    def messages(self) -> list[AboutRoom]:
        """All that is held. Noting them in this order makes the record again, but for its history."""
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
        """One that later messages leave as it is."""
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
        """`at_s` is the Unix time at which it was sent."""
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
        """Each group's latest that was scored. One during a loss of the CO₂ sensor never is."""
        scored = {group: r for (_, group), r in sorted(self.outages.items()) if r.errors.forecasts}
        return list(scored.values())

    def keep_outages(self, most: int) -> None:
        """Forget all but the newest, and each group's latest that was scored."""
        starts = sorted(self.outages)
        kept = {*starts[-most:], *((r.outage.start, r.outage.group) for r in self.latest_outages())}
        self.outages = {key: self.outages[key] for key in starts if key in kept}
        self.estimates = dict(sorted(self.estimates.items())[-most:])

    def _has(self, group: str) -> bool:
        return not self.roster or group in self.roster.groups

    def _newer(self, held: Timed | None, report: Timed, at_s: float) -> Timed:
        if held and held.time > report.time:
            return held
        if not held or held.time < report.time:
            sender = sender_of(report)
            self.advanced_s[sender] = max(at_s, self.advanced_s.get(sender, 0))
        for name, value in _charted(report).items():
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


def _charted(report: object) -> Mapping[str, float | None]:
    """By trail."""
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
