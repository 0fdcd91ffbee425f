from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from corrfl_stream.learning.forecast import stored
from corrfl_stream.learning.forecast.ensemble import Ensemble
from corrfl_stream.load import load_rooms
from corrfl_stream.roles.saving import from_part
from corrfl_stream.storage.parts import to_part
from testbed.node_rooms import DEFAULT, START, error_ratio, group_forecasts, room_labels, simulated_room


@pytest.fixture
def room():
    return *group_forecasts(simulated_room(), DEFAULT), room_labels(simulated_room())


def combine(groups, labels, recipe=DEFAULT):
    return Ensemble.start(recipe).advance(START, groups, labels)


def test_the_room_has_a_forecast_while_any_group_is_up():
    groups = {"m1": np.array([500, np.nan, np.nan]), "m2": np.array([510, 520, np.nan])}
    np.testing.assert_array_equal(combine(groups, np.full(3, 500.0)), [505, 520, np.nan])


@pytest.mark.parametrize("noise_ppm", [10, 300])
def test_a_group_that_turns_to_noise_loses_its_say(room, noise_ppm):
    groups, last_value, labels = room
    without = error_ratio(combine({name: groups[name] for name in ("m1", "m3")}, labels), last_value, labels)
    groups["m2"][5000:] += np.random.default_rng(0).normal(0, noise_ppm, len(labels) - 5000)
    assert error_ratio(combine(groups, labels), last_value, labels) < without + 0.015


def test_a_group_that_recovers_gets_its_say_back():
    labels = np.full(3000, 500.0)
    mended = np.where(np.arange(3000) < 1000, 900.0, 501.0)
    made = combine({"m1": labels + 5, "m2": mended}, labels)
    assert made[999] == pytest.approx(505, abs=0.1)
    assert made[-1] == pytest.approx(501, abs=0.1)


def test_cutting_skipping_restoring_and_leaving_out_a_down_group_change_no_bit(room):
    groups, _, labels = room
    groups["m1"][:1000] = groups["m3"][2000:2003] = labels[3000:3100] = np.nan
    for co2 in groups.values():
        co2[3000:3100] = np.nan
    whole, ensemble = combine(groups, labels), Ensemble.start(DEFAULT)
    for a, b in pairwise([0, 1, 1000, 2000, 2003, 3000, 3100, 5000]):
        if up := {name: co2[a:b] for name, co2 in reversed(groups.items()) if np.isfinite(co2[a:b]).any()}:
            ensemble = from_part(stored.Ensemble, to_part(stored.Ensemble, ensemble), DEFAULT)
            np.testing.assert_array_equal(ensemble.advance(START + a, up, labels[a:b]), whole[a:b])


@pytest.mark.parametrize(("horizon", "aim"), [(5, 0.88), (30, 0.91)])
def test_the_room_forecast_reaches_its_aim_on_the_public_rooms(shared_data, horizon, aim):
    recipe, ratios = replace(DEFAULT, horizon_min=horizon), []
    for room in load_rooms(shared_data / "rooms"):
        groups, last_value = group_forecasts(room, recipe)
        labels = room_labels(room)
        ratios.append(error_ratio(combine(groups, labels, recipe), last_value, labels, horizon))
    assert np.mean(ratios) < aim
