"""Copies of a service share the rooms, and a room's state follows its partition."""

import json
import signal
import time

import pytest

from corrfl_producers.simulator import write_simulated
from corrfl_schemas import topics
from corrfl_stream.load import load_rooms
from corrfl_stream.services.kafka.clients import partition_of
from corrfl_stream.settings.section import flags
from testbed.chaos import SCHEDULE, check
from testbed.stack import Cluster, messages, publish, wait_for


def owned(cluster, name):
    lines = [json.loads(line)["message"] for line in cluster.services[name].log.read_text().splitlines()]
    said = [line for line in lines if line.startswith(f"{name.split('-')[0]} has partitions")]
    return json.loads(said[-1].partition("partitions")[2]) if said else None


@pytest.mark.slow
def test_adding_and_removing_workers_and_trainers_mid_run_loses_nothing(tmp_path):
    write_simulated(data := tmp_path / "data", 2, 4, 0)
    rooms = load_rooms(data)
    assert {partition_of(room.name, 2) for room in rooms} == {0, 1}
    with Cluster(tmp_path, partitions=2) as cluster:
        for service in ("worker", "trainer"):
            cluster.start(f"{service}-a", service, "--timeout", 6)
        cluster.start("referee", "referee", data)
        cluster.ready()
        cluster.start("replay", "replay", data, "--speed", 4000, *flags(SCHEDULE))
        wait_for(lambda: messages(cluster.kafka, topics.WEIGHTS), "the first dispatch", every_s=0.5)
        for service in ("worker", "trainer"):
            cluster.start(f"{service}-b", service, "--timeout", 6)
        for service in ("worker", "trainer"):
            cluster.ready(f"{service}-b")
            wait_for(
                lambda s=service: sorted(owned(cluster, f"{s}-{c}") for c in "ab") == [[0], [1]],
                "a fair share",
            )

        # A trainer that freezes loses its partition, and on waking must add nothing.
        frozen = cluster.services["trainer-a"].process
        frozen.send_signal(signal.SIGSTOP)
        leaving = cluster.services.pop("worker-a").process
        leaving.terminate()
        assert leaving.wait(30) == 0
        wait_for(lambda: owned(cluster, "trainer-b") == [0, 1], "the frozen trainer's partition to move")
        time.sleep(1)
        frozen.send_signal(signal.SIGCONT)
        wait_for(lambda: len(owned(cluster, "trainer-b")) == 1, "the frozen trainer to join again")
        cluster.ready("trainer-a")
        leaving = cluster.services.pop("trainer-b").process
        leaving.terminate()
        assert leaving.wait(30) == 0

        found, summary, expected = check(cluster, rooms, SCHEDULE.orders(rooms))
        assert found == []
        for room in rooms:
            ours, theirs = (s[room.name]["outages"][0]["mae"] for s in (summary, expected))
            assert ours == pytest.approx(theirs, rel=1e-3)

        stray = {"room": "room00", "time": "2019-01-01T00:00:00Z", "co2": 400}
        publish(cluster.kafka, topics.LABELS, [stray], partition=1 - partition_of("room00", 2))
        letters = wait_for(lambda: messages(cluster.kafka, topics.DEAD_LETTERS), "a dead letter")
        assert "use the room as key" in letters[0].reason
