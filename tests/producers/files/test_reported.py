"""Inputs in forms that people have reported, each with its right result."""

import tarfile
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

from corrfl_producers.options import ReadOptions
from corrfl_schemas.errors import InputError
from corrfl_stream.load import load_rooms, survey
from testbed import ROOT
from testbed.tables import START, firsts, starts_at

INPUTS = Path(__file__).with_name("inputs")
RELEASED = ROOT / "tests/formats/released/0ac5210"
AIRGRADIENT = {
    "co2": 610,
    "humidity": 44,
    "pm1": 1.5,
    "pm10": 3.3,
    "pm2_5": 2,
    "temperature": 22.1,
    "voc": 90,
}

# The minutes between readings, their number, and each node's first.
RIGHT = {
    "influx-tags-merged": (
        5,
        12,
        {"a": {"co2": 450, "temperature": 21.5}, "b": {"co2": 1400, "temperature": 21.5}},
    ),
    "influx-annotated": (5, 10, {"a": {"co2": 450, "temperature": 20}, "b": {"co2": 1400}}),
    "ha-statistics": (60, 10, {"desk": {"co2": 600, "temperature": 20}}),
    "ha-other-entities": (1, 20, {"air": {"co2": 600, "temperature": 21}}),
    "eco2-as-label": (1, 10, {"log": {"co2": 900, "temperature": 22}}),
    "airgradient-export": (5, 10, {"airgradient:aabbccddeeff": AIRGRADIENT}),
    "unit-suffix-nodes": (
        1,
        10,
        {
            "pair": {"co2": 600, "humidity": 45.5, "temperature": 23.5},
            "m": {"co2": 700, "humidity": 44.5, "temperature": 24.1},
        },
    ),
    "people-count-feature": (1, 10, {"air": {"co2": 900}}),
    "aranet-old-export": (
        1,
        20,
        {"desk": {"co2": 600, "humidity": 38, "pressure": 1016, "temperature": 22.6}},
    ),
    "bms-trend-log": (10, 8, {"co2": {"co2": 600.5}, "occ": {"pir": 0}, "roomC": {"temperature": 21}}),
    "old-workbook": (1, 10, {"co2": {"co2": 700}}),
    "co2-file-ppm-column": (1, 10, {"co2": {"co2": 700}}),
}


@pytest.mark.parametrize("case", RIGHT)
def test_case_gives_its_nodes(case):
    interval_min, readings, nodes = RIGHT[case]
    (room,) = load_rooms(INPUTS / case)
    assert firsts(room) == nodes
    assert {(node.interval_min, len(node.minutes)) for node in room.nodes} == {(interval_min, readings)}
    assert starts_at(room) == START
    assert np.abs(np.diff(room.labels.values[:, 0])).max() <= 50


@pytest.mark.parametrize("case", [*RIGHT, "file-a-room"])
def test_written_layout_reads_the_case_the_same(case, tmp_path, assert_same):
    survey(INPUTS / case, ReadOptions()).write_layout(tmp_path / "corrfl.toml")
    again = load_rooms(INPUTS / case, ReadOptions(layout=tmp_path / "corrfl.toml"))
    for room, twin in zip(again, load_rooms(INPUTS / case), strict=True):
        assert room.name == twin.name
        assert_same(room, twin)


def test_a_file_a_room_gives_two_rooms():
    assert {room.name: firsts(room) for room in load_rooms(INPUTS / "file-a-room")} == {
        "RoomA": {"trend_RoomA": {"co2": 450, "humidity": 40, "temperature": 21}},
        "RoomB": {"trend_RoomB": {"co2": 1100, "humidity": 45, "temperature": 22}},
    }
    (chosen,) = load_rooms(INPUTS / "file-a-room", ReadOptions(rooms=("RoomB",)))
    assert chosen.labels.values[0, 0] == 1100


