"""From a heartbeat timeout to the first rebuilt model, with a producer that is killed again and again."""

import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.detection import kill_until_noticed_s
from benchmarks.rows import row
from benchmarks.throughput import start_services
from corrfl_producers.simulator import write_simulated
from corrfl_schemas import topics
from corrfl_schemas.decode import parse
from corrfl_schemas.weights import Kind
from corrfl_stream.roles.core.timing import MIN_TIMEOUT_S
from testbed.stack import Cluster, metric, records, wait_for

ROOMS, ROUNDS = 13, 8


def measure():
    with tempfile.TemporaryDirectory() as folder, Cluster(folder) as cluster:
        write_simulated(data := Path(folder, "data"), 7, ROOMS, 0)
        start_services(cluster, "--warmup", "2h")
        for source in ("m1", "m2", "m3", "labels"):
            cluster.start(f"producer-{source}", "replay", data, "--group", source, "--speed", 3600)
            cluster.ready(f"producer-{source}")
        url, producer = f"{cluster.url('monitor')}/metrics", cluster.services["producer-m3"]
        kills_ms, noticed_s = [], []
        for _ in range(ROUNDS):
            wait_for(
                lambda: (metric(url, "corrfl_group_up", group="m3") or 0) >= ROOMS - 1,
                "m3 to be up",
                every_s=0.5,
            )
            time.sleep(4)
            kills_ms.append(time.time() * 1000)
            noticed_s.append(kill_until_noticed_s(producer.process, url))
            time.sleep(1)
            producer.start()
        beats, models = (records(cluster.kafka, topic) for topic in (topics.HEARTBEATS, topics.MODELS))
    # Both times are the broker's. The timeout runs from the last heartbeat, not from when it was read.
    delays_s = []
    for killed_ms in kills_ms:
        for room in range(ROOMS):
            key = f"room{room:02}/m3".encode()
            fresh = [r.timestamp for r in beats if r.key == key and b'"fresh"' not in r.value]
            last_ms = max(stamp for stamp in fresh if stamp < killed_ms + 2000)
            rebuilt = [
                r.timestamp
                for r in models
                if r.key.startswith(key) and parse(topics.MODELS, r.key, r.value).kind is Kind.REBUILT
            ]
            # A room whose sensors were in a gap of their own has no first model to time.
            if after := [stamp for stamp in rebuilt if last_ms + 1000 < stamp < killed_ms + 8000]:
                delays_s.append((after[0] - last_ms) / 1000 - MIN_TIMEOUT_S)
    p99_s, worst_s = float(np.percentile(delays_s, 99)), max(noticed_s) - MIN_TIMEOUT_S
    name = f"Timeout to first rebuilt model, 99th percentile of {len(delays_s)}"
    return [
        row(name, p99_s, "s", reach="under 1", holds=p99_s < 1),
        row(
            f"  kill -9 to corrfl_group_up 0 in all {ROOMS} rooms, less the timeout, worst of {ROUNDS}",
            worst_s,
            "s",
        ),
    ]
