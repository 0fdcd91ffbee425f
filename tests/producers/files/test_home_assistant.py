from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

START = pd.Timestamp("2024-05-06 08:00Z")


def history(changes):
    lines = (f"{entity},{state},{START + timedelta(minutes=m):%FT%T}.000Z\n" for entity, state, m in changes)
    return {"history.csv": "entity_id,state,last_changed\n" + "".join(lines)}


def by_minute(series, column=0):
    minutes = series.minutes - START.value // 60_000_000_000
    return dict(zip(minutes.tolist(), series.values[:, column].tolist(), strict=True))


@pytest.mark.parametrize("step_min", [1, 5, 10])
def test_rows_on_change_give_the_readings_that_were_taken(read, assert_same, step_min):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "co2": 600 + rng.integers(-1, 2, 300).cumsum(),
            "temperature": 21 + (rng.random(300) < 0.1).cumsum() / 10,
        },
        pd.Index(np.arange(300) * step_min),
    )
    frame.iloc[-1] += 5
    changes = [(f"sensor.air_{name}", v, m) for name, c in frame.items() for m, v in c[c.diff() != 0].items()]
    twin = frame.set_index(START + pd.to_timedelta(frame.index, "min")).to_csv(index_label="time")
    assert_same(read(history(changes)), read({"air.csv": twin}))


def test_value_holds_until_it_changes_or_is_unavailable_and_never_backwards(read):
    air = [("sensor.air_carbon_dioxide", 500 + m, m) for m in range(12)]
    states = [("off", 2), ("on", 4), ("unavailable", 6), ("unknown", 7), ("off", 9)]
    room = read(history(air + [("binary_sensor.door_occupancy", *state) for state in states]))
    assert [(node.name, node.channels) for node in room.nodes] == [("air", ("co2",)), ("door", ("pir",))]
    assert by_minute(room.nodes[1]) == {2: 0, 3: 0, 4: 1, 5: 1, 9: 0, 10: 0, 11: 0}


def test_co2_keeps_its_rhythm_beside_motion_on_the_same_node(read):
    air = [("sensor.air_co2", 500 + m, m) for m in range(0, 60, 5) if m != 20]
    motion = [("binary_sensor.air_motion", ("on", "off")[i % 2], m) for i, m in enumerate([1, 3, 17, 28, 44])]
    labels = read(history(air + motion)).labels
    assert labels.interval_min == 5
    assert by_minute(labels) == {m: 515 if m == 20 else 500 + m for m in range(0, 60, 5)}


def test_hourly_statistics_before_the_history_are_not_taken_for_readings(read, caplog):
    means = [("sensor.air_co2", 700.25 + hour, 60 * hour) for hour in range(-8, 0)]
    room = read(history(means + [("sensor.air_co2", 500 + m, m) for m in range(1, 10)]))
    assert list(by_minute(room.labels)) == list(range(1, 10))
    assert "hourly means" in caplog.text


def test_layout_can_say_that_a_wide_table_is_on_change(read):
    text = "time,co2,temp\n2024-05-06 08:00,500,20\n2024-05-06 08:02,,21\n2024-05-06 08:03,510,\n"
    room = read({"air.csv": text, "corrfl.toml": '[files."air.csv"]\non_change = true'})
    assert room.nodes[0].values.tolist() == [[500, 20], [500, 20], [500, 21], [510, 21]]


def test_co2_that_is_held_for_hours_is_announced(read, caplog):
    read(history([("sensor.air_co2", 500, 1), ("sensor.air_co2", 510, 2), ("sensor.air_co2", 520, 500)]))
    assert "held for 8 hours" in caplog.text
