"""Which of a room's reports still tell of the present. The page and the metrics show no others as current."""

from collections.abc import Iterable
from dataclasses import dataclass

from corrfl_schemas.control import Roster
from corrfl_schemas.outlook import EstimateReport, Outlook, OutlookReport
from corrfl_schemas.scores import CombinerReport, GroupReport, OutageReport, Timing, TrainerReport
from corrfl_schemas.upstream import SiteReport
from corrfl_stream.reporting.ledger import Ledger
from corrfl_stream.reporting.room import LatestReports, sender_of
from corrfl_stream.roles.core.timing import SILENT_INTERVALS

SITE_SILENT_S = 200
"""A site sends a heartbeat every minute, and is silent once it has missed three."""


@dataclass(frozen=True)
class SiteState:
    name: str
    up: bool | None
    """None while the trainer is down, as its process relays the heartbeats."""
    report: SiteReport | None
    silent_s: float | None

    @property
    def troubles(self) -> tuple[str, ...]:
        return self.report.troubles if self.up and self.report else ()


def site_states(ledger: Ledger, now_s: float, trainer_up: bool) -> dict[str, SiteState]:
    """A silent site is missed for as long as it has a room here."""
    with_rooms = {room.roster.site for room in ledger.rooms.values() if room.roster and room.roster.site}
    states = {}
    for name in with_rooms | ledger.sites.keys():
        report = ledger.sites.get(name)
        silent_s = now_s - report.heard_at_s if report else None
        heard = silent_s is not None and silent_s <= SITE_SILENT_S
        if heard or name in with_rooms:
            states[name] = SiteState(name, heard if trainer_up else None, report, silent_s)
    return states


def worst_first(states: Iterable[SiteState]) -> list[SiteState]:
    """Each once, as every partition hears of every site."""
    return sorted({s.name: s for s in states}.values(), key=lambda s: (bool(s.up), not s.troubles, s.name))


LABELS = "labels"
"""What stands for a device's name where it is the room's CO₂ labels that are meant."""
SILENT_S = 20
"""A service reports every 2 s. This long without one, it is down."""
CLOSING_MIN = 3
"""The longest that a live minute waits for a slow input before it is closed."""
LEAST_PATIENCE_S = 8
"""However fast a replay is, its services may need this long on a busy machine."""


def services_in_use(ledger: Ledger, now_s: float) -> dict[str, bool]:
    """Whether each is up. A worker that has stopped after its group was retired is not missed."""
    rosters = [room.roster for room in ledger.rooms.values() if room.roster]
    workers = {f"worker-{group.worker or name}" for r in rosters for name, group in r.groups.items()}
    up = {name: now_s - report.sent_at_s <= SILENT_S for name, report in ledger.services.items()}
    return {name: up[name] for name in up if up[name] or name in workers or not name.startswith("worker-")}


def sites_in_use(ledger: Ledger, now_s: float) -> dict[str, SiteState]:
    trainer = ledger.services.get("trainer")
    return site_states(ledger, now_s, not trainer or now_s - trainer.sent_at_s <= SILENT_S)


def patience_min(roster: Roster | None) -> float:
    """How far apart two reports of a healthy room may lie, in the data's time."""
    usual_min = SILENT_INTERVALS * (roster.label_interval_min if roster else 1) + CLOSING_MIN
    if not roster or not roster.replay:
        return usual_min
    return (
        max(usual_min, LEAST_PATIENCE_S * roster.replay.speed / 60) if roster.replay.speed else float("inf")
    )


