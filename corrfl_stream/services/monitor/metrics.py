"""The boards as Prometheus metrics. Labels name rooms, groups and services, and never a node or a message."""

import time
from collections import defaultdict
from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from corrfl_schemas.scores import Errors, OutageReport, TrainerReport
from corrfl_stream.services.monitor.board import Board, Boards, RoomBoard

SILENT_S = 20
"""A service reports every 2 s. This long without one, it is down."""
WHOLE_ROOM = "room"
"""The `group` of the room forecast."""

_ROOM, _GROUP, _SERVICE = ("room",), ("room", "group"), ("service", "partition")
_MODEL = (*_GROUP, "model")

# Each name follows `corrfl_`. One that ends in `_total` is a counter.
CATALOGUE: dict[str, tuple[tuple[str, ...], str]] = {
    "group_up": (
        _GROUP,
        "1 while the group reports, 0 while it is missing. Absent before its first reading.",
    ),
    "group_waiting": (_GROUP, "1 until the group's first reading."),
    "labels_up": (_ROOM, "1 while CO2 labels arrive."),
    "room_info": ((*_ROOM, "data", "mode", "device"), "Whether its data is simulated, and it is a replay."),
    "event_time_seconds": (_ROOM, "How far the trainer has come in the room's data, as Unix time."),
    "co2_ppm": (_ROOM, "The latest CO2 label."),
    "forecast_ppm": (_MODEL, "The latest forecast, for one horizon later."),
    "mae_ppm": (_MODEL, "Mean absolute error, over the whole run or the group's latest outage."),
    "error_ppm_total": (_MODEL, "Absolute errors, summed. An outage's start again with each outage."),
    "scored_forecasts_total": (_MODEL, "The forecasts in that sum."),
    "readings_total": (_GROUP, "Readings taken in."),
    "late_readings_total": (_GROUP, "Readings ignored as late or repeated."),
    "weight_bytes_total": ((*_GROUP, "direction"), "Keys and values of the records of weights, up and down."),
    "heartbeat_bytes_total": (_GROUP, "Keys and values of the heartbeats."),
    "rebuilt_models_total": (_GROUP, "Models published for the group while it was missing."),
    "fallback": (_GROUP, "1 while a missing group is sent its frozen weights."),
    "coverage_ratio": (_GROUP, "The share of the group's drift that rebuilding recovered in rehearsal."),
    "blend_share_ratio": (_GROUP, "CorrFL's share of the group's rebuilt model. The rest is peer delta."),
    "loss": ((*_ROOM, "term"), "The autoencoder's L1, L2 and L3 in its last step."),
    "latent_correlation": ((*_ROOM, "pair"), "The correlation of two groups' latents in that step."),
    "outage_improvement_ratio": (_GROUP, "In the latest outage, 1 - MAE of published / MAE of frozen."),
    "outage_bytes": (_GROUP, "All of the room's weights, up and down, during the latest outage."),
    "outage_bytes_per_point": (_GROUP, "Those bytes for each percent of improvement, if there is any."),
    "service_up": (_SERVICE, f"1 if the service has reported in the last {SILENT_S} s."),
    "lag_records": (_SERVICE, "Records that the service has yet to read."),
    "step_seconds": (_SERVICE, "Its slowest recent batch, from fetched to committed."),
    "delay_seconds": (_SERVICE, "Its longest recent wait, from a record's arrival at the broker to commit."),
    "rebuild_seconds": (_SERVICE, "From noticing the latest outage to committing its first rebuilt model."),
    "dead_letters_total": (_SERVICE, "Records that the service refused."),
}

Sample = tuple[str, tuple[str, ...], float | None]


class Metrics(Collector):
    """The boards as they stood when this was made. Reports never change, so any thread may collect it."""

    def __init__(self, boards: Boards) -> None:
        self._services = [sample for board in boards.values() for sample in _services(board)]
        self._rooms = {
            name: room.model_copy(update={"workers": dict(room.workers), "outages": dict(room.outages)})
            for board in boards.values()
            for name, room in board.rooms.items()
        }

    def collect(self) -> Iterator[Metric]:
        values: dict[str, dict[tuple[str, ...], float | None]] = defaultdict(dict)
        for name, labels, value in self._services:
            values[name][labels] = value
        for room_name, room in self._rooms.items():
            for name, labels, value in _room(room):
                values[name][room_name, *labels] = value
        for name, (label_names, meaning) in CATALOGUE.items():
            kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
            family = kind(f"corrfl_{name}", meaning, labels=label_names)
            for labels, value in values[name].items():
                if value is not None:
                    family.add_metric(labels, value)
            yield family


