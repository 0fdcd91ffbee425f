"""Two sensors in one input never become one without a word."""

import re
import tomllib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corrfl_producers.mqtt.source import Mixing
from corrfl_stream.load import load_rooms
from testbed.mqtt_room import Office

SEPARATE = {
    "a star": ("z/*", lambda name, ppm: (f"z/{name}", {"co2": ppm})),
    "a star among levels": (
        "v3/app/devices/*/up",
        lambda name, ppm: (f"v3/app/devices/{name}/up", {"co2": ppm}),
    ),
    "below one device": ("z", lambda name, ppm: (f"z/{name}", {"co2": ppm})),
    "entities": ("z", lambda name, ppm: (f"z/sensor/{name}_co2/state", ppm)),
    "an id": ("z", lambda name, ppm: ("z", {"id": name, "co2": ppm})),
    "a room": ("z", lambda name, ppm: ("z", {"room": name, "data": {"co2": ppm}})),
    "a LoRaWAN id": ("z", lambda name, ppm: ("z", {"deviceInfo": {"devEui": name}, "object": {"co2": ppm}})),
    "a Zigbee hub": ("tele/z", lambda name, ppm: ("tele/z/SENSOR", {"ZbReceived": {name: {"CO2": ppm}}})),
    "one topic": ("z", lambda name, ppm: ("z/sensor/co2/state", ppm)),
}
TOGETHER = {
    "objects": lambda both: {name: {"co2": ppm} for name, ppm in both},
    "keys": lambda both: {"data": {f"co2_{name}": ppm for name, ppm in both}},
    "flat keys": lambda both: {f"{name}_co2": ppm for name, ppm in both},
    "a list": lambda both: [{"co2": ppm} for _, ppm in both],
    "a list with ids": lambda both: {"sensorData": [{"mac": n, "ts": ppm, "co2": ppm} for n, ppm in both]},
    "records": lambda both: [{"n": "co2", "v": ppm} for _, ppm in both],
    "a repeated key": lambda both: "{" + ",".join(f'"co2": {ppm}' for _, ppm in both) + "}",
}
NAMES = st.lists(
    st.sampled_from(["door", "window", "a", "b", "0x1AE5", "7"]), min_size=2, max_size=2, unique=True
)


def play(form, names, by_turns, seed, **options):
    """One sensor reads under 700 ppm and the other over 1,000."""
    random = np.random.default_rng(seed)
    office = Office(SEPARATE[form][0] if form in SEPARATE else "z", **options)
    for minute in range(14):
        both = [(name, int(ppm + random.integers(30))) for name, ppm in zip(names, (610, 1100), strict=True)]
        if form in TOGETHER:
            office.say("z", TOGETHER[form](both))
        for name, ppm in [] if form in TOGETHER else [both[minute % 2]] if by_turns else both:
            office.say(*SEPARATE[form][1](name, ppm))
        office.wait()
    return office


@pytest.mark.parametrize("form", [*SEPARATE, *TOGETHER])
@settings(max_examples=8)
@given(NAMES, st.booleans(), st.integers(0, 2**32))
def test_they_are_parted_or_refused_by_name(form, names, by_turns, seed):
    office = play(form, names, by_turns, seed)
    with_co2 = [node for node, last in office.nodes.items() if "co2" in last]
    if with_co2:
        sides = [{reading["co2"] > 1000 for reading in office.readings(node)} for node in with_co2]
        assert sorted(map(list, sides)) == [[False], [True]]
    else:
        assert re.search("could each be|by turns|back and forth|another device|`channels`", office.complaints)
        assert 13 not in office.labels


@pytest.mark.parametrize("form", ["entities", "an id", "a LoRaWAN id", "a Zigbee hub", "objects", "a list"])
def test_the_refusals_advice_leaves_one_sensor(form):
    (reason,) = play(form, ["door", "window"], False, 0).reasons
    office = play(
        form, ["door", "window"], False, 0, **tomllib.loads(re.search(r"channels = \{.*?\}", reason)[0])
    )
    assert len(office.labels) == 14
    assert len({ppm > 1000 for ppm in office.labels.values()}) == 1
    assert not office.reasons


def test_a_sensor_with_an_old_stamp_is_still_a_second_sensor():
    office = Office("z")
    office.say("z", [{"mac": "a", "ts": 1000, "co2": 610}, {"mac": "b", "co2": 1100}])
    office.wait()
    assert not office.labels
    assert "a.co2 and b.co2 could each be its co2" in office.reasons[0]


def test_a_counter_is_no_sender_and_a_replaced_device_is_announced():
    office = Office("air")
    for minute in range(40):
        office.say("air", {"id": minute, "mac": "old" if minute < 20 else "new", "co2": 600 + minute})
        office.wait()
    assert len(office.labels) == 40 and not office.reasons
    assert office.events == [("node_changed", "air", "air: its topic carries the device new, after old")]


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["rooms", "classrooms"])
def test_no_real_sensor_is_taken_for_two(shared_data, folder):
    for node in (node for room in load_rooms(shared_data / folder) for node in room.nodes):
        for channel in {"co2", "temperature", "humidity"} & set(node.channels):
            mixing = Mixing(channel)
            column = node.values[:, node.channels.index(channel)]
            for minute, value in zip(node.minutes.tolist(), column.tolist(), strict=True):
                mixing.take(minute, value, ())
            assert not mixing.evidence


@pytest.mark.parametrize(
    "said",
    [{"z": {"co2": 610, "co2_desk": 1100}}, {"z/sensor/co2/state": 610, "z/sensor/desk_co2/state": 1100}],
)
def test_a_second_sensor_that_loses_to_a_plainer_name_is_pointed_out(said):
    office = Office("z")
    for topic, payload in said.items():
        office.say(topic, payload)
    office.wait()
    assert office.labels == {0: 610}
    assert re.search(r"desk\w* is left out", office.complaints)
