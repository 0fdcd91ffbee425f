"""The board as Prometheus metrics."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from corrfl_stream.services.monitor.board import Board


class Metrics(Collector):
    def __init__(self, board: Board) -> None:
        self.board = board

    def collect(self) -> Iterator[Metric]:
        up = GaugeMetricFamily("corrfl_group_up", "1 while a group reports.", labels=["room", "group"])
        mae = GaugeMetricFamily("corrfl_mae_ppm", "Mean absolute error.", labels=["room", "group", "model"])
        sent = CounterMetricFamily("corrfl_weight_bytes", "Bytes.", labels=["room", "group", "direction"])
        rebuilt = CounterMetricFamily("corrfl_rebuilt_models", "Models.", labels=["room", "group"])
        for name, room in self.board.rooms.items():
            for group, status in (room.trainer.groups if room.trainer else {}).items():
                if status.state != "waiting":
                    up.add_metric([name, group], status.state == "up")
                sent.add_metric([name, group, "up"], status.uplink_bytes)
                sent.add_metric([name, group, "down"], status.downlink_bytes)
                rebuilt.add_metric([name, group], status.rebuilt_models)
            for group, worker in room.workers.items():
                for model, ppm in worker.errors.mae_ppm.items():
                    mae.add_metric([name, group, model], ppm)
            for model, ppm in (room.combiner.errors.mae_ppm if room.combiner else {}).items():
                mae.add_metric([name, "room", "live" if model == "room" else model], ppm)
            for group, outage in room.outages.items():
                for model, ppm in outage.errors.mae_ppm.items():
                    mae.add_metric(
                        [name, group, "outage_last_value" if model == "last_value" else model], ppm
                    )
        yield from (up, mae, sent, rebuilt)
