"""The estimate, on a simulated room and on the public ones."""

from dataclasses import replace
from datetime import UTC, datetime
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from corrfl_producers.room import Series
from corrfl_producers.simulator import simulate_rooms
from corrfl_schemas.fields import to_minute
from corrfl_schemas.outlook import BASES
from corrfl_stream.air.estimate import fan
from corrfl_stream.federation.referee.estimate_score import Baselines
from corrfl_stream.load import load_rooms
from corrfl_stream.local_week import week_minutes
from corrfl_stream.offline.outlooks import outlook_of
from corrfl_stream.settings.outlook import Ventilation
from testbed.lost_sensor import scores
from testbed.rooms import START, small_room

DAY = 1440


@cache
def office():
    return simulate_rooms(14)[0]


@pytest.fixture
def no_fan(monkeypatch):
    """The room knows at once that no fan answers. Until it does, its band reaches down to what a fan
    leaves."""
    monkeypatch.setattr(fan, "LEAST_SWITCHES", 0)


def lose(room, day=12, **settings):
    """The outlooks of a day without the sensor, at the minutes of the withheld readings, and their MAE."""
    start = room.start + day * DAY
    outlooks, _ = outlook_of(room, Ventilation(**settings), [(start, start + DAY)], until=start + DAY)
    kept = (room.labels.minutes >= start + 20) & (room.labels.minutes < start + DAY)
    lost, truth = outlooks.part(room.labels.minutes[kept] - room.start), room.labels.values[kept, 0]
    return lost, truth, np.abs(lost.ahead[:, 0, 0] - truth).mean()


def without(room, channel, since):
    """Every node with this channel stops."""

    def cut(node):
        kept = node.minutes < (since if channel in node.channels else room.end)
        return replace(node, minutes=node.minutes[kept], values=node.values[kept])

    return replace(room, nodes=tuple(map(cut, room.nodes)))


def bases(outlooks):
    return {BASES[place] for place in outlooks.basis}


def width(outlooks):
    return (outlooks.ahead[:, 0, 2] - outlooks.ahead[:, 0, 1]).mean()


def test_it_beats_holding_and_the_usual_and_its_band_and_promise_are_honest(no_fan):
    (room,) = scores([office()]).itertuples()
    assert room.estimate < 0.75 * min(room.hold, room.usual)
    assert 0.7 < room.in_band < 0.93
    assert 0.65 < room.within_it < 0.93


def test_with_fewer_sensors_it_goes_on_and_says_that_it_knows_less(no_fan):
    since = office().start + 12 * DAY - 60
    no_motion = without(office(), "pir", since)
    full, _, full_mae = lose(office())
    some, _, some_mae = lose(no_motion)
    none, truth, none_mae = lose(without(no_motion, "temperature", since))
    assert (bases(full), bases(some), bases(none)) == ({"estimated"}, {"estimated"}, {"usual"})
    assert full_mae < min(some_mae, none_mae)
    assert none_mae < np.abs(truth - truth[0]).mean()
    assert width(full) < min(width(some), width(none))


def test_a_motion_sensor_that_is_installed_late_and_says_motion_is_used():
    def late(node):
        kept = node.minutes >= office().start + 6 * DAY
        if "pir" not in node.channels:
            return node
        values = node.values[kept][:, [node.channels.index("pir")]]
        return Series(f"new {node.name}", ("motion",), node.minutes[kept], values)

    never = tuple(node for node in office().nodes if "pir" not in node.channels)
    installed = replace(office(), nodes=tuple(map(late, office().nodes)))
    assert lose(installed)[2] < 0.8 * lose(replace(office(), nodes=never))[2]


@pytest.mark.parametrize("channel", ["valve", "vav_flow", "co2_setpoint"])
def test_a_channel_that_the_sensor_may_drive_is_never_used(channel):
    room = small_room(3 * DAY)
    follower = replace(room.labels, name="plant", channels=(channel,))
    driven = replace(room, nodes=(*room.nodes, follower))
    assert np.array_equal(lose(driven, day=2)[0].ahead, lose(room, day=2)[0].ahead)


def test_what_dies_with_the_sensor_is_no_part_of_the_promise():
    together = small_room(4 * DAY, {"air": ("co2", "pir")})
    apart = small_room(4 * DAY, {"air": ("co2",), "door": ("pir",)})
    assert outlook_of(together)[1].without_sensor_ppm > 2 * outlook_of(apart)[1].without_sensor_ppm


def test_a_young_room_promises_nothing_and_has_a_wide_band():
    outlooks, report = outlook_of(small_room(DAY), co2_lost=[(START + 30, START + DAY)])
    assert report.without_sensor_ppm is None
    assert width(outlooks.part(slice(300, None))) > 200