def silent_services(board: Board) -> set[str]:
    return {name for name, report in board.services.items() if time.time() - report.sent_at_s > SILENT_S}


def _services(board: Board) -> Iterator[Sample]:
    silent = silent_services(board)
    yield "dead_letters_total", ("monitor", str(board.partition)), board.refused
    for name, report in board.services.items():
        labels = (name, str(board.partition))
        yield "service_up", labels, name not in silent
        yield "dead_letters_total", labels, report.dead_letters
        yield "rebuild_seconds", labels, report.rebuild_s
        if name not in silent:
            yield "lag_records", labels, report.lag_records
            yield "step_seconds", labels, report.step_s
            yield "delay_seconds", labels, report.delay_s


def _room(room: RoomBoard) -> Iterator[Sample]:
    if room.trainer:
        yield from _trainer(room.trainer)
    if combiner := room.combiner:
        yield "labels_up", (), combiner.labels_up
        yield "co2_ppm", (), combiner.co2_ppm
        yield "forecast_ppm", (WHOLE_ROOM, "live"), combiner.forecast_ppm
        yield from _errors(WHOLE_ROOM, combiner.errors, {"room": "live"})
    for group, worker in room.workers.items():
        status = room.trainer.groups.get(group) if room.trainer else None
        if status and status.state == "up":
            yield "forecast_ppm", (group, "live"), worker.forecast_ppm
        yield "readings_total", (group,), worker.readings
        yield "late_readings_total", (group,), worker.late_readings
        yield "heartbeat_bytes_total", (group,), worker.heartbeat_bytes
        yield from _errors(group, worker.errors, {})
    for report in room.outages.values():
        yield from _outage(report)


def _trainer(report: TrainerReport) -> Iterator[Sample]:
    data = "simulated" if report.roster.simulated else "measured"
    yield "room_info", (data, "replay" if report.roster.replay else "live", report.device), 1
    yield "event_time_seconds", (), report.time * 60
    for term, loss in report.losses.items():
        yield "loss", (term,), loss
    for pair, correlation in report.correlations.items():
        yield "latent_correlation", (pair,), correlation
    for group, status in report.groups.items():
        yield "group_up", (group,), None if status.state == "waiting" else status.state == "up"
        yield "group_waiting", (group,), status.state == "waiting"
        yield "weight_bytes_total", (group, "up"), status.uplink_bytes
        yield "weight_bytes_total", (group, "down"), status.downlink_bytes
        yield "rebuilt_models_total", (group,), status.rebuilt_models
        yield "fallback", (group,), status.fallback is not None
        yield "coverage_ratio", (group,), status.coverage
        yield "blend_share_ratio", (group,), status.corrfl_share


def _outage(report: OutageReport) -> Iterator[Sample]:
    group, gain_pct, megabytes = report.outage.group, report.improvement_pct, report.mb_per_point
    # The whole run has a `last_value` too, on other minutes.
    renamed = {"last_value": "outage_last_value"}
    yield from _errors(group, report.errors, renamed)
    for model, ppm in report.forecasts_ppm.items():
        yield "forecast_ppm", (group, renamed.get(model, model)), ppm
    yield "outage_improvement_ratio", (group,), None if gain_pct is None else gain_pct / 100
    yield "outage_bytes", (group,), report.outage.bytes
    yield "outage_bytes_per_point", (group,), None if megabytes is None else megabytes * 1e6


def _errors(group: str, errors: Errors, renamed: dict[str, str]) -> Iterator[Sample]:
    for model, ppm in errors.mae_ppm.items():
        labels = (group, renamed.get(model, model))
        yield "mae_ppm", labels, ppm
        yield "error_ppm_total", labels, errors.sums_ppm[model]
        yield "scored_forecasts_total", labels, errors.forecasts
