"""Readings a second through every service, against doing nothing but send and parse them."""

import asyncio
import gc
import multiprocessing
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path

import psutil
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import NewTopic
from pydantic import BaseModel

from benchmarks.rows import row
from corrfl_producers.simulator import simulate_rooms, write_simulated
from corrfl_schemas import topics
from corrfl_stream.demo.processes import stop
from corrfl_stream.services.kafka import clients
from testbed.stack import Cluster, records, wait_for

ROOMS, DAYS = 13, 8
TOPIC = "bare"


class Reading(BaseModel):
    room: str
    node: str
    time: datetime
    values: dict[str, float]


def bare_producer(bootstrap, go):
    rows = [
        (
            room.name,
            node.name,
            datetime.fromtimestamp(60 * minute, UTC),
            dict(zip(node.channels, values, strict=True)),
        )
        for room in simulate_rooms(DAYS, ROOMS)
        for node in room.nodes
        for minute, values in zip(node.minutes.tolist(), node.values.tolist(), strict=True)
    ]

    gc.freeze()

    async def produce():
        options = {"acks": "all", "linger_ms": 20, "max_batch_size": clients.BATCH_BYTES}
        async with AIOKafkaProducer(bootstrap_servers=bootstrap, **options) as producer:
            go.wait()
            for room, node, stamp, values in rows:
                reading = Reading(room=room, node=node, time=stamp, values=values)
                await producer.send(TOPIC, reading.model_dump_json().encode(), key=room.encode())

    asyncio.run(produce())


async def bare(kafka, count):
    """Seconds for one process to produce the readings while another consumes and validates them."""
    async with clients.admin(kafka) as admin:
        await admin.create_topics([NewTopic(TOPIC, 1, 1)])
    context = multiprocessing.get_context("spawn")
    go = context.Barrier(2)
    sender = context.Process(target=bare_producer, args=(kafka.bootstrap, go))
    sender.start()
    async with AIOKafkaConsumer(bootstrap_servers=kafka.bootstrap, auto_offset_reset="earliest") as consumer:
        consumer.assign([TopicPartition(TOPIC, 0)])
        gc.freeze()
        gc.set_threshold(100_000)
        go.wait()
        began_s = time.perf_counter()
        while count > 0:
            for batch in (await consumer.getmany(timeout_ms=100)).values():
                for record in batch:
                    Reading.model_validate_json(record.value)
                count -= len(batch)
        took_s = time.perf_counter() - began_s
    sender.join()
    return took_s


def start_services(cluster, *options):
    """Those of a live system, with a worker for each group as in the demo."""
    for group in ("m1", "m2", "m3"):
        cluster.start(f"worker-{group}", "worker", "--group", group, *options)
    cluster.start("trainer", "trainer", *options)
    cluster.start("monitor", "monitor")
    cluster.ready()


def cpu_s(cluster):
    children = cluster.services | {"broker": cluster.broker}
    return {name: sum(psutil.Process(child.pid).cpu_times()[:2]) for name, child in children.items()}


def measure():
    count = sum(len(node.minutes) for room in simulate_rooms(DAYS, ROOMS) for node in room.nodes)
    with tempfile.TemporaryDirectory() as folder, Cluster(folder) as cluster:
        write_simulated(data := Path(folder, "data"), DAYS, ROOMS, 0)
        start_services(cluster)
        cluster.start("producer", "replay", data, "--speed", "max", "--outage", "m3")
        cluster.ready("producer")
        before, log = cpu_s(cluster), cluster.services["trainer"].log
        wait_for(lambda: log.read_text().count('"replay_finished in') == ROOMS, "the end", 1800, 0.25)
        used = {name: after - before[name] for name, after in cpu_s(cluster).items()}
        time.sleep(3)
        stop(cluster.services.values(), 0)
        began_ms = records(cluster.kafka, topics.LABELS)[0].timestamp
        ended_ms = max(
            records(cluster.kafka, t)[-1].timestamp for t in (topics.EVENTS, topics.ROOM_FORECASTS)
        )
        ours, theirs = count / (ended_ms - began_ms) * 1000, count / asyncio.run(bare(cluster.kafka, count))
    roles = ("producer", "worker", "trainer", "monitor", "broker")
    shares = {role: sum(s for name, s in used.items() if name.startswith(role)) for role in roles}
    return [
        row(
            f"Live readings, end to end, {ROOMS} simulated rooms",
            *(ours, "a second", "bare aiokafka and pydantic", theirs, "0.5×", ours >= theirs / 2),
        ),
        *(row(f"  CPU time of the {role}", s / count * 1e6, "µs a reading") for role, s in shares.items()),
    ]
