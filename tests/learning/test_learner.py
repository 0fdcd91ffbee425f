from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from corrfl_producers.load import load_rooms
from corrfl_stream.learning.forecast.features import BASE_PPM, UNIT_PPM, Features, columns, step
from corrfl_stream.learning.forecast.learner import NodeLearner, start_weights
from corrfl_stream.roles import snapshot
from tests.learning.nodes import (
    DEFAULT,
    MOTION,
    PAPER,
    START,
    error_ratio,
    forecast,
    group_forecasts,
    motion_node,
    room_labels,
)

both_presets = pytest.mark.parametrize("recipe", [DEFAULT, PAPER], ids=["default", "paper"])


def gapless(minutes):
    values, labels = motion_node()
    whole = np.isfinite(values).all(1) & np.isfinite(labels)
    return values[whole][:minutes], labels[whole][:minutes]


@pytest.mark.parametrize("recipe", [DEFAULT, PAPER, replace(DEFAULT, horizon_min=30)])
def test_the_kernel_trains_as_autograd_does_on_the_label_one_horizon_ahead(recipe):
    batches, horizon, paper = 30, recipe.horizon_min, recipe.preset == "paper"
    values, labels = gapless(8 * batches + horizon)
    state = Features.start(recipe, MOTION)
    inputs, targets = np.zeros((8 * batches, len(columns(recipe, MOTION))), np.float32), []
    for t, row in enumerate(inputs):
        step(t, values[t], labels[t], state.arrays, row)
        targets.append((labels[t + horizon] - state.status[BASE_PPM]) / state.status[UNIT_PPM])
    learner = NodeLearner.start(recipe, MOTION)
    start = learner.weights

    layers = torch.tensor(start.reshape(-1, 16), requires_grad=True)
    adam = torch.optim.Adam([layers], betas=(0.9 if paper else 0.0, 0.999))
    for n, (x, y) in enumerate(
        zip(torch.tensor(inputs).split(8), torch.tensor(targets).float().split(8), strict=True), 1
    ):
        adam.param_groups[0]["lr"] = 5e-3 if paper else 5e-4 + 8e-3 / (1 + n / 100)
        output = (x @ layers[:-1]).relu() @ layers[-1]
        loss = (output.relu() - y).square().mean() if paper else torch.nn.HuberLoss(delta=0.05)(output, y)
        adam.zero_grad()
        loss.backward()
        adam.step()

    learner.advance(START, values, labels)
    assert learner.batches == batches
    assert np.abs(learner.weights - start).max() > 0.01
    np.testing.assert_allclose(learner.weights, layers.detach().flatten(), atol=2e-5)


@both_presets
@given(
    cuts=st.lists(st.integers(1, 899), max_size=8),
    gaps=st.lists(st.tuples(st.integers(0, 899), st.integers(1, 12) | st.integers(1, 300)), max_size=5),
    interval=st.sampled_from([1, 10]),
    horizon=st.sampled_from([1, 5, 30]),
)
def test_cutting_skipping_empty_minutes_and_restoring_change_no_bit(recipe, cuts, gaps, interval, horizon):
    recipe = replace(recipe, horizon_min=horizon)
    values, labels = gapless(900)
    values[np.arange(900) % interval > 0] = np.nan
    for at, length in gaps:
        values[at : at + length] = labels[at : at + length] = np.nan
    whole, pieces = (NodeLearner.start(recipe, MOTION, interval) for _ in range(2))
    rivals = whole.weights[None] * 2
    expected = whole.advance(START, values, labels, rivals)

    edges = sorted({0, 900, *cuts, *(min(edge, 900) for at, n in gaps for edge in (at, at + n))})
    for a, b in pairwise(edges):
        if b < 900 and np.isnan(values[a:b]).all() and np.isnan(labels[a:b]).all():
            continue
        pieces = snapshot.restore(NodeLearner, snapshot.save(pieces))
        for got, want in zip(
            pieces.advance(START + a, values[a:b], labels[a:b], rivals), expected, strict=True
        ):
            np.testing.assert_array_equal(got, want[..., a:b])
    np.testing.assert_array_equal(pieces.weights, whole.weights)


