"""Each service's memory over a simulated year on Kafka, and a worker's for a building."""

import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.rows import row
from corrfl_producers.simulator import write_simulated
from testbed.stack import Cluster, metric

DAYS = 365
OUTAGES = ["--outage", "m3", "--outage-start", ",".join(f"{share}%" for share in range(3, 100, 8))]


def _follow(rooms, days, *schedule):
    """(share of the replay done, MB by service), every second."""
    with tempfile.TemporaryDirectory() as folder, Cluster(folder) as cluster:
        write_simulated(data := Path(folder, "data"), days, rooms, 0)
        cluster.start("worker", "worker", "--timeout", 30)
        cluster.start("trainer", "trainer", "--timeout", 30)
        cluster.start("referee", "referee", data)
        cluster.start("monitor", "monitor")
        cluster.ready()
        cluster.start("producer", "replay", data, "--speed", "max", *schedule)
        samples, log = [], cluster.services["trainer"].log
        while log.read_text().count('"replay_finished in') < rooms:
            time.sleep(1)
            sent = (
                metric(f"{cluster.url('monitor')}/metrics", "corrfl_weight_bytes_total", direction="up") or 0
            )
            samples.append(
                (
                    sent,
                    {n: psutil.Process(c.pid).memory_info().rss / 1e6 for n, c in cluster.services.items()},
                )
            )
    return [(sent / samples[-1][0], megabytes) for sent, megabytes in samples]


def measure():
    year, rows = _follow(1, DAYS, *OUTAGES), []
    for name in year[0][1]:
        first_mb = max(megabytes[name] for share, megabytes in year if share <= 31 / DAYS)
        later_mb = max(megabytes[name] for _, megabytes in year)
        label = f"Peak memory of the {name}, a simulated year"
        rows.append(
            row(
                label, later_mb, "MB", "its first month", first_mb, "flat: 1.03×", later_mb <= 1.03 * first_mb
            )
        )
    building_mb = max(megabytes["worker"] for _, megabytes in _follow(13, 7))
    label = "Peak memory of one worker for all groups of 13 rooms, at full speed"
    return [*rows, row(label, building_mb, "MB", reach="under 300", holds=building_mb < 300)]
