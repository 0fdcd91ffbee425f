"""A site runs the kernels as plain Python, which raises where compiled code would give NaN or infinity."""

import numpy as np
import pytest

from corrfl_schemas.outlook import BASES, Outlooks
from corrfl_schemas.sharing import Fit, SharedWeights
from corrfl_stream.air import Controller
from corrfl_stream.air.estimate.cues import CHANNELS
from corrfl_stream.compiled import use_compiler
from testbed.plants import DAY, MONDAY

EXTREMES = [np.nan, -1e39, -1, 0, 1e-300, 0.01, 60, 150, 400, 9999, 1e4, 2e5, 1e39]
FIT = Fit(weights_ppm={"presence": (2000, 2000, 0, 2000)}, empty_ppm=0, miss_ppm=2000)


def troubled(random, count):
    """CO₂ that swings widely and a node with every channel, both with stretches of extreme values."""
    co2 = np.exp(7 + 2 * np.sin(np.arange(count) / random.uniform(20, 200))).round() + 100
    values = np.column_stack((random.uniform(0, 40, (count, len(CHANNELS))), co2, co2[::-1]))
    for _ in range(60):
        start, column = random.integers(count), random.integers(values.shape[1])
        values[start : start + random.integers(90), column] = random.choice(EXTREMES)
    values[:, CHANNELS.index("co2")] = np.nan
    return {"wall": values[:, -2], "desk": values[:, -1]}, {"door": values[:, :-2]}


def outlooks(seed):
    """No sensor, then troubled ones, a gap of a year, sensors that are dead, and troubled ones again."""
    random, room, runs = np.random.default_rng(seed), Controller("lab", threshold=400), []
    room.borrow(SharedWeights(room="lab", time=MONDAY, fits=(FIT,), teachers=1))
    later = MONDAY + 365 * DAY
    for start, count, measured in (
        (MONDAY, 60, 0),
        (MONDAY + 60, 500, 1),
        (later, 90, 0),
        (later + 90, 200, 1),
    ):
        co2, devices = troubled(random, count)
        runs.append(room.advance(start, count, co2 if measured else {}, devices).outlooks)
    return Outlooks.joined(runs)


@pytest.mark.parametrize("seed", range(2))
def test_extreme_values_gaps_and_dead_sensors_give_the_same_outlooks_as_compiled(uncompiled, seed):
    plain = outlooks(seed)
    use_compiler()
    assert list(plain.each()) == list(outlooks(seed).each())
    assert {"borrowed", "measured", "estimated"} <= {BASES[basis] for basis in plain.basis}
