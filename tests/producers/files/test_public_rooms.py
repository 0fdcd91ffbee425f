"""The originals give the rooms that were made from them."""

import numpy as np
import pandas as pd
import pytest

from corrfl_producers.options import ReadOptions
from corrfl_stream.load import load_rooms


def channel(room, node, name):
    (series,) = (n for n in room.nodes if n.name == node)
    return pd.Series(series.values[:, series.channels.index(name)], series.minutes).dropna()


def assert_agree(original, made):
    """The made rooms lack a few readings that were out of range."""
    assert len(original) * 0.99 < len(made) <= len(original)
    assert np.isclose(original[made.index], made, atol=1e-3).mean() > 0.995


def test_names_and_groups_come_through(shared_data):
    rooms = {room.name: room for room in load_rooms(shared_data / "rooms")}
    assert {g: nodes[0].channels for g, nodes in rooms["windesheim-999169"].groups.items()} == {
        "m1": ("humidity", "pir", "temperature", "valve"),
        "m2": ("humidity", "temperature", "valve"),
        "m3": ("co2", "humidity", "temperature", "valve"),
    }
    assert [len(nodes) for nodes in rooms["uci-seven-nodes"].groups.values()] == [4, 2, 1]
    assert len(rooms["uci-office"].labels.minutes) == 20560 - 8, "all but eight spikes"


def test_long_table_in_a_zip_with_offsets(shared_data):
    (original,) = load_rooms(shared_data / "raw/999169_raw_measurements.zip")
    (made,) = load_rooms(shared_data / "rooms/windesheim-999169")
    assert (original.name, original.labels.name) == ("999169", "bms")
    assert {node.name: node.interval_min for node in original.nodes} == {"CO2-meter-SCD4x": 10, "bms": 1}
    for node in made.nodes:
        for name in node.channels:
            assert_agree(channel(original, "bms", name), channel(made, node.name, name))


def test_seven_nodes_with_date_and_time_apart(shared_data):
    (original,) = load_rooms(shared_data / "raw/Occupancy_Estimation.csv")
    (made,) = load_rooms(shared_data / "rooms/uci-seven-nodes")
    assert [(n.name, n.channels) for n in original.nodes] == [(n.name, n.channels) for n in made.nodes]
    for node in made.nodes:
        for name in node.channels:
            assert_agree(channel(original, node.name, name), channel(made, node.name, name))


def test_three_files_with_row_names_become_one_node_by_layout(shared_data, tmp_path):
    layout = tmp_path / "layout.toml"
    parts = ("datatest", "datatest2", "datatraining")
    layout.write_text("".join(f'[files."{part}.txt"]\nroom = "uci"\nnode = "all"\n' for part in parts))
    (original,) = load_rooms(shared_data / "raw", ReadOptions(rooms=("uci",), layout=layout))
    (made,) = load_rooms(shared_data / "rooms/uci-office")
    assert original.nodes[0].channels == ("co2", "humidity", "light", "temperature")
    for node in made.nodes:
        for name in node.channels:
            assert_agree(channel(original, "all", name), channel(made, node.name, name))


@pytest.mark.parametrize("name", ["uci-seven-nodes", "windesheim-917810"])
def test_room_resaved_by_a_dutch_spreadsheet_across_the_clock_change(shared_data, read, assert_same, name):
    files = {}
    for file in (shared_data / "rooms" / name).iterdir():
        frame = pd.read_csv(file)
        times = pd.to_datetime(frame.pop("timestamp")).dt.tz_convert("Europe/Amsterdam").dt.tz_localize(None)
        frame.insert(0, "Tijd", times.astype(str).str.replace(r"(\d+)-(\d+)-(\d+)", r"\3-\2-\1", regex=True))
        files[file.name] = frame.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n").encode(
            "utf-16"
        )
    assert_same(read(files, timezone="Europe/Amsterdam"), *load_rooms(shared_data / "rooms" / name))
