"""What the gateway asks for is what a real broker then sends it."""

import json

from testbed.mosquitto import Mosquitto, Peer
from testbed.mqtt_room import Office
from testbed.stack import wait_for

LISTED = "tele/a/SENSOR,qingping/*/up,v3/app@ttn/devices/*/up,application/*/device/d,home/z2m/e,esp"
SAID = {
    "tele/a/SENSOR": {"SCD30": {"CarbonDioxide": 701}},
    "qingping/b/up": {"sensorData": [{"co2": {"value": 702}}]},
    "v3/app@ttn/devices/c/up": {"uplink_message": {"decoded_payload": {"co2": 703}}},
    "application/1/device/d/event/up": {"object": {"co2": 704}},
    "home/z2m/e": {"co2": 705},
    "esp/sensor/co2/state": 706,
    "tele/a/LWT": "Offline",
    "home/z2m/bridge/state": "offline",
}


def test_every_vendors_readings_and_signs_of_death_arrive_through_mosquitto(tmp_path):
    office = Office(LISTED)
    with Mosquitto(tmp_path) as broker, Peer(broker, *office.gateway.wiring.subscriptions) as peer:
        for topic, payload in SAID.items():
            peer.say(topic, payload if isinstance(payload, str) else json.dumps(payload))
        wait_for(lambda: {message.topic for message in peer.heard} == SAID.keys(), "every topic")
    for message in peer.heard:
        office.say(message.topic, message.payload)
    office.wait()
    nodes = ["a", "b", "c", "d", "z2m_e", "esp"]
    assert office.nodes == {node: {"co2": 701 + n} for n, node in enumerate(nodes)}
    office.wait()
    assert {node for node, reading in office.nodes.items() if not reading} == {"a", "z2m_e"}
