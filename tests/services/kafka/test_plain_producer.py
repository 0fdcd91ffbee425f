import asyncio
import json
import subprocess

from aiokafka import AIOKafkaProducer

from corrfl_schemas import topics
from corrfl_schemas.fields import to_iso
from testbed.rooms import START, small_room
from testbed.stack import CORRFL, Cluster, messages, metric, wait_for

ROOM = small_room(400)


async def produce(bootstrap, minutes, nodes, junk=()):
    async with AIOKafkaProducer(bootstrap_servers=bootstrap, acks="all") as producer:
        for minute in minutes:
            stamp = {"room": "lab", "time": to_iso(START + minute)}
            for node in (node for node in ROOM.nodes if node.name in nodes):
                values = dict(zip(node.channels, node.values[minute].tolist(), strict=True))
                reading = stamp | {"node": node.name, "values": values}
                await producer.send(topics.READINGS, json.dumps(reading).encode(), key=b"lab")
            label = stamp | {"co2": ROOM.labels.values[minute, 0]}
            await producer.send(topics.LABELS, json.dumps(label).encode(), key=b"lab")
        for value in junk:
            await producer.send(topics.READINGS, value, key=b"lab")


def test_readings_and_labels_alone_are_enough_and_junk_among_them_stops_nothing(tmp_path):
    with Cluster(tmp_path, partitions=2) as cluster:
        bootstrap = cluster.kafka.bootstrap
        future = {"room": "lab", "node": "d", "time": "2150-01-01T00:00:00Z", "values": {"co2": 400}}
        asyncio.run(produce(bootstrap, range(200), "abcd", junk=[b"\x00\xff", json.dumps(future).encode()]))
        for service in ("worker", "trainer"):
            cluster.start(service, service, "--timeout", 3, "--mdf", 1, "--warmup", "1h")
        cluster.start("monitor", "monitor")
        url = f"{cluster.url('monitor')}/metrics"
        wait_for(lambda: len(messages(cluster.kafka, topics.ROOM_FORECASTS)) == 200, "forecasts", every_s=0.5)
        asyncio.run(produce(bootstrap, range(200, 400), "abc"))
        wait_for(
            lambda: (metric(url, "corrfl_rebuilt_models_total", group="m3") or 0) >= 20, "rebuilt models"
        )
        wait_for(lambda: len(messages(cluster.kafka, topics.ROOM_FORECASTS)) == 400, "forecasts", every_s=0.5)
        assert messages(cluster.kafka, topics.ROOM_FORECASTS)[-1].sources == ("m1", "m2")
        assert [letter.service for letter in messages(cluster.kafka, topics.DEAD_LETTERS)] == ["worker"] * 2
        wait_for(lambda: metric(url, "corrfl_dead_letters_total") == 2, "the dead letters to be counted")

        def refused(*arguments):
            done = subprocess.run(
                [*CORRFL, *arguments, "--bootstrap", bootstrap], capture_output=True, text=True
            )
            assert done.returncode == 2
            return done.stderr

        assert "Drop --group" in refused("worker", "--group", "m1")
        assert "No replay runs" in refused("outage", "m3", "--for", "1h")
