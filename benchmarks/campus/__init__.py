"""Many grown rooms of six nodes in real time, with one worker, one trainer and the monitor.

The services start from checkpoints while the sensors already send. The run has a dispatch step, a round of
sharing, one of checkpoints, and a room that falls silent. The monitor is scraped all along.
"""

import asyncio
import json
import math
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import aiohttp
import psutil

from benchmarks.campus.rooms import Campus
from benchmarks.rows import row
from benchmarks.throughput import cpu_s
from corrfl_schemas import topics
from corrfl_schemas.fields import to_iso
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.checkpoints import Checkpoints
from corrfl_stream.services.kafka.sink import send
from corrfl_stream.services.kafka.tail import tail
from testbed.stack import Cluster, get, messages, records

ROOMS, MINUTES = 10_000, 30
ROOMS_A_PARTITION = 1000
ROOMS_A_START_MINUTE = 2500
"""The services get a minute for this many rooms, and one more, to start and to work off their backlog."""
WORST_WAIT_S = 10
SILENT_ROOM = "room00000"
"""It sends nothing after the first minute, which only a timeout can show."""
SCRAPE_EVERY_S = 5
"""The shipped Prometheus scrapes this often, and waits as long for the answer."""
LAST_WAIT_S = 15
RESULTS = (topics.ROOM_FORECASTS, topics.OUTLOOK)


@dataclass
class Run:
    cluster: Cluster
    campus: Campus
    began_s: float
    timed: range
    """The minutes of the run that count. Those before them are for the start."""
    sent_s: dict = field(default_factory=dict)
    """By room and minute of the run, when its last reading was due."""
    came_s: dict = field(default_factory=dict)
    """By topic, room and minute."""
    peak_gb: dict = field(default_factory=lambda: defaultdict(float))
    ready_s: float = float("inf")
    slowest_scrape_s: float = 0
    metrics: str = ""

    async def play(self):
        async with asyncio.TaskGroup() as group, clients.producer(self.cluster.kafka) as producer:
            watches = [group.create_task(w) for w in (self._listen(), self._weigh(), self._scrape())]
            group.create_task(self._print_minutes())
            for minute in range(self.timed.stop):
                if minute == self.timed.start:
                    cpu_before_s, starts = cpu_s(self.cluster), await self._checkpoint_starts()
                await self._send(producer, minute)
            await asyncio.sleep(LAST_WAIT_S)
            for watch in watches:
                watch.cancel()
        took_s = time.time() - self.began_s - 60 * self.timed.start
        self.cores = {name: (s - cpu_before_s[name]) / took_s for name, s in cpu_s(self.cluster).items()}
        self.all_checkpointed = starts.isdisjoint(await self._checkpoint_starts())

    async def _send(self, producer, minute):
        for second, sends in enumerate(self.campus.sends(minute)):
            due_s, outgoing = self.began_s + 60 * minute + second, defaultdict(list)
            for room, topic, value in sends:
                if room != SILENT_ROOM or not minute:
                    partition = clients.partition_of(room, self.campus.partitions)
                    outgoing[topic, partition].append((room.encode(), value))
                    self.sent_s[room, minute] = due_s
            await asyncio.sleep(due_s - time.time())
            await send(producer, outgoing)

    async def _listen(self):
        minutes = {to_iso(self.campus.start + minute): minute for minute in range(self.timed.stop)}
        async with tail(self.cluster.kafka, self.campus.partitions, [*RESULTS, topics.EVENTS]) as results:
            while True:
                for topic, some in await results.some(200):
                    for made in (json.loads(record.value) for record in some):
                        what = made["kind"] if topic == topics.EVENTS else minutes.get(made["time"])
                        self.came_s.setdefault((topic, made["room"], what), time.time())
                await asyncio.sleep(0.1)

    def _sizes_gb(self):
        children = self.cluster.services | {"broker": self.cluster.broker}
        return {name: psutil.Process(child.pid).memory_info().rss / 1e9 for name, child in children.items()}

    async def _weigh(self):
        while True:
            sizes = self._sizes_gb()
            for name, size in (sizes | {"all": sum(sizes.values())}).items():
                self.peak_gb[name] = max(self.peak_gb[name], size)
            await asyncio.sleep(0.5)

    async def _print_minutes(self):
        """A line on stderr for each minute, once its results are due. One that is later shows as inf."""
        then_s, cpu_then_s = self.began_s, cpu_s(self.cluster)
        for minute in range(self.timed.stop):
            await asyncio.sleep(self.began_s + 60 * (minute + 1) + LAST_WAIT_S - 1 - time.time())
            now_s, cpu_now_s, waits_s = time.time(), cpu_s(self.cluster), self.waits_s(minute)
            use = ", ".join(
                f"{name} {(cpu_now_s[name] - cpu_then_s[name]) / (now_s - then_s):.2f} cores {gb:.1f} GB"
                for name, gb in self._sizes_gb().items()
            )
            kind = "minute" if minute in self.timed else "starting, minute"
            waits = f"median wait {median(waits_s):.1f} s, worst {max(waits_s):.1f} s"
            print(f"{kind} {minute}: {waits}; {use}", file=sys.stderr, flush=True)
            then_s, cpu_then_s = now_s, cpu_now_s

    async def _scrape(self):
        for name, child in self.cluster.services.items():
            while not await asyncio.to_thread(get, f"{self.cluster.url(name)}/readyz"):
                assert child.status is None, child.log.read_text()
                await asyncio.sleep(0.5)
        self.ready_s = time.time() - self.began_s
        async with aiohttp.ClientSession(
            headers={"X-Prometheus-Scrape-Timeout-Seconds": str(SCRAPE_EVERY_S)}
        ) as session:
            while True:
                began_s = time.time()
                async with session.get(f"{self.cluster.url('monitor')}/metrics") as response:
                    self.metrics = await response.text()
                self.slowest_scrape_s = max(self.slowest_scrape_s, time.time() - began_s)
                await asyncio.sleep(began_s + SCRAPE_EVERY_S - time.time())

    async def _checkpoint_starts(self):
        async with clients.admin(self.cluster.kafka) as admin:
            groups = [Checkpoints(self.cluster.kafka, role.name, 0).bookmark for role in self.campus.roles]
            return {
                pair for group in groups for pair in (await admin.list_consumer_group_offsets(group)).items()
            }

    def waits_s(self, minute):
        """From each room's last reading to its room forecast, and to its outlook. Infinite if none came."""
        return [
            self.came_s.get((topic, room, minute), float("inf")) - self.sent_s[room, minute]
            for topic in RESULTS
            for room in self.campus.originals
            if room != SILENT_ROOM
        ]


