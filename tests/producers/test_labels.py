import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corrfl_producers.room import Series
from corrfl_schemas.errors import InputError
from corrfl_stream.trust.labels import label_room

MINUTES = np.arange(600)


def sensor(name, co2):
    taken = ~np.isnan(co2)
    return Series(name, ("co2",), MINUTES[taken], co2[taken, None])


@pytest.mark.parametrize(("failure", "lost"), [(np.nan, [100, 101]), (0, []), (43690, [])])
def test_second_sensor_takes_over_while_the_first_has_failed_with_its_offset_allowed_for(failure, lost):
    co2 = 500.0 + MINUTES
    first = np.where((MINUTES >= 100) & (MINUTES < 200), failure, co2)
    labels = label_room("office", [sensor("a", first), sensor("b", co2 - 145)]).labels
    assert sorted(set(MINUTES) - set(labels.minutes)) == lost
    np.testing.assert_array_equal(labels.values[:, 0], co2[labels.minutes])


def test_a_spare_waits_for_the_first_sensors_first_reading():
    first = np.where(MINUTES >= 1, 500.0 + MINUTES, np.nan)
    assert label_room("office", [sensor("a", first), sensor("b", 300.0 + MINUTES)]).labels.values[0, 0] == 501


def test_stuck_sensor_gives_way_only_when_the_other_moves_and_is_named():
    stuck = sensor("a", np.full(600, 500.0))
    labels, remarks, *_ = label_room(
        "office", [stuck, sensor("b", np.where(MINUTES < 300, 520.0, 900 + MINUTES))]
    )
    # The other's own leap is believed after four minutes, in which air could have made it.
    assert set(labels.values[labels.minutes <= 304, 0]) == {500}
    np.testing.assert_array_equal(labels.values[305:, 0], 900 + MINUTES[305:])
    assert [(r.where, r.rows) for r in remarks if "stuck" in r.what] == [("a", 0), ("a", 295)]


@given(st.integers(0, 2**32), st.integers(50, 550))
def test_later_readings_never_change_earlier_labels(seed, cut):
    rng = np.random.default_rng(seed)
    runs = [np.repeat(rng.choice([np.nan, 0, 450, 450, 800], 20), 30) for _ in range(4)]
    for co2 in runs:
        co2[:10] = 450
    changed = [np.where(cut > MINUTES, runs[i], runs[i + 2]) for i in range(2)]
    one, other = (
        label_room("office", [sensor("a", a), sensor("b", b)]).labels for a, b in (runs[:2], changed)
    )
    np.testing.assert_array_equal(one.minutes[one.minutes < cut], other.minutes[other.minutes < cut])
    np.testing.assert_array_equal(one.values[one.minutes < cut], other.values[other.minutes < cut])


def test_motion_before_the_first_reading_makes_no_label():
    air = sensor("air", np.where(MINUTES >= 100, 500.0 + MINUTES, np.nan))
    labels = label_room("office", [air, Series("door", ("pir",), MINUTES, MINUTES[:, None] % 2.0)]).labels
    np.testing.assert_array_equal(labels.values, air.values)


def test_no_offset_is_learned_before_the_first_sensor_has_read():
    first = np.where((MINUTES % 10 == 5) & (MINUTES < 100), 500.0 + MINUTES % 20, np.nan)
    spare = np.where(MINUTES % 10 == 0, 500.0 + MINUTES % 20, np.nan)
    labels = label_room("office", [sensor("a", first), sensor("b", spare)], "a").labels
    assert labels.minutes[-1] == 590 and np.abs(labels.values - 508).max() < 20


BUSY = 430.0 + MINUTES


def test_a_flat_sensor_beside_a_lively_one_gets_advice_that_works():
    nodes = [sensor("ambient", 420.0 + MINUTES % 9), sensor("desk", BUSY)]
    (advice,) = (r.what for r in label_room("office", nodes).remarks if "--label" in r.what)
    labels, remarks, *_ = label_room("office", nodes, advice.split()[-1])
    np.testing.assert_array_equal(labels.values[:, 0], BUSY)
    assert not any("--label" in r.what for r in remarks)
    assert not label_room("office", [sensor("a", BUSY), sensor("b", BUSY + 20)]).remarks


@pytest.mark.parametrize(("worse", "better"), [("ahu1.ra", "vav101"), ("gas", "scd30")])
def test_a_name_that_says_where_or_what_a_sensor_is_counts(worse, better):
    assert label_room("office", [sensor(worse, BUSY), sensor(better, BUSY + 50)]).labels.name == better


def test_user_chooses_the_label(read, rows):
    files = {"all.csv": "time,co2_door,co2_window\n" + "".join(f"{t},{c},{c + 50}\n" for t, c, *_ in rows)}
    assert read(files).labels.values[0, 0] == 900
    assert read(files, label="window").labels.values[0, 0] == 950
    with pytest.raises(InputError, match=r"no node 'desk' with CO₂.*door, window"):
        read(files, label="desk")
