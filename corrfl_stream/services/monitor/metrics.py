"""The boards as Prometheus metrics. Totals stay, and a gauge is left out once it is out of date."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from corrfl_schemas.scores import Errors, OutageReport, TrainerReport
from corrfl_stream.reporting.current import Current, services_in_use, sites_in_use
from corrfl_stream.services.faults import faults
from corrfl_stream.services.monitor.board import Board, Boards
from corrfl_stream.services.monitor.catalogue import CATALOGUE

WHOLE_ROOM = "room"
"""The `group` of the room forecast."""

Sample = tuple[str, tuple[str, ...], float | None]


class ServiceMetrics(Collector):
    """Those of the services and the sites. They are few, so every scrape has them fresh."""

    def __init__(self, boards: Boards, now_s: float, rooms_age_s: float | None = 0) -> None:
        self._samples = [sample for board in boards.values() for sample in _services(board, now_s)]
        # The monitor's own, which may be that it cannot read what the others report.
        self._samples += [
            ("service_fault", (name, str(at), text), 1) for (name, at), text in faults().items()
        ]
        self._samples.append(("rooms_age_seconds", (), rooms_age_s))

    def collect(self) -> Iterator[Metric]:
        return _families(self._samples)


class RoomMetrics(Collector):
    """The rooms as they stood when this was made. Reports never change, so any thread may collect it."""

    def __init__(self, boards: Boards, now_s: float) -> None:
        self._rooms = {
            name: replace(now, room=now.room.copy())
            for board in boards.values()
            for name, now in Current.of_rooms(board.ledger, now_s).items()
        }

    def collect(self) -> Iterator[Metric]:
        return _families(
            (name, (room, *labels), value)
            for room, now in self._rooms.items()
            for part in (_federation, _forecasts, _outlook, _devices, _scores)
            for name, labels, value in part(now)
        )


class Metrics(Collector):
    """Both together. No metric is in both."""

    def __init__(self, boards: Boards, now_s: float | None = None) -> None:
        now_s = time.time() if now_s is None else now_s
        self._parts = ServiceMetrics(boards, now_s), RoomMetrics(boards, now_s)

    def collect(self) -> Iterator[Metric]:
        for part in self._parts:
            yield from part.collect()


def _families(samples: Iterable[Sample]) -> Iterator[Metric]:
    values: dict[str, dict[tuple[str, ...], float | None]] = defaultdict(dict)
    for name, labels, value in samples:
        values[name][labels] = value
    for name in sorted(values):
        label_names, meaning = CATALOGUE[name]
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        family = kind(f"corrfl_{name}", meaning, labels=label_names)
        for labels, value in values.pop(name).items():
            if value is not None:
                family.add_metric(labels, value)
        yield family


def _services(board: Board, now_s: float) -> Iterator[Sample]:
    yield "dead_letters_total", ("monitor", str(board.partition)), board.refused
    for kind, text in board.troubles.items():
        yield "site_trouble", (kind,), text is not None
    for name, site in sites_in_use(board.ledger, now_s).items():
        yield "site_up", (name,), site.up
        yield from (("site_trouble", (kind, name), 1) for kind in site.troubles)
    for name, text in board.ledger.faults_at(now_s).items():
        yield "service_fault", (name, str(board.partition), text), 1
    for name, up in services_in_use(board.ledger, now_s).items():
        labels, report = (name, str(board.partition)), board.ledger.services[name]
        yield "service_up", labels, up
        yield "dead_letters_total", labels, report.dead_letters
        yield "lost_inputs_total", labels, report.lost_inputs
        yield "rebuild_seconds", labels, report.rebuild_s
        if up:
            yield "lag_records", labels, report.lag_records
            yield "step_seconds", labels, report.step_s
            yield "delay_seconds", labels, report.delay_s
            yield from (("room_failed", (room, name), 1) for room in report.failed_rooms)


def _federation(now: Current) -> Iterator[Sample]:
    if not (report := now.room.trainer):
        return
    data = "simulated" if report.roster.simulated else "measured"
    yield "room_info", (data, "replay" if report.roster.replay else "live", report.device), 1
    yield "event_time_seconds", (), report.time * 60
    for group, status in report.groups.items():
        yield "weight_bytes_total", (group, "up"), status.uplink_bytes
        yield "weight_bytes_total", (group, "down"), status.downlink_bytes
        yield (
            "rebuilt_models_total",
            (group,),
            status.rebuilt_models if report.rebuilds or status.rebuilt_models else None,
        )
        if now.trainer:
            yield "group_up", (group,), None if status.state == "waiting" else status.state == "up"
            yield "group_waiting", (group,), status.state == "waiting"
    if now.trainer and report.rebuilds:
        yield from _rebuilding(report)


def _rebuilding(report: TrainerReport) -> Iterator[Sample]:
    for term, loss in report.losses.items():
        yield "loss", (term,), loss
    for pair, correlation in report.correlations.items():
        yield "latent_correlation", (pair,), correlation
    for group, status in report.groups.items():
        yield "fallback", (group,), status.fallback is not None
        yield "coverage_ratio", (group,), status.coverage
        yield "blend_share_ratio", (group,), status.corrfl_share


def _forecasts(now: Current) -> Iterator[Sample]:
    yield "labels_up", (), None if now.lacks_sensor else now.labels_up
    if combiner := now.combiner:
        yield "co2_ppm", (), combiner.co2_ppm
        yield "forecast_ppm", (WHOLE_ROOM, "live"), combiner.forecast_ppm
    for group, status in now.room.trainer.groups.items() if now.room.trainer else ():
        if status.state == "up" and (worker := now.worker(group)):
            yield "forecast_ppm", (group, "live"), worker.forecast_ppm


def _outlook(now: Current) -> Iterator[Sample]:
    if now.room.outlook and not now.ended:
        yield "outlook_up", (), now.sensing is not None
    if now.sensing:
        yield "without_sensor_ppm", (), now.sensing.without_sensor_ppm
    if outlook := now.outlook:
        yield "outlook_basis", (outlook.basis,), 1
        yield "threshold_ppm", (), outlook.threshold
        yield "risk_ratio", (), outlook.risk
        yield "ventilate", (), outlook.ventilate
        yield "sensor_age_seconds", (), None if outlook.age_min is None else 60 * outlook.age_min
        for ahead in outlook.ahead:
            for part, ppm in {"co2": ahead.co2, "low": ahead.low, "high": ahead.high}.items():
                yield "outlook_ppm", (outlook.basis, str(ahead.min), part), ppm


def _devices(now: Current) -> Iterator[Sample]:
    for node, sensor in now.sensing.sensors.items() if now.sensing else ():
        yield "sensor_stuck", (node,), sensor.stuck or None
        yield "sensor_disagrees", (node,), sensor.disagrees or None
        yield "sensor_drifting", (node,), sensor.drifting or None
    for node in now.silent_nodes():
        yield "node_silent", (node,), 1
    for node, timing in now.mistimed().items():
        yield "node_clock_ahead_seconds", (node,), 60 * timing.ahead_min or None
        yield "node_late_readings", (node,), timing.late or None


def _scores(now: Current) -> Iterator[Sample]:
    room = now.room
    if room.combiner:
        yield "late_labels_total", (), room.combiner.late_labels
    for group, worker in room.groups.items():
        yield "readings_total", (group,), worker.readings
        yield "late_readings_total", (group,), worker.late_readings
        yield "heartbeat_bytes_total", (group,), worker.heartbeat_bytes
    forecast, groups = room.live_errors()
    for group, errors in (groups | ({WHOLE_ROOM: forecast} if forecast else {})).items():
        yield from _errors(group, errors, {"room": "live"})
    for report in room.latest_outages():
        yield from _outage(report, now.scores_now(report))
    if room.estimates and (estimate := room.estimates[max(room.estimates)]).errors.forecasts:
        yield "estimate_in_band_ratio", (), estimate.in_band / estimate.errors.forecasts
        for model, ppm in estimate.errors.mae_ppm.items():
            yield "estimate_mae_ppm", (model,), ppm


def _outage(report: OutageReport, under_way: bool) -> Iterator[Sample]:
    group, gain_pct, megabytes = report.outage.group, report.improvement_pct, report.mb_per_point
    # The whole run has a `last_value` too, on other minutes.
    renamed = {"last_value": "outage_last_value"}
    yield from _errors(group, report.errors, renamed)
    for model, ppm in report.forecasts_ppm.items() if under_way else ():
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