def test_occupancy_of_minus_one_is_one():
    assert load_rooms(INPUTS / "bms-trend-log")[0].nodes[1].values[:4, 0].tolist() == [0, 1, 0, 1]


def test_only_month_first_runs_on_through_midnight():
    (room,) = load_rooms(INPUTS / "aranet-date-order")
    assert (starts_at(room), room.end - room.start) == (datetime(2021, 1, 7, 22), 241)


def test_ecowitt_is_one_node_and_its_daily_mean_is_no_label():
    (room,) = load_rooms(INPUTS / "ecowitt-file")
    assert firsts(room) == {"wh45": {"co2": 900, "humidity": 41, "pm2_5": 4.5, "temperature": 21.111111}}
    assert room.labels.values[:2, 0].tolist() == [900, 920]


def test_hoboconnect_is_one_node_in_the_zone_of_its_header():
    (room,) = load_rooms(INPUTS / "hoboconnect")
    assert firsts(room) == {"office": {"co2": 700, "dew_point": 4, "humidity": 44.2, "temperature": 21}}
    assert starts_at(room) == datetime(2026, 3, 16, 16)


def test_rows_that_niagara_marks_as_down_are_a_gap(caplog):
    (room,) = load_rooms(INPUTS / "niagara-status")
    assert len(room.labels.minutes) == 12 and np.diff(room.labels.minutes).max() == 125
    assert "line 10: the status of 'Value' is a fault (24 dropped)" in caplog.text


def test_timezone_settles_cst():
    (room,) = load_rooms(INPUTS / "niagara-zone", ReadOptions(timezone="America/Chicago"))
    assert starts_at(room) == datetime(2026, 3, 16, 15)


def test_stuck_sensor_is_reported(caplog):
    load_rooms(INPUTS / "stuck-at-400")
    assert "air is stuck" in caplog.text


@pytest.mark.parametrize(
    "case, cause",
    [
        ("day-number", "the date is missing.*first_date"),
        ("grafana-short-units", "'1.00 K'.*unformatted"),
        ("niagara-zone", "line 4.*CST, which could be UTC-6 or UTC\\+8.*--timezone"),
        ("repeated-hour", "goes back an hour.*--timezone"),
    ],
)
def test_refusal_names_the_cause(case, cause):
    with pytest.raises(InputError, match=cause):
        load_rooms(INPUTS / case)


def test_repeated_hour_with_its_zone_keeps_every_row():
    (room,) = load_rooms(INPUTS / "repeated-hour", ReadOptions(timezone="America/New_York"))
    assert room.labels.values[:, 0].tolist() == list(range(500, 520))
    assert set(np.diff(room.labels.minutes)) == {60}


def test_real_influxdb_exports_give_the_classrooms(shared_data):
    exported, made = load_rooms(shared_data / "influx"), load_rooms(shared_data / "classrooms")
    assert [room.name for room in exported] == ["Peano", "Turing"]
    for room, twin in zip(exported, made, strict=True):
        ((node,), (its_twin,)) = room.nodes, twin.nodes
        np.testing.assert_array_equal(node.minutes, its_twin.minutes)
        # The classrooms' files have four decimals.
        np.testing.assert_allclose(node.values, its_twin.values, rtol=0, atol=5e-5)


def test_layout_of_the_first_release_is_read_from_the_data_folder(tmp_path, assert_same, caplog):
    with tarfile.open(RELEASED / "demo.tar.xz") as archive:
        archive.extractall(tmp_path, [m for m in archive if m.name.startswith("data")], filter="data")
    data, layout = tmp_path / "data", (RELEASED / "layout.toml").read_text()
    (plain,) = load_rooms(data)
    (data / "corrfl.toml").write_text(layout)
    assert_same(*load_rooms(data), plain)
    assert "corrfl.toml" not in caplog.text
    (data / "corrfl.toml").write_text(layout.replace('"924"', '"desk"'))
    assert load_rooms(data)[0].labels.name == "desk"
