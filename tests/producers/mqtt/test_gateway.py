"""The bridge's core: devices, holds and refusals."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from corrfl_schemas.blocks import Readings
from corrfl_schemas.control import RetireOrder
from corrfl_schemas.decode import parse
from corrfl_schemas.encode import encode
from corrfl_schemas.errors import InputError
from corrfl_schemas.limits import MAX_NODES
from corrfl_schemas.messages import topic_of
from corrfl_stream.services.bridge.mqtt_side import wiring_of
from corrfl_stream.services.bridge.settings import Mqtt, Sensors
from corrfl_stream.settings.section import split
from testbed.mqtt_room import AIR, PIR, SPARE, START, Office


def test_zigbee2mqtt_state_gives_the_rooms_quantities_and_none_of_the_devices_own():
    office = Office()
    own = {"battery": 90, "linkquality": 60, "voltage": 3000, "device_temperature": 31, "color_temp": 325}
    settings = {"temperature_calibration": 1, "occupancy_timeout": 90, "update": {"state": "idle"}}
    office.say(PIR, {"occupancy": True, "illuminance": 20_000, "illuminance_lux": 100, **own, **settings})
    office.say(f"{PIR}/set", {"occupancy": False})
    office.wait()
    assert office.readings("pir") == [{"pir": 1, "light": 100}]
    assert not office.reasons


def test_one_value_a_topic_becomes_one_reading_with_every_channel_even_the_slow_one():
    office = Office("esp")
    for minute in range(6):
        office.say("esp/sensor/scd40_co2/state", str(600 + minute))
        office.say("esp/sensor/wifi_signal/state", "-60")
        office.say("esp/debug", "[D][sensor:094]: sending state")
        if minute == 1:
            office.say("esp/sensor/office_temperature/state", "68.0")
            office.say("esp/binary_sensor/motion/state", "OFF")
        office.wait()
    assert office.readings("esp") == [{"co2": 600}] + [
        {"co2": 600 + n, "pir": 0, "temperature": 20} for n in range(1, 6)
    ]
    assert office.labels == {minute: 600 + minute for minute in range(6)}


def test_a_user_can_name_a_channel_give_its_unit_or_leave_it_out():
    office = Office(channels="damper=valve,t=temperature °F,esp_humidity=")
    for name, value in {"damper": "0.4", "t": "41", "esp_humidity": "40"}.items():
        office.say(f"esp/sensor/{name}/state", value)
    office.wait()
    assert office.readings("esp") == [{"valve": 0.4, "temperature": 5}]


def test_motion_that_ends_within_the_minute_counts():
    office = Office()
    office.say(PIR, {"occupancy": True})
    office.say(PIR, {"occupancy": False})
    office.wait(2)
    assert office.readings("pir") == [{"pir": 1}, {"pir": 0}]


@pytest.mark.parametrize(
    ("availability", "settings", "minutes_held"),
    [(None, {}, 90), (None, {"hold": "10m"}, 10), ("online", {"hold_online": "3h"}, 180)],
)
def test_a_silent_sensor_is_held_up_to_its_limit_and_then_gets_marks(availability, settings, minutes_held):
    office = Office(**settings)
    if availability:
        office.say(f"{PIR}/availability", {"state": availability}, retained=True)
    office.say(PIR, {"occupancy": False})
    office.wait(200)
    assert office.readings("pir") == [{"pir": 0}] * (1 + minutes_held) + [{}] * (199 - minutes_held)


@pytest.mark.parametrize("topic", [f"{PIR}/availability", "zigbee2mqtt/bridge/state"])
@pytest.mark.parametrize("form", [str, lambda state: {"state": state}])
def test_a_sensor_is_not_held_while_it_or_its_hub_is_offline(topic, form):
    office = Office()
    office.say(PIR, {"occupancy": False})
    for state in ("online", "offline", "online"):
        office.say(topic, form(state))
        office.wait(2)
    assert office.readings("pir") == [{"pir": 0}] * 2 + [{}] * 2 + [{"pir": 0}] * 2


def test_a_device_that_goes_back_to_sleep_keeps_the_reading_it_woke_for():
    office = Office()
    for topic, payload in [("status", "online"), ("sensor/co2/state", "700"), ("status", "offline")]:
        office.say(f"esp/{topic}", payload)
    office.wait(2)
    assert office.readings("esp") == [{"co2": 700}, {}]


def test_values_outlast_a_restart_of_the_mqtt_broker_but_not_its_loss():
    office = Office()
    office.say(PIR, {"occupancy": False})
    office.gateway.listening(False)
    office.wait(8)
    office.gateway.listening(True)
    office.wait()
    assert office.readings("pir") == [{"pir": 0}] * 6 + [{}] * 2 + [{"pir": 0}]


def test_a_retained_value_stands_only_for_a_device_known_to_be_alive_and_is_never_a_label():
    office = Office()
    office.say(AIR, {"co2": 900}, retained=True)
    office.say(SPARE, {"co2": 800, "last_seen": (START - 3000) * 60_000})
    office.say(PIR, {"occupancy": False, "last_seen": (START - 30) * 60_000}, retained=True)
    office.say("esp/sensor/co2/state", "700", retained=True)
    office.say("esp/status", "online", retained=True)
    office.wait()
    assert [office.readings(node)[0] for node in ("air", "spare", "pir", "esp")] == [
        {},
        {},
        {"pir": 0},
        {"co2": 700},
    ]
    assert not office.labels


@pytest.mark.parametrize(
    ("topic", "payload", "reason"),
    [
        (AIR, b'{"co2": 5' + b" " * 20_000 + b"}", "too large"),
        (AIR, b'{"co2": ', "EOF"),
        (AIR, b'{"a":' + b"[" * 9000, "recursion limit"),
        (AIR, b"\xff\xfe", "utf-8"),
        (AIR, b"612", "not a JSON object"),
        (AIR, b'{"co2": [1]}', "co2 is not a number"),
        (AIR, b'{"co2": 1e999}', "co2 is not finite"),
        ("esp/sensor/co2/state", b"high", "co2 is not a number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_payload_is_refused_once_a_minute_and_stops_nothing(topic, payload, reason):
    office = Office()
    for _ in range(50):
        office.say(topic, payload)
    office.say(AIR, {"co2": 612})
    office.wait()
    (said,) = office.reasons
    assert reason in said
    assert office.labels == {0: 612}


NAMES = st.sampled_from(
    ["co2", "temperature", "occupancy", "last_seen", "state", "status", "sensor", "value", "id", "n", "unit"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text() | NAMES,
    lambda inner: st.lists(inner) | st.dictionaries(NAMES, inner),
    max_leaves=5,
)
PAYLOADS = st.binary() | (st.dictionaries(NAMES, VALUES) | VALUES).map(json.dumps)


@given(st.lists(st.tuples(st.lists(NAMES | st.text(), max_size=4), PAYLOADS), max_size=4))
def test_whatever_is_said_only_valid_records_come_out(said):
    office = Office("zigbee2mqtt/*")
    for levels, payload in said:
        office.say("/".join(["zigbee2mqtt", *levels]), payload)
        office.say(AIR, payload)
        office.wait()
    for message in office.sent:
        assert parse(topic_of(message), None, encode(message)[1][0]).room == "office"


def test_a_star_finds_devices_but_never_the_bridges_own_output():
    office = Office("*/office*")
    for _ in range(4):
        office.say("corrfl/office/co2", "2000")
        office.say("zigbee2mqtt/office_lamp", {"state": "ON", "color_temp": 300})
        office.say("zigbee2mqtt/office_sensor", {"co2": 500})
        office.wait()
    assert {m.node for m in office.sent if isinstance(m, Readings)} == {"office_sensor"}
    assert set(office.labels.values()) == {500}


@pytest.mark.parametrize("jump_min", [100_000, -100_000])
def test_a_jump_of_the_clock_is_not_filled_with_readings(jump_min):
    gateway = Office().gateway
    assert len(gateway.close((START + jump_min) * 60)) == 1
    assert gateway.minute == START + jump_min


def test_a_mistyped_topic_or_label_is_pointed_out():
    office = Office("zigbee2mqtt/ari", label="aire")
    said = " ".join(office.gateway.complaints())
    assert all(words in said for words in ("from zigbee2mqtt/ari", "no CO₂ has come", "--label aire"))


@pytest.mark.parametrize(
    ("sensors", "cause"),
    [
        ({}, "No sensors are listed"),
        ("zigbee2mqtt/air", "write each room"),
        ("office=zigbee2mqtt/+", r"use \* in place"),
        ("a/b=air", "a room's name"),
        ("office=air,lab=air", "listed twice"),
        ("office=corrfl/office", "itself publishes"),
    ],
)
def test_a_wrong_list_of_sensors_is_refused_with_the_cure(sensors, cause):
    with pytest.raises(InputError, match=cause):
        wiring_of(*split({"sensors": sensors}, Sensors, Mqtt))


def test_a_room_without_co2_sends_its_readings_and_its_first_label_with_its_first_co2():
    office = Office(f"{AIR},{SPARE},{PIR}")
    office.wait()
    assert not office.sent
    office.say(PIR, {"occupancy": True})
    office.wait()
    office.say(SPARE, {"co2": 700})
    office.wait()
    assert office.readings("pir") == [{"pir": 1}] * 2
    assert office.labels == {2: 700}


@pytest.mark.parametrize(("bare", "lapse_min"), [(False, 15), (True, 90)])
def test_a_device_gains_a_channel_and_loses_one(bare, lapse_min):
    office = Office("esp")
    for minute in range(130):
        values = {"co2": 600 + minute} | ({"humidity": 40} if minute < 20 else {"temperature": 21})
        for topic, payload in [(f"esp/{n}", v) for n, v in values.items()] if bare else [("esp", values)]:
            office.say(topic, payload)
        office.wait()
    channels = [" ".join(reading) for reading in office.readings("esp")]
    both = ["co2 humidity temperature"] * lapse_min
    assert channels == ["co2 humidity"] * 20 + both + ["co2 temperature"] * (110 - lapse_min)


def test_a_quiet_motion_sensor_is_not_lost_beside_a_busy_co2_sensor():
    office = Office("esp")
    for minute in range(200):
        office.say("esp/sensor/co2/state", 600 + minute)
        if minute < 10:
            office.say("esp/binary_sensor/motion/state", "ON" if minute % 2 == 0 else "OFF")
        office.wait()
    assert office.nodes == {"esp": {"co2": 799, "pir": 0}}


def test_a_node_that_has_left_the_roster_gets_no_marks_and_rejoins_by_speaking():
    office = Office(hold=0)
    office.say(PIR, {"occupancy": False})
    office.wait(2)
    office.enrol("air")
    office.wait(5)
    office.say(PIR, {"occupancy": True})
    office.wait()
    assert office.readings("pir") == [{"pir": 0}, {}, {"pir": 1}]


def test_devices_that_are_replaced_under_a_star_never_reach_the_limits():
    office, present = Office("zigbee2mqtt/*", hold=1), set()
    for generation in range(60):
        for n in range(6):
            office.say(f"zigbee2mqtt/lamp{generation}_{n}", {"state": "ON"})
            office.say(f"zigbee2mqtt/air{generation}_{n}", {"co2": 600 + generation})
        office.sent = []
        office.wait(2)
        present -= {m.node for m in office.sent if isinstance(m, RetireOrder)}
        present |= {m.node for m in office.sent if isinstance(m, Readings)}
        assert len(present) <= MAX_NODES
        assert {f"air{generation}_{n}" for n in range(6)} <= present
        assert not office.reasons
    assert len(office.gateway.rooms["office"].devices) <= 256


def test_two_devices_of_one_name_are_not_taken_for_one():
    office = Office("upstairs/air,downstairs/air")
    office.say("upstairs/air", {"co2": 500})
    office.say("downstairs/air", {"co2": 900})
    office.wait()
    assert office.nodes == {"air": {"co2": 500}}
    assert office.reasons == ["upstairs/air already is the room's node air; rename one"]
