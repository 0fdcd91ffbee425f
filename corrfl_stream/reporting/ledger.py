"""The latest reports of every room, and the summary that they add up to."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, TypeVar

from corrfl_schemas.fields import to_iso
from corrfl_schemas.scores import Errors, GroupReport, OutageReport, RefereeReport, RoomReport, TrainerReport
from corrfl_stream.roles.membership.liveness import ALONE

Timed = TypeVar("Timed", GroupReport, OutageReport, RefereeReport, RoomReport, TrainerReport)


def _newer(held: Timed | None, report: Timed) -> Timed:
    return held if held and held.time > report.time else report


@dataclass
class RoomLedger:
    trainer: TrainerReport | None = None
    combiner: RoomReport | None = None
    referee: RefereeReport | None = None
    groups: dict[str, GroupReport] = field(default_factory=dict)
    outages: dict[tuple[int, str], OutageReport] = field(default_factory=dict)
    """By start and group."""

    @property
    def finished(self) -> bool:
        """Whether every service has reached the replay's end, but the workers of missing groups."""
        if not self.trainer or not (replay := self.trainer.roster.replay):
            return False
        workers = [
            self.groups.get(name) for name, group in self.trainer.groups.items() if group.state == "up"
        ]
        reports = [self.trainer, self.combiner, self.referee, *workers]
        return all(report and report.time >= replay.end for report in reports)

    def summary(self) -> dict[str, Any]:
        assert self.trainer
        roster, statuses = self.trainer.roster, self.trainer.groups
        workers = dict(sorted(self.groups.items()))
        outages = [report for _, report in sorted(self.outages.items())]
        notes = [ALONE] * (len(roster.groups) == 1)
        return {
            "simulated": roster.simulated,
            "groups": {name: list(group.nodes) for name, group in roster.groups.items()},
            "live": {name: _scores(report.errors, "live") for name, report in workers.items()},
            "room_forecast": _scores(self.combiner.errors, "room") if self.combiner else None,
            "uplink": {
                "bytes": sum(status.uplink_bytes for status in statuses.values()),
                "weights": sum(status.uplink_weights for status in statuses.values()),
            },
            "downlink": {"bytes": sum(status.downlink_bytes for status in statuses.values())},
            "heartbeats": {
                "count": sum(report.heartbeats for report in workers.values()),
                "bytes": sum(report.heartbeat_bytes for report in workers.values()),
            },
            "rehearsal": {
                name: {"coverage": round(status.coverage, 4), "corrfl_share": round(status.corrfl_share, 4)}
                for name, status in statuses.items()
            },
            "outages": [_outage(report) for report in outages if report.errors.forecasts],
            "notes": notes,
        }


@dataclass
class Ledger:
    rooms: dict[str, RoomLedger] = field(default_factory=lambda: defaultdict(RoomLedger))

    def note(self, message: object) -> None:
        """Anything but a room's report is ignored."""
        match message:
            case TrainerReport(room=room):
                self.rooms[room].trainer = _newer(self.rooms[room].trainer, message)
            case RoomReport(room=room):
                self.rooms[room].combiner = _newer(self.rooms[room].combiner, message)
            case RefereeReport(room=room):
                self.rooms[room].referee = _newer(self.rooms[room].referee, message)
            case GroupReport(room=room, group=group):
                self.rooms[room].groups[group] = _newer(self.rooms[room].groups.get(group), message)
            case OutageReport(room=room, outage=outage):
                key = (outage.start, outage.group)
                self.rooms[room].outages[key] = _newer(self.rooms[room].outages.get(key), message)

    def summary(self, seconds: float) -> dict[str, Any]:
        return {
            "readings": sum(
                report.readings for room in self.rooms.values() for report in room.groups.values()
            ),
            "seconds": round(seconds, 2),
            "rooms": {name: room.summary() for name, room in sorted(self.rooms.items()) if room.trainer},
        }


def _rounded(number: float | None) -> float | None:
    return None if number is None else round(number, 6)


def _scores(errors: Errors, model: str) -> dict[str, Any]:
    mae = errors.mae_ppm
    return {
        "forecasts": errors.forecasts,
        "mae": _rounded(mae.get(model)),
        "last_value": _rounded(mae.get("last_value")),
    }


def _outage(report: OutageReport) -> dict[str, Any]:
    outage = report.outage
    mae = {model: _rounded(ppm) for model, ppm in report.errors.mae_ppm.items()}
    peer_delta = mae.pop("peer_delta", None)
    return {
        "group": outage.group,
        "start": to_iso(outage.start),
        "end": to_iso(outage.end) if outage.end else None,
        "rebuilt_models": outage.rebuilt_models,
        "forecasts": report.errors.forecasts,
        "mae": mae,
        "peer_delta_mae": peer_delta,
        "corrfl_share": _rounded(outage.corrfl_share),
        "coverage": _rounded(outage.coverage),
        "improvement_pct": _rounded(report.improvement_pct),
        "megabytes": outage.bytes / 1e6,
        "mb_per_point": _rounded(report.mb_per_point),
    }
