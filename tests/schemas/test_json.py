import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corrfl_schemas import topics
from corrfl_schemas.blocks import Forecasts, Labels, Readings, RoomForecasts
from corrfl_schemas.control import name_groups
from corrfl_schemas.decode import decode, parse
from corrfl_schemas.encode import encode
from corrfl_schemas.fields import to_iso
from corrfl_schemas.json_schema import documents
from corrfl_schemas.limits import MAX_PPM, NAME_PATTERN
from testbed import ROOT
from testbed.reports import record

MINUTE = 25_831_404
names = st.from_regex(NAME_PATTERN, fullmatch=True).filter(lambda name: len(name) <= 64)
numbers = st.floats(0, MAX_PPM)


def test_the_json_schemas_are_those_of_the_messages():
    folder = ROOT / "schemas" / "json"
    assert {path.name: path.read_text("utf-8") for path in folder.iterdir()} == documents(), (
        "run `make schemas`"
    )


def test_a_reading_has_the_documented_form():
    _, (value,) = encode(Readings("room00", "924", ("co2",), np.array([MINUTE]), np.array([[431.0]])))
    assert json.loads(value) == {
        "room": "room00",
        "node": "924",
        "time": "2019-02-11T11:24:00Z",
        "values": {"co2": 431},
    }


def test_stamps_go_to_the_nearest_minute_in_utc():
    for stamp in ("2019-02-11T11:23:30Z", "2019-02-11T11:24:29.9Z", "2019-02-11T13:24:00+02:00", MINUTE * 60):
        label = parse(topics.LABELS, None, json.dumps({"room": "r", "time": stamp, "co2": 431}).encode())
        assert to_iso(label.time) == "2019-02-11T11:24:00Z"


@given(names, names, numbers)
def test_blocks_are_written_as_their_models_read_them_whatever_the_names(room, name, number):
    minutes, cells = np.array([MINUTE, MINUTE + 1]), np.array([[number], [np.nan]])

    def read(topic, block):
        key, values = encode(block)
        return [parse(topic, key, value) for value in values]

    readings = read(topics.READINGS, Readings(room, name, (name,), minutes, cells))
    assert [(r.room, r.node, r.values) for r in readings] == [(room, name, {name: number}), (room, name, {})]
    assert [label.co2 for label in read(topics.LABELS, Labels(room, minutes, cells[:, 0]))] == [number, None]
    (forecast,) = read(
        topics.FORECASTS, Forecasts(room, name, (name,), minutes, cells, np.ones((2, 1), int), 5, 9)
    )
    assert (forecast.node, forecast.time, forecast.co2, forecast.seq) == (name, MINUTE, number, 9)
    block = RoomForecasts(
        room, (name, "x"), minutes[:1], cells[0], np.array([[True, False]]), np.array([2]), 5, True
    )
    (combined,) = read(topics.ROOM_FORECASTS, block)
    assert (combined.co2, combined.sources, combined.age_min, combined.simulated) == (
        number,
        (name,),
        2,
        True,
    )


def test_groups_are_named_by_falling_channel_count_with_co2_last_and_keep_their_names():
    sets = [("co2", "t", "u"), ("t",), ("p", "t"), ("h", "t")]
    named = name_groups(sets, {})
    assert list(named) == [("h", "t"), ("p", "t"), ("t",), ("co2", "t", "u")]
    assert name_groups([*sets, ("a", "b", "c")], named) == named | {("a", "b", "c"): "m5"}


@pytest.mark.parametrize("held_min", [0, 17, None])
def test_a_reading_says_for_how_long_its_values_have_been_held(held_min):
    minutes = np.arange(MINUTE, MINUTE + 20)
    block = Readings("lab", "desk", ("pir",), minutes, np.ones((20, 1)), held_min=held_min)
    key, values = encode(block)
    records = [record(value, key, 60 * minutes[-1]) for value in values]
    assert decode(topics.READINGS, records)[0].held_min == held_min
    assert (b"held_min" in values[-1]) == (held_min != 0)
