"""Only CO₂ that was really just measured, by a sensor that works, becomes a label."""

import numpy as np
import pytest

from corrfl_producers.room import Series
from corrfl_schemas.fields import to_iso
from corrfl_stream.trust.labels import label_room
from testbed.co2_series import every, office
from testbed.mqtt_room import AIR, SPARE, START, Office


def test_a_label_goes_out_only_when_the_sensor_really_measured_whatever_its_interval():
    room, minutes = Office(), [0, 1, 2, 3, 4, 14, 24, 34, 54, 55, 56]
    for minute in range(100):
        if minute in minutes:
            room.say(AIR, {"co2": 500})
        room.wait()
    assert list(room.labels) == minutes


@pytest.mark.parametrize("interval_min", [1, 5])
def test_a_flat_battery_that_stays_online_gives_way_within_three_intervals(interval_min):
    room = Office()
    room.say(f"{AIR}/availability", "online")
    for minute in range(120):
        if minute <= 60 and minute % interval_min == 0:
            room.say(AIR, {"co2": 834 + minute, "temperature": 21})
        room.say(SPARE, {"co2": 804 + minute})
        room.wait()
    later = {minute: co2 for minute, co2 in room.labels.items() if minute > 60}
    assert min(later) <= 60 + 3 * interval_min
    assert later == {minute: 834 + minute for minute in range(min(later), 120)}
    assert not any(room.readings("air")[60 + 3 * interval_min :])


def test_a_sensor_that_reports_on_change_keeps_its_place_through_a_lull():
    room = Office()
    for minute in range(60):
        if minute in (0, 20, 21, 22, 23, 24, 25, 26, 27, 50):
            room.say(AIR, {"co2": 600 + minute})
        room.wait()
    assert all(room.readings("air"))


@pytest.mark.parametrize(("device", "labels"), [(AIR, [0, 5]), ("home/air", list(range(10)))])
def test_zigbee2mqtt_repeats_co2_when_something_else_changes_and_that_is_no_reading(device, labels):
    room = Office(device)
    for minute in range(10):
        for _ in range(2):  # As where two subscriptions overlap.
            room.say(device, {"co2": 600 + minute // 5, "temperature": 20 + minute / 10})
        room.wait()
    assert list(room.labels) == labels
    assert all("co2" in reading for reading in room.readings("air"))


@pytest.mark.parametrize("base", ["zigbee2mqtt", "home/floor 2/z2m"])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("known", [True, False])
def test_the_cache_that_zigbee2mqtt_sends_as_it_starts_is_no_reading(base, order, known):
    room, air, hub = Office(f"{base}/air"), f"{base}/air", f"{base}/bridge/state"
    if known:
        room.say(air, {"co2": 1200})
    room.wait()
    room.say(hub, {"state": "offline"}, retained=not known)
    room.wait(200)
    room.sent = []
    for topic, payload in [(hub, {"state": "online"}), (air, {"co2": 1200})][::order]:
        room.say(topic, payload)
    room.say(air, {"co2": 1200})
    room.say(f"{air}/availability", "online")
    room.wait()
    room.say(air, {"co2": 450})
    room.wait()
    assert room.labels == {202: 450}
    assert {"co2": 1200} not in room.readings(room.gateway.rooms["office"].devices[air].node)


def test_a_cache_that_comes_again_after_a_long_silence_is_no_reading():
    room = Office()
    for minute in range(200):
        if minute < 5 or minute == 199:
            room.say(AIR, {"co2": min(904, 900 + minute)})
        room.wait()
    assert list(room.labels) == [0, 1, 2, 3, 4]


def test_a_sensor_that_rests_on_its_floor_is_alive_by_its_hourly_report():
    room = Office(AIR)
    for minute in range(600):
        if minute <= 60 or minute % 60 == 0:
            room.say(AIR, {"co2": max(400, 460 - minute), "temperature": 21})
        room.wait()
    assert [minute for minute in room.labels if minute > 60] == list(range(180, 600, 60))
    assert all("co2" in reading for reading in room.readings("air")[240:])


def test_a_hub_whose_base_topic_has_several_levels_is_heard_to_die():
    room = Office("home/z2m/*")
    assert "home/z2m/bridge/state" in room.gateway.wiring.subscriptions
    room.say("home/z2m/pir", {"occupancy": False})
    room.wait()
    room.say("home/z2m/bridge/state", "offline")
    room.say("home/z2m/bridge/info", {"temperature": 40})
    room.wait()
    assert room.readings("z2m_pir") == [{"pir": 0}, {}]
    assert list(room.nodes) == ["z2m_pir"]


def test_a_stamp_tells_an_old_value_from_a_slow_clock():
    room = Office("air")
    for minute, stamp, co2 in [(0, 0, 500), (1, 0, 500), (2, -90, 900), (2, -80, 910), (3, 3, 503)]:
        room.wait(START + minute - room.gateway.minute)
        room.say("air", {"co2": co2, "time": to_iso(START + stamp)})
    for minute in range(4, 8):
        room.wait()
        room.say("air", {"co2": 500 + minute, "time": to_iso(START + minute - 60)})
    room.wait()
    assert room.labels == {0: 500, 3: 503, 5: 505, 6: 506, 7: 507}


@pytest.mark.parametrize(
    ("failure", "delay_min"),
    [(None, 2), ((f"{SPARE}/availability", "offline"), 0), ((SPARE, {"co2": 43690}), 0)],
)
def test_the_other_co2_sensor_takes_over_from_the_chosen_one_and_hands_back(failure, delay_min):
    room = Office(label="spare")
    for minute in range(30):
        room.say(AIR, {"co2": 505})
        if not 10 <= minute < 20:
            room.say(SPARE, {"co2": 600 + minute})
        elif failure:
            room.say(*failure)
        room.wait()
    assert [minute for minute, co2 in room.labels.items() if co2 == 505] == list(range(10 + delay_min, 20))


def test_mqtt_and_files_give_the_same_labels_through_a_restart_a_stuck_spell_and_a_silence():
    air, spare = office(1)[400:1100], every(5, office(1, seed=1)[400:1100] - 120)
    air[200:204], air[300:420], air[500:560] = [400, 0, 0, 400], air[299], np.nan
    room, nodes = Office("air,spare"), []
    for name, co2 in (("air", air), ("spare", spare)):
        taken = np.flatnonzero(~np.isnan(co2))
        nodes.append(Series(name, ("co2",), taken, co2[taken, None]))
    for pair in zip(air, spare, strict=True):
        for name, ppm in zip(("air", "spare"), pair, strict=True):
            if not np.isnan(ppm):
                room.say(f"{name}/sensor/co2/state", ppm)
        room.wait()
    labels = label_room("office", nodes).labels
    assert room.labels == dict(zip(labels.minutes, labels.values[:, 0], strict=True))
    assert set(range(340, 420, 5)) == {minute for minute in room.labels if 340 <= minute < 420}
    assert all(room.readings("air")[300:420]), "the outlook must see the stuck value, to announce it"
