"""A room's only CO₂ sensor dies and returns, between real Mosquitto and real Kafka."""

import itertools
import json
import math

import pytest

from corrfl_schemas import topics
from corrfl_schemas.fields import to_iso
from corrfl_stream.demo.processes import stop
from testbed.bridged import START, Building
from testbed.mosquitto import Mosquitto, Peer
from testbed.stack import Cluster, messages, wait_for

DIES, TRAINER_KILLED, RETURNS, END = 15, 25, 35, 42


def office_at(minute):
    said = {
        "zigbee2mqtt/office_climate": {"temperature": round(21 + minute / 50, 2), "humidity": 40 + minute % 2}
    }
    if not DIES <= minute < RETURNS:
        said["zigbee2mqtt/office_air"] = {"co2": round(700 + 5 * minute + 9 * math.sin(minute))}
    return said


@pytest.mark.slow
def test_there_is_one_outlook_in_every_minute_and_it_is_measured_again_when_the_sensor_returns(tmp_path):
    with Cluster(tmp_path) as cluster, Mosquitto(tmp_path) as broker, Peer(broker) as peer:

        def heard():
            return {o["time"]: o for o in (json.loads(m.payload) for m in peer.on("corrfl/office/outlook"))}

        cluster.start("trainer", "trainer", "--threshold", 800)
        cluster.ready()
        with Building("office=zigbee2mqtt/office_*", broker, cluster.kafka, tmp_path) as building:
            for minute in range(END):
                building.pass_minute(peer, office_at(minute))
                if minute == TRAINER_KILLED:
                    stop([cluster.services["trainer"]], 0)
                    cluster.start("trainer", "trainer", "--threshold", 800)
                # The bridge passes on only what is current by its clock, which must therefore wait.
                wait_for(lambda at=START + minute: to_iso(at) in heard(), f"minute {minute}", every_s=0.02)
        on_kafka = [outlook.time - START for outlook in messages(cluster.kafka, topics.OUTLOOK)]

    assert on_kafka == list(range(END))
    outlooks = [heard()[to_iso(START + minute)] for minute in range(END)]
    bases = [outlook["basis"] for outlook in outlooks]
    assert [basis for basis, _ in itertools.groupby(bases)] == ["measured", "estimated", "measured"]
    assert (bases.index("estimated"), bases[RETURNS]) == (DIES + 3, "measured")
    assert [outlook["age_min"] for outlook in outlooks[DIES:RETURNS]] == list(range(1, RETURNS - DIES + 1))
    now = outlooks[RETURNS - 1]["ahead"][0]
    assert now["low"] < now["co2"] < now["high"]
    assert (outlooks[-1]["threshold"], outlooks[-1]["ventilate"]) == (800, True)