def measure(rooms=ROOMS, minutes=MINUTES):
    first = 1 + math.ceil(rooms / ROOMS_A_START_MINUTE)
    timed, partitions = range(first, first + minutes), math.ceil(rooms / ROOMS_A_PARTITION)
    campus = Campus(rooms, partitions, timed.stop, minutes_to_step=first + minutes // 2)
    checkpoint_every_s = min(3600, 60 * (first + minutes // 3))
    with tempfile.TemporaryDirectory() as folder, Cluster(folder, partitions) as cluster:
        state_gb = asyncio.run(campus.store(cluster.kafka)) / 1e9
        run = Run(cluster, campus, time.time(), timed)
        # A reading is stamped with the nearest minute.
        back_s = run.began_s - (60 * campus.start - 30)
        program = [
            sys.executable,
            str(Path(__file__).with_name("service.py")),
            str(back_s),
            str(checkpoint_every_s),
        ]
        for name in ("worker", "trainer", "monitor"):
            cluster.start(name, name, program=program)
        asyncio.run(run.play())
        return _rows(run, state_gb)


def _rows(run, state_gb):
    kafka, services = run.cluster.kafka, run.cluster.services.values()
    rooms, waits_s = len(run.campus.originals), {minute: run.waits_s(minute) for minute in run.timed}
    all_waits_s = [wait_s for some in waits_s.values() for wait_s in some]
    dispatched = len({record.key.partition(b"/")[0] for record in records(kafka, topics.WEIGHTS)})
    shown = sum(line.startswith("corrfl_ventilate{") for line in run.metrics.splitlines())
    troubles = len(records(kafka, topics.DEAD_LETTERS))
    troubles += sum(event.room != SILENT_ROOM for event in messages(kafka, topics.EVENTS))
    troubles += sum(child.log.read_text().count("is interrupted") for child in services)
    noticed_s = run.came_s.get((topics.EVENTS, SILENT_ROOM, "room_silent"), float("inf"))
    noticed_s -= run.sent_s[SILENT_ROOM, 0]
    cores, peak_gb = sum(run.cores.values()), run.peak_gb.pop("all")
    return [
        row(
            f"{rooms:,} simulated rooms in real time for {len(run.timed)} minutes: worst wait for a result",
            *(max(all_waits_s), "s", "the median", median(all_waits_s)),
            *(f"at most {WORST_WAIT_S}", max(all_waits_s) <= WORST_WAIT_S),
        ),
        *(
            row(f"  Minute {minute}, worst", max(some), "s", "its median", median(some))
            for minute, some in waits_s.items()
        ),
        row("  Rooms that dispatched", dispatched, "rooms", reach="all", holds=dispatched >= rooms - 1),
        row("  A round of checkpoints", state_gb, "GB", reach="written", holds=run.all_checkpointed),
        row("  Dead letters, false events, interruptions", troubles, "", reach="none", holds=not troubles),
        row("  Last reading to room_silent", noticed_s, "s", "the timeout", 180, "noticed", noticed_s < 360),
        row("  Start from checkpoints", run.ready_s, "s"),
        row("  Rooms whose outlook is in the last scrape", shown, "rooms", reach="all", holds=shown == rooms),
        row(
            "  Slowest scrape",
            run.slowest_scrape_s,
            "s",
            reach=f"under {SCRAPE_EVERY_S}",
            holds=run.slowest_scrape_s < SCRAPE_EVERY_S,
        ),
        row("  CPU, broker included", cores, "cores", reach="under 2", holds=cores < 2),
        row("  Peak memory, broker included", peak_gb, "GB", reach="under 12", holds=peak_gb < 12),
        *(row(f"  CPU of the {name}", share, "cores") for name, share in run.cores.items()),
        *(row(f"  Peak memory of the {name}", size, "GB") for name, size in run.peak_gb.items()),
    ]
