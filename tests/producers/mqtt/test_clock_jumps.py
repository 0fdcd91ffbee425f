"""What the gateway makes of its devices does not depend on where the wall clock has been."""

from dataclasses import replace

import numpy as np
import pytest

from corrfl_schemas.blocks import Labels, Readings
from corrfl_schemas.control import RetireOrder
from corrfl_schemas.encode import encode
from corrfl_schemas.fields import to_iso
from corrfl_schemas.liveness import Event
from testbed.mqtt_room import AIR, PIR, SPARE, START, Office

JUMP_MIN = 60 * 1440
BACK_AT = 40


def speak(office, step):
    """Before `BACK_AT` each device leaves some minute in the gateway's state, whose age matters later."""
    if step < BACK_AT or 150 <= step < 170:
        office.say(AIR, {"co2": 600 + step, "temperature": 21, "last_seen": to_iso(office.gateway.minute)})
    if step == 180:
        office.say(AIR, {"co2": 2000, "last_seen": to_iso(office.gateway.minute - 9)})
    if step < 30:
        office.say(PIR, {"occupancy": True})
        office.say("esp/sensor/temperature/state", str(20 + 5 * (step % 2)))
    elif step % 5 == 0:
        office.say("esp/sensor/temperature/state", "20")
        office.say(SPARE, {"co2": 700 + step // 20, "temperature": "warm"})
    if step == BACK_AT - 2:
        office.say("zigbee2mqtt/bridge/state", "online")
    if step in (BACK_AT - 1, 60):
        office.gateway.listening(step == 60)
    if step in (20, 200):
        office.say("esp/sensor/humidity/state", str(0.4 if step == 20 else 40))


def lived(jump_min):
    """Each minute's messages, less their stamps, which must be the wall clock's."""
    office, minutes = Office(), []
    for step in range(300):
        speak(office, step)
        stamp = office.gateway.minute
        (messages,) = office.gateway.close(60 * (stamp + (jump_min if step == BACK_AT else 1)))
        minutes.append([encode(unstamped(message, stamp)) for message in messages])
    return minutes


def unstamped(message, stamp):
    if isinstance(message, Readings | Labels):
        assert message.minutes.tolist() == [stamp]
        return replace(message, minutes=np.array([START]))
    if isinstance(message, Event):
        assert message.time == stamp
        return message.model_copy(update={"time": START})
    return message


@pytest.mark.parametrize("back_min", [20, JUMP_MIN])
def test_a_jump_back_changes_nothing_but_the_stamps(back_min):
    for minute, (jumped, steady) in enumerate(zip(lived(-back_min), lived(1), strict=True)):
        assert jumped == steady, minute


def test_a_jump_ahead_ends_every_hold_and_retires_no_device():
    office = Office("zigbee2mqtt/*")
    office.say(f"{PIR}/availability", "online")
    office.say(PIR, {"occupancy": True})
    office.wait(200)
    assert office.nodes == {"pir": {"pir": 1}}
    office.gateway.close(60 * (office.gateway.minute + JUMP_MIN))
    office.wait(5)
    assert office.nodes == {"pir": {}}
    assert not [message for message in office.sent if isinstance(message, RetireOrder)]


def test_a_device_that_stays_silent_after_a_jump_back_retires_on_time():
    office = Office("zigbee2mqtt/*", hold_online=10 * 1440)
    office.say(PIR, {"occupancy": True})
    for jump_min in (-JUMP_MIN, *[10 * 1440] * 3):
        assert not [
            m for m in office.gateway.close(60 * (office.gateway.minute + jump_min))[0] if is_order(m)
        ]
    office.wait()
    assert [(m.node, m.time) for m in office.sent if is_order(m)] == [("pir", office.gateway.minute - 1)]


def is_order(message):
    return isinstance(message, RetireOrder)
