"""A thousand rooms of six nodes in real time, from a plain producer.

Their first hours are sent at once, so that every room has its models and autoencoder. The minutes measured
then include a dispatch step, when all the rooms train together.
"""

import asyncio
import tempfile
import time

import psutil

from benchmarks.rows import row
from benchmarks.throughput import cpu_s
from corrfl_producers.replay import Replayer, sources
from corrfl_producers.simulator import simulate_rooms
from corrfl_schemas import topics
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.sink import send, to_records
from corrfl_stream.services.kafka.tail import tail
from tests.live.stack import Cluster, get, records

ROOMS = 1000
HISTORY_MIN, MINUTES = 236, 8


async def drive(cluster):
    """For each minute, the seconds to its last room forecast and their count; and CPU seconds by process."""
    rooms = simulate_rooms(1, ROOMS)
    replayers = [Replayer(rooms, source) for source in sources(rooms)]
    async with (
        clients.producer(cluster.kafka) as producer,
        tail(cluster.kafka, 1, [topics.ROOM_FORECASTS]) as forecasts,
    ):

        async def play(until_min, patience_s):
            began_s = last_s = time.monotonic()
            for replayer in replayers:
                await send(producer, to_records(replayer.play(until_min), 1))
            count = 0
            while time.monotonic() - (last_s if count else began_s) < (patience_s if count else 120):
                if batches := await forecasts.some(200):
                    count, last_s = count + sum(len(batch) for _, batch in batches), time.monotonic()
            return last_s - began_s, count

        for until_min in (*range(40, HISTORY_MIN, 40), HISTORY_MIN):
            await play(until_min, 6)
        before, began_s, results = cpu_s(cluster), time.monotonic(), []
        for minute in range(1, MINUTES + 1):
            results.append(await play(HISTORY_MIN + minute, 20))
            get(f"{cluster.url('monitor')}/metrics")
            await asyncio.sleep(began_s + 60 * minute - time.monotonic())
        return results, {name: after - before[name] for name, after in cpu_s(cluster).items()}


def measure():
    with tempfile.TemporaryDirectory() as folder, Cluster(folder) as cluster:
        for name in ("worker", "trainer"):
            cluster.start(name, name, "--warmup", "1h")
        cluster.start("monitor", "monitor")
        cluster.ready()
        results, used_s = asyncio.run(drive(cluster))
        children = cluster.services | {"broker": cluster.broker}
        gigabytes = {
            name: psutil.Process(child.pid).memory_info().rss / 1e9 for name, child in children.items()
        }
        refused = len(records(cluster.kafka, topics.DEAD_LETTERS))
    delays_s, counts = zip(*results, strict=True)
    cores, total_gb = sum(used_s.values()) / (60 * MINUTES), sum(gigabytes.values())
    kept_up = max(delays_s) < 60 and min(counts) > 0.95 * ROOMS and not refused
    return [
        row(
            f"{ROOMS:,} simulated rooms in real time: readings to forecasts, last minute",
            *(delays_s[-1], "s", "first minute", delays_s[0], "no growing lag", kept_up),
        ),
        row("  Slowest minute", max(delays_s), "s"),
        row("  CPU, broker included", cores, "cores", reach="under 2", holds=cores < 2),
        row("  Memory, broker included", total_gb, "GB", reach="under 8", holds=total_gb < 8),
        *(row(f"  CPU of the {name}", seconds / (60 * MINUTES), "cores") for name, seconds in used_s.items()),
        *(row(f"  Memory of the {name}", size, "GB") for name, size in gigabytes.items()),
    ]
