from dataclasses import asdict, astuple, replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corrfl_stream.air import stored
from corrfl_stream.air.forecast.warner import AHEAD_MIN, Warner
from corrfl_stream.load import load_rooms
from corrfl_stream.storage.parts import read_part, to_part
from testbed.warning_rooms import DAY, advance, classroom, estimated, measured, part, signal, warn

WEEK = 7 * DAY


def troubled(days=3):
    """A five-minute sensor that dies for some hours, with an hour in which nothing is known."""
    present = estimated(measured(classroom(days), 5), DAY + 500, DAY + 800, 700.0, 80.0)
    return estimated(present, DAY + 800, DAY + 860, np.nan, 0.0)


@given(st.lists(st.integers(1, 3 * DAY - 1), max_size=30))
def test_results_do_not_depend_on_where_batches_end(cuts):
    present, warner = troubled(), Warner.start()
    ends = pairwise(sorted({0, 3 * DAY, *cuts}))
    parts = [astuple(advance(warner, part(present, *end))) for end in ends]
    np.testing.assert_equal(
        [np.concatenate(p) for p in zip(*parts, strict=True)], list(astuple(warn(present)))
    )


def test_no_minute_is_told_from_a_later_one():
    co2, cut = classroom(3), DAY + 561
    changed = np.where(np.arange(len(co2)) < cut, co2, co2 + 900)
    one, other = (astuple(warn(measured(series, 10))) for series in (co2, changed))
    np.testing.assert_equal([a[:cut] for a in one], [a[:cut] for a in other])


def test_skipped_minutes_count_as_unknown():
    present = estimated(measured(classroom(2)), 560, 700, np.nan, 0.0)
    skipping = Warner.start()
    advance(skipping, part(present, 0, 560))
    after = advance(skipping, part(present, 700, 2 * DAY))
    np.testing.assert_equal(after.risk, warn(present).risk[700:])


@pytest.mark.parametrize("gone_min", [4, 300])
def test_nothing_is_learned_from_an_estimate(gone_min):
    learned = []
    for estimate_ppm in (500.0, 3000.0):
        warner = Warner.start()
        advance(warner, estimated(measured(classroom(2)), 550, 550 + gone_min, estimate_ppm, 50.0))
        learned.append(asdict(warner.learned))
    np.testing.assert_equal(*learned)
    assert not np.array_equal(learned[0]["change"], Warner.start().learned.change)


def test_what_is_learned_does_not_depend_on_the_threshold():
    warners = Warner.start(), Warner.start()
    for warner, threshold_ppm in zip(warners, (700, 1400), strict=True):
        advance(warner, measured(classroom(2)), threshold_ppm)
    np.testing.assert_equal(*(asdict(warner.learned) for warner in warners))


@pytest.mark.parametrize("interval_min", [1, 5, 10, 30])
def test_the_timetable_warns_of_a_lesson_before_the_air_shows_it(interval_min):
    co2 = classroom(35, ppm_per_min=40)
    ahead = warn(measured(co2, interval_min))
    monday, sunday = 4 * WEEK + 540, 4 * WEEK + 6 * DAY + 540
    assert co2[monday - 1] < 440
    assert ahead.high[monday - 1, 1] > ahead.high[sunday - 1, 1] + 50
    assert ahead.risk[monday - 1] > 5 * ahead.risk[sunday - 1]


@pytest.mark.parametrize("interval_min", [1, 5, 15])
def test_forecasts_beat_the_last_value_and_bands_hold_four_readings_in_five(interval_min):
    co2 = classroom(28)
    present = measured(co2, interval_min)
    ahead = warn(present)
    made = np.arange(WEEK, len(co2) - 60, interval_min)
    for column, ahead_min in enumerate(AHEAD_MIN):
        truth = co2[made + ahead_min]
        assert np.abs(ahead.co2[made, column] - truth).mean() < 0.8 * np.abs(co2[made] - truth).mean()
        assert 0.75 < np.mean((ahead.low[made, column] <= truth) & (truth <= ahead.high[made, column])) < 0.85


@pytest.mark.parametrize("threshold_ppm", [800, 1000])
def test_a_risk_comes_true_about_as_often_as_it_says_in_real_classrooms(shared_data, threshold_ppm):
    for room in load_rooms(shared_data / "classrooms"):
        co2 = np.full(room.end - room.start + 30, np.nan)
        co2[room.labels.minutes - room.start] = room.labels.values[:, 0]
        risk = warn(measured(co2, 5), threshold_ppm=threshold_ppm).risk
        made = np.flatnonzero((risk >= 0.2) & (co2 < threshold_ppm))
        came = (co2[made[:, None] + np.arange(5, 31, 5)] >= threshold_ppm).any(axis=1)
        assert len(made) > 200 and abs(risk[made].mean() - came.mean()) < 0.1