@both_presets
def test_a_forecast_never_depends_on_a_later_minute(recipe):
    values, labels = motion_node()
    before = forecast(values, labels, recipe).co2
    values[3000:] *= 1.01
    labels[3000:] += 100
    after = forecast(values, labels, recipe).co2
    np.testing.assert_array_equal(after[:3000], before[:3000])
    assert not np.array_equal(after[3000:], before[3000:], equal_nan=True)


@pytest.mark.parametrize("silent", ["readings", "labels"])
def test_five_minutes_are_carried_and_then_forecasts_stop_until_data_returns(silent):
    values, labels = gapless(200)
    (values if silent == "readings" else labels)[100:150] = np.nan
    made = forecast(values, labels)
    assert np.flatnonzero(np.isnan(made.co2)).tolist() == list(range(105, 150))
    assert made.age_min[[99, 100, 104, 150]].tolist() == [0, 1, 5, 0]
    assert made.last_value[104] == labels[99 if silent == "labels" else 104]


@pytest.mark.parametrize(("gap", "samples"), [(5, 170 - 5), (6, 70 + 64)])
def test_only_labels_really_taken_are_targets_and_none_across_a_long_gap(gap, samples):
    values, labels = gapless(200)
    labels[100 : 100 + gap] = np.nan
    learner = NodeLearner.start(replace(DEFAULT, horizon_min=30), MOTION)
    learner.advance(START, values, labels)
    assert learner.batches == samples // 8


def test_a_gap_of_centuries_is_passed_at_once():
    values, labels = gapless(50)
    learner = NodeLearner.start(DEFAULT, MOTION)
    learner.advance(START, values, labels)
    assert np.isfinite(learner.advance(START + 10**11, values, labels).co2).all()


@pytest.mark.parametrize("interval", [5, 10])
def test_slow_sensors_learn_and_forecast_every_minute(interval):
    values, labels = gapless(25_000)
    unread = np.ones(25_000, bool)
    unread[np.arange(0, 24_990, interval) + np.random.default_rng(0).integers(0, 2, 24_990 // interval)] = (
        False
    )
    values[unread] = labels[unread] = np.nan
    made = forecast(values, labels, interval_min=interval, label_interval_min=interval)
    assert np.isfinite(made.co2[1:]).all()
    assert error_ratio(made.co2, made.last_value, labels) < 0.95


def test_a_rival_with_the_nodes_own_weights_forecasts_the_same_until_the_node_learns():
    values, labels = gapless(100)
    learner = NodeLearner.start(DEFAULT, MOTION)
    held = learner.weights
    made = learner.advance(START, values, labels, held[None])
    np.testing.assert_array_equal(made.rivals[0, :12], made.co2[:12])
    assert (made.rivals[0, 12:] != made.co2[12:]).all()
    np.testing.assert_array_equal(held, start_weights(DEFAULT, MOTION))


@both_presets
def test_columns_of_one_name_and_the_output_layer_start_equal_in_every_group(recipe):
    def rows(recipe, channels):
        layers = start_weights(recipe, channels).reshape(-1, 16).tolist()
        return dict(zip((*columns(recipe, channels), "output"), layers, strict=True))

    small, large = rows(recipe, ("temperature",)), rows(recipe, MOTION)
    assert small == {name: large[name] for name in small}
    assert small != rows(replace(recipe, seed=1), ("temperature",))


def test_arrays_of_the_wrong_shape_and_minutes_already_passed_are_refused():
    values, labels = gapless(20)
    learner = NodeLearner.start(DEFAULT, MOTION)
    learner.advance(START, values, labels)
    with pytest.raises(ValueError, match="already passed"):
        learner.advance(START + 19, values, labels)
    with pytest.raises(ValueError, match="4 channels"):
        learner.advance(START + 20, values[:, :3], labels)
    with pytest.raises(ValueError, match="weights"):
        learner.advance(START + 20, values, labels, np.zeros((1, 32), np.float32))


def test_m3_beats_last_value_in_every_public_room(shared_data):
    ratios = []
    for room in load_rooms(shared_data / "rooms"):
        groups, last_value = group_forecasts(room, DEFAULT)
        ratios.append(error_ratio(groups["m3"], last_value, room_labels(room)))
    assert len(ratios) == 4
    assert max(ratios) < 0.99
    assert np.mean(ratios) < 0.92
