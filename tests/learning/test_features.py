import subprocess
import sys

import numpy as np
import pytest

from corrfl_stream.learning.forecast import past_median, scaling
from corrfl_stream.learning.forecast.features import AIR_PPM, Features, columns, step, valid_labels
from corrfl_stream.learning.forecast.learner import NodeLearner, start_weights
from tests.learning.nodes import DEFAULT, MOTION, PAPER, START, error_ratio, forecast, motion_node

HUMIDITY, PIR, PRESSURE, TEMPERATURE = range(4)
DAY = 1440


def named_inputs(recipe, channel, readings):
    """Those of the last minute, before scaling."""
    state = Features.start(recipe, (channel,))
    for minute, value in enumerate(readings):
        state.forecast(minute, np.array([value], float), 500.0, start_weights(recipe, (channel,)))
    return dict(zip(columns(recipe, (channel,)), state.moments[scaling.VALUE].tolist(), strict=True))


def test_the_paper_standardises_by_the_past_alone():
    readings, state = np.array([20, 22, 21, 30.0]), Features.start(PAPER, ("temperature",))
    inputs = np.zeros(7, np.float32)
    for minute, value in enumerate(readings):
        step(minute, value[None], 500.0, state.arrays, inputs)
    assert inputs[0] == pytest.approx((30 - readings.mean()) / readings.std())


def test_the_papers_inputs_are_five_lags_and_two_differences():
    inputs = named_inputs(PAPER, "temperature", [30, 10, 12, 15, 19, 24])
    assert list(inputs.values()) == [24, 19, 15, 12, 10, 24 - 19, 24 - 10]


@pytest.mark.parametrize("gap", [np.nan, 41.0])
def test_the_paper_fills_a_gap_with_the_median_of_the_past_alone(gap):
    assert named_inputs(PAPER, "temperature", [10, 30, 11, gap, 39, 39])["temperature/lag2"] == 11


def test_the_median_of_a_long_past_stays_close_in_bounded_memory():
    values, sample = np.random.default_rng(0).permutation(20_000).astype(float), past_median.start(1)[0]
    values[:5000] += 20_000
    for seen, value in enumerate(values):
        past_median.keep(sample, seen, value)
    assert np.mean(values < past_median.median(sample, len(values))) == pytest.approx(0.5, abs=0.06)


def test_the_papers_first_layers_have_its_sizes():
    groups = MOTION, ("humidity", "pressure", "temperature"), ("co2", "humidity", "pressure", "temperature")
    assert [len(start_weights(PAPER, channels)) - 16 for channels in groups] == [448, 336, 448]


def test_labels_that_air_cannot_hold_are_dropped_and_a_drifted_sensors_are_kept():
    labels = valid_labels(DEFAULT, np.array([0, 43690, -5, np.inf, 1e300, 236, 5200]))
    np.testing.assert_array_equal(labels, [np.nan] * 5 + [236, 5200])


@pytest.mark.parametrize("recipe", [DEFAULT, PAPER])
def test_plain_python_forecasts_what_the_kernel_does(recipe):
    values, labels = (array[:600] for array in motion_node())
    values[200:203] = values[300:450] = labels[500:520] = np.nan
    weights = np.abs(start_weights(recipe, MOTION))
    compiled = NodeLearner.start(recipe, MOTION).advance(START, values, labels, weights[None]).rivals[0]
    state = Features.start(recipe, MOTION)
    plain = [state.forecast(START + t, values[t], labels[t], weights) for t in range(len(labels))]
    np.testing.assert_allclose(plain, compiled, rtol=1e-5, atol=1e-6)


def test_features_load_without_numba_or_pydantic():
    code = "import sys, corrfl_stream.node; assert not {'numba', 'pydantic'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_channels_unit_does_not_matter():
    values, labels = motion_node()
    in_other_units = values * [0.01, 1000, 100, 1.8] + [0, 0, 0, 32]
    ratios = [error_ratio(*forecast(v, labels)[:2], labels) for v in (values, in_other_units)]
    assert ratios[1] == pytest.approx(ratios[0], abs=0.01)


FAULTS = {
    "zeros while warming up": (np.s_[:30], lambda v: 0.0),
    "zeros after a restart": (np.s_[3 * DAY : 3 * DAY + 30], lambda v: 0.0),
    "43690 now and then": (np.s_[100::997], lambda v: 43690.0),
    "huge finite values": (np.s_[::997], lambda v: 1e300),
    "one wild value that no range rules out": (np.s_[3 * DAY, PIR], lambda v: 1e8),
    "infinities": (np.s_[::997], lambda v: -np.inf),
    "a stuck channel": (np.s_[2 * DAY :, TEMPERATURE], lambda v: v[0]),
    "zero for a thousand minutes, then 12": (np.s_[:1010, PIR], lambda v: 12.0 * (np.arange(1010) >= 1000)),
    "a calibration jump": (np.s_[3 * DAY :, HUMIDITY], lambda v: v + 20),
    "a channel out of range for good": (np.s_[2 * DAY :, PRESSURE], lambda v: v * 0 - 999),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_bad_sensor_costs_the_node_next_to_nothing(fault):
    values, labels = motion_node()
    sound = forecast(values, labels)
    where, spoil = FAULTS[fault]
    values[where] = spoil(values[where])
    spoiled = forecast(values, labels)
    assert np.isfinite(spoiled.co2[np.isfinite(sound.co2)]).all()
    assert error_ratio(*spoiled[:2], labels) < error_ratio(*sound[:2], labels) + 0.025


def test_a_node_with_every_channel_out_of_range_still_forecasts_from_the_labels():
    values, labels = motion_node()
    assert error_ratio(*forecast(np.full_like(values, 1e300), labels)[:2], labels) < 0.95


def test_a_jump_in_the_labels_calibration_is_soon_forgotten():
    values, labels = motion_node()
    sound = error_ratio(*forecast(values, labels)[:2], labels, since=6 * DAY)
    labels[5 * DAY :] += 400
    assert error_ratio(*forecast(values, labels)[:2], labels, since=6 * DAY) < sound + 0.05


@pytest.mark.parametrize("recipe", [DEFAULT, PAPER])
def test_forecasts_stay_within_what_air_can_hold_whatever_comes_in(recipe):
    rng = np.random.default_rng(0)
    values = rng.choice([-1, 1], (5000, 4)) * 10.0 ** rng.integers(-300, 300, (5000, 4))
    values[::2] = rng.uniform(0, 1e9, (2500, 4))
    labels = rng.choice([300.0, 5000.0], 5000)
    learner = NodeLearner.start(recipe, MOTION)
    broken = np.array([np.full_like(learner.weights, bad) for bad in (np.nan, np.inf, 1e30, -1e30)])
    made = learner.advance(START, values, labels, broken)
    every = np.vstack([made.co2, made.rivals])
    assert ((every >= (AIR_PPM[0] if recipe is DEFAULT else 0)) & (every <= AIR_PPM[1])).all()
    assert np.isfinite(learner.weights).all()