@dataclass(frozen=True)
class Current:
    """A room at one moment. What is out of date is None, or left out."""

    room: LatestReports
    down: frozenset[str]
    """Services."""
    now_s: float
    heard_s: float
    """When a service was last heard. While none is, the broker may be away, and no producer is to blame."""
    site: SiteState | None = None
    """At the centre, of a room that runs on a site."""

    @classmethod
    def of_rooms(cls, ledger: Ledger, now_s: float) -> dict[str, "Current"]:
        down = frozenset(name for name, up in services_in_use(ledger, now_s).items() if not up)
        heard_s = min(now_s, max((report.sent_at_s for report in ledger.services.values()), default=now_s))
        sites = sites_in_use(ledger, now_s)
        return {
            name: cls(room, down, now_s, heard_s, sites.get((room.roster and room.roster.site) or ""))
            for name, room in ledger.rooms.items()
        }

    @property
    def is_replay(self) -> bool:
        return bool(self.room.roster and self.room.roster.replay)

    @property
    def ended(self) -> bool:
        """Whether it is a replay that has nothing more to play."""
        trainer = self.room.trainer
        return bool(trainer and trainer.roster.replay and trainer.time >= trainer.roster.replay.end)

    @property
    def minute(self) -> int:
        """The present, in the data's time."""
        if not self.is_replay:
            return int(self.now_s // 60)
        reports = (self.room.trainer, self.room.combiner, self.room.outlook)
        return max(report.time for report in reports if report)

    @property
    def trainer(self) -> TrainerReport | None:
        """It notices a silence by itself, so it holds for as long as the trainer runs and hears the site."""
        unheard = self.site and not self.site.up
        return None if unheard or self.down & {"trainer", "averager"} else self.room.trainer

    @property
    def may_learn(self) -> bool:
        """Whether labels arrive, as far as is known. A site does not say."""
        return bool(self.site or self.labels_up)

    @property
    def lacks_sensor(self) -> bool:
        """Whether the room has never had a CO₂ sensor, which is no fault."""
        roster, latest = self.room.roster, self.room.outlook and self.room.outlook.latest
        return bool(
            roster and not roster.measures_co2 and (not latest or latest.basis in ("borrowed", "none"))
        )

    @property
    def labels_up(self) -> bool | None:
        """None where nobody can tell."""
        if not (report := self.room.combiner) or "combiner" in self.down:
            return None
        return report.labels_up and (self.ended or self._advances(report))

    @property
    def combiner(self) -> CombinerReport | None:
        report = self.room.combiner
        return report if report and self._holds(report, "combiner") else None

    @property
    def sensing(self) -> OutlookReport | None:
        """The outlook's report, with the state of each sensor."""
        report = self.room.outlook
        return report if report and self._holds(report, "outlook") else None

    @property
    def outlook(self) -> Outlook | None:
        if not (report := self.sensing) or not report.latest:
            return None
        return report.latest if report.time - report.latest.time <= patience_min(self.room.roster) else None

    def worker(self, group: str) -> GroupReport | None:
        report = self.room.groups.get(group)
        return report if report and self.worker_service(group) is None and self._holds(report) else None

    def worker_service(self, group: str) -> str | None:
        """The group's worker, if it is down."""
        if self.site:
            return None
        known = self.room.roster.groups.get(group) if self.room.roster else None
        return min(self.down & {"worker", f"worker-{(known and known.worker) or group}"}, default=None)

    def scores_now(self, report: OutageReport | EstimateReport) -> bool:
        """Whether the referee is still at work on this outage."""
        end = report.end if isinstance(report, EstimateReport) else report.outage.end
        return end is None and self._holds(report, "referee")

    def silent_nodes(self) -> list[str]:
        """Those that have missed three readings while their group goes on."""
        if not (trainer := self.trainer) or not (sensing := self.sensing):
            return []
        return [
            node
            for name, group in trainer.roster.groups.items()
            if name in trainer.groups and trainer.groups[name].state == "up"
            for node, interval_min in group.nodes.items()
            if node in sensing.devices
            and sensing.time - sensing.devices[node].time > SILENT_INTERVALS * interval_min + CLOSING_MIN
        ]

    def mistimed(self) -> dict[str, Timing]:
        """By node, or `LABELS`."""
        workers = filter(None, map(self.worker, self.room.groups))
        nodes = {node: timing for worker in workers for node, timing in worker.mistimed.items()}
        return nodes | ({LABELS: report.mistimed} if (report := self.combiner) and report.mistimed else {})

    def stopped_producers(self) -> list[str]:
        """By source."""
        return [
            source
            for source, report in sorted(self.room.producers.items())
            if not self.ended
            and self.heard_s - self.room.advanced_s[sender_of(report)] > 3 * report.every_s + 1
        ]

    def _holds(
        self,
        report: CombinerReport | OutlookReport | GroupReport | OutageReport | EstimateReport,
        service: str = "",
    ) -> bool:
        # Live, a service that works through a backlog advances, but tells of the past.
        recent = self.is_replay or self.minute - report.time <= patience_min(self.room.roster)
        return recent and service not in self.down and not self.ended and self._advances(report)

    def _advances(self, report: object) -> bool:
        roster = self.room.roster
        speed = roster.replay.speed if roster and roster.replay else 1
        patience_s = patience_min(roster) * 60 / speed if speed else SILENT_S
        return self.now_s - self.room.advanced_s.get(sender_of(report), 0) <= patience_s
