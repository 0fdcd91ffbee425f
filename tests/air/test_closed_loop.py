"""All of this is simulated."""

from copy import deepcopy

import numpy as np
import pytest

from corrfl_stream.air.forecast.warner import Warner
from testbed.closed_loop import FannedRoom, OnThreshold, OnWarning, Proportional, close_loop
from testbed.warning_rooms import DAY, measured, signal

LEVELS_PPM = (950, 900, 850, 800, 750)


@pytest.fixture(scope="module")
def eight_weeks():
    ours = OnWarning()
    return ours, close_loop([ours, *(OnThreshold(level, 100) for level in LEVELS_PPM)], 8, 1000, seed=5)


def test_a_fan_clears_the_air_in_its_own_copy_of_the_room_alone():
    room = FannedRoom(1, 2, np.random.default_rng(0))
    fans = np.tile([0.0, 1.0], (room.FAN_LAG_MIN, 1))
    idle, fanned = np.concatenate([room.advance(fans)[0] for _ in range(DAY // room.FAN_LAG_MIN)]).T - 415
    assert idle.sum() / fanned.sum() == pytest.approx(6.5, rel=0.05)


def test_an_order_takes_ten_minutes_to_reach_the_air():
    class OnFrom:
        def __init__(self, minute):
            self.minute, self.readings = minute, []

        def steer(self, start, readings):
            self.readings += list(readings)
            return (start + np.arange(len(readings)) >= self.minute).astype(float)

    never, once = OnFrom(np.inf), OnFrom(603)
    close_loop([never, once], 1, 1000, seed=0)
    assert np.flatnonzero(np.subtract(never.readings, once.readings))[0] == 613


def test_a_proportional_fan_runs_in_proportion():
    assert Proportional(1000, 200).steer(0, np.array([700.0, 900, 1200])).tolist() == [0, 0.5, 1]


def test_at_the_same_air_a_plain_threshold_leaves_the_room_stuffy_for_longer(eight_weeks):
    over_min, air_m3 = eight_weeks[1].over_min.sum(axis=0), eight_weeks[1].air_m3.sum(axis=0)
    assert air_m3[1] < air_m3[0] < air_m3[-1]
    assert over_min[0] < 0.6 * np.interp(air_m3[0], air_m3[1:], over_min[1:])


@pytest.mark.parametrize("people", [3, 6, 9])
def test_eight_weeks_of_preventing_crossings_do_not_unlearn_the_warning(eight_weeks, people):
    co2 = 415 + 300 * people * -np.expm1(-np.maximum(np.arange(DAY) - 480, 0) / 60)
    co2 += np.random.default_rng(0).normal(0, 3.5, DAY)
    crossing = np.argmax(co2 >= 1000)
    old_min, new_min = (
        signal(measured(co2), warner)[crossing - 30 : crossing].sum()
        for warner in (Warner.start(deepcopy(eight_weeks[0].controller.state.warner.learned)), Warner.start())
    )
    assert old_min >= 0.75 * new_min > 4
