import zipfile

import numpy as np
import pytest

from corrfl_producers.climate import relax
from corrfl_producers.options import ReadOptions
from corrfl_producers.simulator import simulate_rooms, write_simulated
from corrfl_schemas.errors import InputError
from corrfl_stream.load import load_rooms


def test_files_load_back_as_the_rooms_in_memory(tmp_path, assert_same):
    write_simulated(tmp_path, days=3, rooms=2, seed=4)
    loaded = load_rooms(tmp_path)
    assert [(room.name, room.simulated) for room in loaded] == [("room00", True), ("room01", True)]
    for room, twin in zip(loaded, simulate_rooms(3, 2, 4), strict=True):
        assert_same(room, twin)
    file = tmp_path / "room00/room00_THP-CO2_924_20190103-20190105.csv"
    assert file.read_text().startswith("devicetimestamp,nodeid,temperature,humidity,pressure,co2\n")


def test_a_zipped_simulation_is_still_called_simulated(tmp_path):
    write_simulated(tmp_path / "sim", days=1, rooms=2)
    with zipfile.ZipFile(tmp_path / "sim.zip", "w") as archive:
        for file in (tmp_path / "sim").glob("*/*"):
            archive.write(file, file.relative_to(tmp_path))
    (room,) = load_rooms(tmp_path / "sim.zip", ReadOptions(rooms=("room01",)))
    assert (room.name, room.simulated) == ("room01", True)


def test_seed_sets_the_data_and_further_rooms_do_not_change_the_first(assert_same):
    first, second = simulate_rooms(2, 2, seed=1)
    assert_same(first, *simulate_rooms(2, 1, seed=1))
    for other in (second, *simulate_rooms(2, 1, seed=2)):
        assert not np.array_equal(first.labels.values[:500], other.labels.values[:500])


def test_two_weeks_have_the_papers_groups_meetings_and_no_long_gap():
    (room,) = simulate_rooms(14)
    groups = {name: [node.name for node in nodes] for name, nodes in room.groups.items()}
    assert groups == {"m1": ["913", "914", "915", "916"], "m2": ["920"], "m3": ["924"]}
    day = (room.labels.minutes - room.start) // 1440
    assert all(room.labels.values[day == d].max() > 480 for d in (0, 1, 5, 6, 7))
    assert np.diff(room.labels.minutes).max() < 30


def test_a_year_is_close_to_the_real_room00():
    (room,) = simulate_rooms(324)
    co2, motion, steps = room.labels.values[:, 0], room.groups["m1"], np.diff(room.labels.minutes)
    busy = np.unique(np.concatenate([node.minutes[node.values[:, 1] > 7] for node in motion]))
    simulated_real_within = {
        "readings": (len(co2), 415_315, 0.1),
        "gaps": ((steps > 5).sum(), 123, 0.25),
        "longest gap, days": (steps.max() / 1440, 13, 0.25),
        "mean": (co2.mean(), 433.6, 0.02),
        "median": (np.median(co2), 418, 0.02),
        "deviation": (co2.std(), 68.8, 0.2),
        "least": (co2.min(), 383, 0.02),
        "most": (co2.max(), 2683, 0.25),
        "motion, %": (100 * np.mean([(node.values[:, 1] > 0).mean() for node in motion]), 6.5, 0.23),
        "busy, %": (100 * len(busy) / len(co2), 15, 0.1),
    }
    for name, (simulated, real, within) in simulated_real_within.items():
        print(f"{name}: {simulated:,.1f} simulated, {real:,} real")
        assert simulated == pytest.approx(real, rel=within), name
    assert 43690 in room.nodes[-1].values


def test_mass_balance_equals_stepping_minute_by_minute():
    rate, inflow = np.random.default_rng(0).uniform(0.001, 0.1, (2, 3000))
    level, stepped = 0, []
    for kept, added in zip(np.exp(-rate), inflow, strict=True):
        stepped.append(level := kept * level + added)
    np.testing.assert_allclose(relax(rate, inflow), stepped, rtol=1e-7)


def test_earlier_simulation_is_replaced_and_nobody_elses_file_is(tmp_path):
    write_simulated(tmp_path, days=2, rooms=2)
    write_simulated(tmp_path, days=1)
    (room,) = load_rooms(tmp_path)
    assert room.end - room.start <= 1440
    (tmp_path / "room00/mine.csv").write_text("mine")
    before = {file: file.read_bytes() for file in tmp_path.glob("*/*")}
    with pytest.raises(InputError, match="not all the simulator's work"):
        write_simulated(tmp_path, days=3)
    assert {file: file.read_bytes() for file in tmp_path.glob("*/*")} == before