def test_a_young_room_warns_of_its_first_rise_and_not_of_its_first_quiet_hours():
    assert signal(measured(600 + 10.0 * np.arange(60)))[30:].all()
    quiet = warn(measured(classroom(1)[:300]))
    assert not signal(measured(classroom(1)[:300])).any()
    assert (quiet.high - quiet.low)[0].min() > 2 * (quiet.high - quiet.low)[-1].min()


def test_an_estimates_band_widens_the_bands_ahead_and_raises_the_risk():
    present = measured(np.full(400, 850.0))
    sure, unsure = (warn(estimated(present, 300, 400, 850.0, band_ppm)) for band_ppm in (10.0, 250.0))
    assert (unsure.high[-1] >= unsure.co2[-1] + 250).all() and (sure.high[-1] < sure.co2[-1] + 100).all()
    assert sure.risk[-1] < 0.05 and 0.2 < unsure.risk[-1] < 0.5


def test_the_jump_to_an_estimate_is_not_taken_for_a_trend():
    ahead = warn(estimated(measured(np.full(400, 500.0)), 300, 400, 800.0, 30.0))
    assert np.abs(ahead.co2[300:] - 800).max() < 40


def test_a_room_that_never_had_a_reading_gets_figures():
    ahead = warn(estimated(measured(np.full(200, np.nan)), 0, 200, 500 + 3.0 * np.arange(200), 100.0))
    assert np.isfinite(ahead.co2).all() and ahead.risk[0] < 0.05 and ahead.risk[-1] > 0.8


def test_where_nothing_is_known_there_are_no_figures_and_the_room_is_ventilated():
    ahead = warn(troubled())
    unknown = slice(DAY + 800, DAY + 860)
    assert np.isnan(ahead.risk[unknown]).all() and np.isnan(ahead.co2[unknown]).all()
    assert signal(troubled())[unknown].all()


@given(
    st.lists(st.tuples(st.floats(150, 10_000), st.integers(1, 200)), min_size=1, max_size=60), st.booleans()
)
def test_any_readings_give_ordered_and_bounded_figures(runs, as_ramps):
    levels, lengths = zip(*runs, strict=True)
    ramps = np.interp(np.arange(sum(lengths)), np.cumsum(lengths), levels)
    co2 = ramps if as_ramps else np.repeat(levels, lengths)
    ahead = warn(measured(co2))
    assert ((ahead.low > 100) & (ahead.low <= ahead.co2) & (ahead.co2 <= ahead.high)).all()
    assert (ahead.high <= 10_000).all() and ((ahead.risk >= 0) & (ahead.risk <= 1)).all()
    assert (ahead.risk[co2 >= 1000] == 1).all() and signal(measured(co2))[co2 >= 1000].all()


def test_a_room_that_rested_on_one_value_for_a_year_still_learns():
    co2 = np.concatenate([np.full(52 * WEEK, 400.0), classroom(21)])
    ahead = warn(measured(co2))
    made = np.arange(54 * WEEK, len(co2) - 30)
    assert (
        np.abs(ahead.co2[made, 1] - co2[made + 30]).mean() < 0.8 * np.abs(co2[made] - co2[made + 30]).mean()
    )
    assert (
        0.7 < np.mean((ahead.low[made, 1] <= co2[made + 30]) & (co2[made + 30] <= ahead.high[made, 1])) < 0.9
    )


def test_what_was_learned_carries_over_to_another_time():
    taught = Warner.start()
    advance(taught, measured(classroom(28)))
    monday = measured(classroom(1, seed=1))
    warm = advance(Warner.start(taught.learned), replace(monday, start=monday.start - 100 * WEEK))
    warm_ppm, cold_ppm = (np.abs(a.co2[:-30, 1] - monday.co2[30:]).mean() for a in (warm, warn(monday)))
    assert warm_ppm < 0.7 * cold_ppm


@pytest.mark.parametrize("stop", [0, 572, DAY + 650])
def test_a_stored_warner_goes_on_as_if_it_had_not_stopped(stop):
    present, warner = troubled(), Warner.start()
    advance(warner, part(present, 0, stop))
    restored = read_part(stored.Warner, to_part(stored.Warner, warner)).working({})
    after = advance(restored, part(present, stop, 3 * DAY))
    np.testing.assert_equal(list(astuple(after)), [array[stop:] for array in astuple(warn(present))])
