"""From a heartbeat timeout to the first rebuilt model, with a producer that is killed again and again."""

import math
import tempfile
import time
from itertools import pairwise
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
EARLY_MS = 1000
"""An outage that is announced more than this before the timeout has another cause."""


def delay_s(room, killed_ms, next_kill_ms, heartbeats, events, models):
    """How long after its timeout m3 got a rebuilt model, by the broker's stamps. Infinite if it got none.

    It is None if m3 or the room was already down when the timeout ran out, through a gap in its own data.
    """
    key = f"{room}/m3".encode()
    beats_ms = [r.timestamp for r in heartbeats if r.key == key and b'"fresh"' not in r.value]
    last_ms = max(stamp for stamp in beats_ms if stamp < killed_ms + 2000)
    timeout_ms, down = last_ms + 1000 * MIN_TIMEOUT_S, {}
    for record in events:
        if record.key == room.encode() and record.timestamp < timeout_ms - EARLY_MS:
            event = parse(topics.EVENTS, record.key, record.value)
            if event.kind in ("group_missing", "group_back", "room_silent", "room_back"):
                down[event.group] = not event.kind.endswith("_back")
    if down.get("m3") or down.get(None):
        return None
    rebuilt_ms = (
        r.timestamp
        for r in models
        if r.key.startswith(key)
        and timeout_ms - EARLY_MS <= r.timestamp < next_kill_ms
        and parse(topics.MODELS, r.key, r.value).kind is Kind.REBUILT
    )
    return (min(rebuilt_ms, default=math.inf) - timeout_ms) / 1000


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
        logs = [records(cluster.kafka, topic) for topic in (topics.HEARTBEATS, topics.EVENTS, topics.MODELS)]
    samples = [
        delay_s(f"room{room:02}", killed_ms, next_kill_ms, *logs)
        for killed_ms, next_kill_ms in pairwise([*kills_ms, math.inf])
        for room in range(ROOMS)
    ]
    delays_s = [sample for sample in samples if sample is not None]
    p99_s, worst_s = float(np.percentile(delays_s, 99, method="higher")), max(noticed_s) - MIN_TIMEOUT_S
    name = f"Timeout to first rebuilt model, 99th percentile of {len(delays_s)}"
    return [
        row(name, p99_s, "s", reach="under 1", holds=p99_s < 1),
        row(
            "  Left out, as the room's own gap had begun the outage", len(samples) - len(delays_s), "outages"
        ),
        row(
            f"  kill -9 to corrfl_group_up 0 in all {ROOMS} rooms, less the timeout, worst of {ROUNDS}",
            worst_s,
            "s",
        ),
    ]