@pytest.mark.parametrize("usual_people", [0, 1, 2])
def test_in_a_room_that_was_never_so_full_the_band_and_the_risk_say_so(usual_people):
    minute, random = np.arange(5 * DAY), np.random.default_rng(0)
    people = (minute % 360 >= 240) * np.where(minute < 4 * DAY, usual_people, 8)
    co2 = (
        430
        + 3 * np.convolve(people, 0.975 ** np.arange(300))[: len(minute)]
        + random.normal(0, 4, len(minute))
    )
    air = Series("air", ("co2",), START + minute, co2[:, None])
    door = Series("door", ("pir",), START + minute, random.poisson(people)[:, None].astype(float))
    lost, truth, _ = lose(replace(small_room(10), nodes=(air, door), labels=air), day=4)
    assert np.mean((truth <= lost.ahead[:, 0, 2])[truth > 700]) > 0.6
    assert lost.risk[truth >= 1000].min() > 0.1
    assert width(lost.part(slice(150, 200))) < 100


def test_a_reading_over_the_threshold_makes_the_risk_one_for_as_long_as_it_stands():
    minutes = START + np.arange(0, DAY, 30)
    air = Series("air", ("co2",), minutes, np.resize([700.0, 1005.0, 850.0], (len(minutes), 1)), 30)
    outlooks, _ = outlook_of(replace(small_room(10), nodes=(air,), labels=air))
    over = (outlooks.basis == BASES.index("measured")) & (outlooks.ahead[:, 0, 0] >= 1000)
    assert outlooks.age_min[over].max() == 29
    assert set(outlooks.risk[over]) == {1}


@pytest.mark.parametrize("wild", [1e38, -1e38, 9999.0])
def test_a_wild_reading_leaves_the_estimate_in_bounds(wild):
    room = small_room(3 * DAY)
    room.nodes[0].values[2 * DAY + 100 :] = wild
    lost, truth, _ = lose(room, day=2)
    assert lost.ahead[:, 0, 0].max() < 2 * truth.max()
    assert (lost.ahead[:, 0, 1] <= lost.ahead[:, 0, 0]).all()


@pytest.mark.parametrize("zone", ["Europe/Helsinki", "America/St_Johns", "Australia/Lord_Howe", "UTC"])
def test_the_week_follows_the_zone_through_its_clock_changes(zone):
    start = to_minute(datetime(2024, 3, 1, tzinfo=UTC))
    minutes = week_minutes(zone, start, start + 45 * DAY)
    for at in range(0, len(minutes), 29):
        local = datetime.fromtimestamp((start + at) * 60, ZoneInfo(zone))
        assert minutes[at] == local.weekday() * DAY + local.hour * 60 + local.minute


def test_the_usual_week_moves_with_daylight_saving():
    """Clocks went forward on Sunday 2019-03-31. The room fills at nine by them."""
    minutes = to_minute(datetime(2019, 3, 18, tzinfo=UTC)) + np.arange(0, 16 * DAY, 5)
    local = week_minutes("Europe/Berlin", minutes[0], minutes[-1] + 1)[::5]
    co2 = 430 + 600 * (local % DAY // 60 == 9) + np.random.default_rng(0).normal(0, 3, len(minutes))
    sensor = Series("air", ("co2",), minutes, co2[:, None], 5)
    room = replace(small_room(10), nodes=(sensor,), labels=sensor)

    def peak_utc_hour(**settings):
        lost = lose(room, day=14, **settings)[0]
        return lost.minutes[lost.ahead[:, 0, 0].argmax()] % DAY // 60

    assert (peak_utc_hour(timezone="Europe/Berlin"), peak_utc_hour()) == (7, 8)


def test_the_baselines_hold_the_last_reading_and_fade_to_the_hours_median():
    minutes = START + np.arange(2 * DAY)
    co2 = 400.0 + minutes % DAY // 60
    co2[-1] += 100
    made = Baselines.of("UTC", minutes, co2).at(minutes[-1] + np.array([90, 1200]))
    assert made["hold"].tolist() == [523, 523]
    assert made["usual"] == pytest.approx([401 + 100 / np.e, 419], abs=0.01)


@pytest.mark.slow
def test_in_the_public_building_it_beats_holding_and_the_usual_where_that_matters(shared_data):
    mean = scores(load_rooms(shared_data / "building")).mean()
    assert mean["estimate"] <= 0.40 * mean["hold"]
    assert mean["high_estimate"] <= 0.65 * mean["high_usual"]
    assert 0.7 <= mean["in_band"] <= 0.9
