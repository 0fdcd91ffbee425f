"""One Home Assistant, one Mosquitto and one site for all of these tests."""

import json

import pytest

from testbed.mosquitto import Mosquitto, Peer
from testbed.stack import wait_for
from tests.ops.home_assistant.building import Building
from tests.ops.home_assistant.instance import HomeAssistant, from_the_manual
from tests.ops.home_assistant.wired import FAN, FAN_TOPIC, RELAY, RELEASED, STORE_RELAY, Wired

CONFIGURATION = {
    "input_boolean": {"relay": {"initial": False}, "store": {"initial": False}},
    "mqtt": {"fan": [{"name": "office", "command_topic": f"{FAN_TOPIC}/set", "state_topic": FAN_TOPIC}]},
}


def automations():
    """The manual's own for the office, with the relay added, and its like for the store."""
    text = from_the_manual("use_blueprint")
    store = text.replace(FAN, STORE_RELAY).replace("office", "store")
    return text.replace(FAN, f"{FAN}, {RELAY}") + store


def meet_the_released_bridge(home, peer):
    """The ids of the entities that Home Assistant makes of what 0ac5210 published."""
    for topic, config in RELEASED.items():
        peer.say(topic, json.dumps(config), retain=True)
    wait_for(lambda: len(home.of_room("hall")) == len(RELEASED), "the released entities")
    return set(home.of_room("hall"))


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    with (
        Mosquitto(folder) as broker,
        Peer(broker, "corrfl/office/outlook") as peer,
        HomeAssistant(tmp_path_factory.mktemp("config"), broker, CONFIGURATION) as home,
    ):
        released_ids = meet_the_released_bridge(home, peer)
        building = Building(folder, broker, peer)
        with building.site, Wired(home, broker, building, released_ids) as wired:
            home.automate(automations())
            yield wired


@pytest.fixture
def wired(started):
    """Everything runs, the office is empty and measured, and its fans are off."""
    started.building.ensure_running()
    started.pass_until(lambda outlook: outlook["basis"] == "measured" and not outlook["ventilate"])
    started.pass_until(lambda _: started.fans == {"off"})
    return started
