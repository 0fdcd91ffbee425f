"""The bridge's core, on a clock that the test turns."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corrfl_producers.mqtt.gateway import Gateway
from corrfl_schemas import topics
from corrfl_schemas.blocks import Labels, Readings
from corrfl_schemas.control import Group, Roster
from corrfl_schemas.decode import parse
from corrfl_schemas.encode import encode
from corrfl_schemas.errors import InputError
from corrfl_schemas.liveness import DeadLetter
from corrfl_schemas.messages import topic_of
from corrfl_stream.services.bridge.service import Backlog, wiring_of
from corrfl_stream.services.bridge.settings import Mqtt, Sensors
from corrfl_stream.settings.section import split

START = 28_000_000
AIR, SPARE, PIR = "zigbee2mqtt/air", "zigbee2mqtt/spare", "zigbee2mqtt/pir"


class Office:
    def __init__(self, devices=f"{AIR},{SPARE},{PIR},esp", label_interval_min=1, **settings):
        """With a label interval, the system already has the room's roster."""
        self.gateway = Gateway(
            wiring_of(Sensors(sensors=f"office={devices}", **settings), Mqtt()), START * 60
        )
        self.sent = []
        if label_interval_min:
            group = Group(channels=("co2",), nodes=dict.fromkeys(("air", "spare", "pir", "esp"), 1))
            roster = Roster(
                room="office", start=START, groups={"m1": group}, label_interval_min=label_interval_min
            )
            self.gateway.enrol(roster)

    def say(self, topic, payload, retained=False):
        text = payload if isinstance(payload, str | bytes) else json.dumps(payload)
        self.gateway.hear(topic, text if isinstance(text, bytes) else text.encode(), retained)

    def wait(self, minutes=1):
        for _ in range(minutes):
            (messages,) = self.gateway.close((self.gateway.minute + 1) * 60)
            self.sent += messages

    def readings(self, node):
        """As a worker would parse them."""
        blocks = [m for m in self.sent if isinstance(m, Readings) and m.node == node]
        return [parse(topics.READINGS, None, encode(block)[1][0]).values for block in blocks]

    @property
    def labels(self):
        blocks = [m for m in self.sent if isinstance(m, Labels) and not np.isnan(m.co2[0])]
        return {int(m.minutes[0]) - START: float(m.co2[0]) for m in blocks}

    @property
    def reasons(self):
        return [m.reason for m in self.sent if isinstance(m, DeadLetter)]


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
    office = Office(label_interval_min=None)
    for minute in range(6):
        office.say("esp/sensor/scd40_co2/state", str(600 + minute))
        office.say("esp/sensor/wifi_signal/state", "-60")
        office.say("esp/debug", "[D][sensor:094]: sending state")
        if minute == 1:
            office.say("esp/sensor/office_temperature/state", "68.0")
            office.say("esp/binary_sensor/motion/state", "OFF")
        office.wait()
    assert office.readings("esp") == [{"co2": co2, "pir": 0, "temperature": 20} for co2 in (603, 604, 605)]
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


def test_a_five_minute_sensor_is_a_label_only_when_it_really_measured():
    office = Office(label_interval_min=5)
    for minute in range(0, 40, 5):
        if minute != 20:
            office.say(AIR, {"co2": 500 + minute})
        office.wait(5)
    assert list(office.labels) == [0, 5, 10, 15, 25, 30, 35]


def test_unchanged_co2_keeps_the_labels_going_up_to_its_limit():
    office = Office(hold_co2=20)
    office.say(AIR, {"co2": 420})
    office.wait(40)
    assert list(office.labels) == [0, *range(3, 21)]


@pytest.mark.parametrize(
    ("failure", "delay_min"),
    [(None, 3), ((f"{SPARE}/availability", "offline"), 0), ((SPARE, {"co2": 43690}), 0)],
)
def test_the_other_co2_sensor_takes_over_from_the_chosen_one_and_hands_back(failure, delay_min):
    office = Office(label="spare")
    for minute in range(30):
        office.say(AIR, {"co2": 500})
        if not 10 <= minute < 20:
            office.say(SPARE, {"co2": 600 + minute})
        elif failure:
            office.say(*failure)
        office.wait()
    assert [minute for minute, co2 in office.labels.items() if co2 == 500] == list(range(10 + delay_min, 20))


def test_a_stuck_co2_sensor_gives_way():
    office = Office()
    for minute in range(130):
        office.say(AIR, {"co2": 400})
        office.say(SPARE, {"co2": 500 + minute})
        office.wait()
    assert (office.labels[119], office.labels[120]) == (400, 620)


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


NAMES = st.sampled_from(["co2", "temperature", "occupancy", "last_seen", "state", "status", "sensor"])
VALUES = st.recursive(st.none() | st.booleans() | st.floats() | st.integers() | st.text(), st.lists)
PAYLOADS = st.binary() | (st.dictionaries(NAMES, VALUES) | VALUES).map(json.dumps)


@given(st.lists(st.tuples(st.lists(NAMES | st.text(), max_size=4), PAYLOADS)))
def test_whatever_is_said_only_valid_records_come_out(said):
    office = Office("zigbee2mqtt/*")
    for levels, payload in said:
        office.say("/".join(["zigbee2mqtt", *levels]), payload)
        office.say(AIR, payload)
        office.wait()
    for message in office.sent:
        assert parse(topic_of(message), None, encode(message)[1][0]).room == "office"


def test_a_star_finds_devices_but_never_the_bridges_own_output():
    office = Office("*/office*", label_interval_min=None)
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
    office = Office("zigbee2mqtt/ari", label_interval_min=None, label="aire")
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


def test_a_full_buffer_drops_its_oldest_minutes():
    backlog = Backlog(most_records=4)
    minutes = [{("readings", 0): [(b"", bytes([minute]))] * 2} for minute in range(5)]
    for minute in minutes:
        backlog.add(minute)
    backlog.remove(minutes[0])  # Acknowledged after it was dropped.
    assert list(backlog.minutes) == minutes[3:]
