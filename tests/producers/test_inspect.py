import json

import pytest
import typer
from typer.testing import CliRunner

from corrfl_stream.cli import data
from corrfl_stream.load import load_rooms


@pytest.fixture
def corrfl():
    app = typer.Typer()
    for command in (data.simulate, data.inspect):
        app.command()(command)
    return lambda *words: CliRunner().invoke(app, [str(word) for word in words])


@pytest.fixture
def office(tmp_path, rows):
    lines = (f"{t},{c},{w * 1.8 + 32},{d % 5}\n\n" for t, c, w, d in rows[:50] + rows[80:])
    (tmp_path / "office").mkdir()
    (tmp_path / "office/[b]air.csv").write_text("time,CO2,Temp (°F),people\n" + "".join(lines))
    return tmp_path / "office"


def test_inspect_shows_units_interval_gaps_and_drops(corrfl, office):
    summary = json.loads(corrfl("inspect", office, "--json").stdout)
    assert summary["rooms"]["office"]["nodes"]["[b]air"] == {
        "channels": {"co2": "ppm", "temperature": "°C"},
        "readings": 170,
        "first": "2024-03-12T23:00:00Z",
        "last": "2024-03-13T15:35:00Z",
        "interval_min": 5,
        "gaps": 1,
        "longest_gap_min": 155,
    }
    assert {"where": "[b]air.csv", "line": 3, "what": "empty rows", "dropped": 170} in summary["notes"]
    shown = corrfl("inspect", office).stdout
    assert all(text in shown for text in ("[b]air", "°F", "5 min", "ground truth", "nothing can rebuild"))


def test_written_layout_changes_nothing_until_it_is_corrected(corrfl, office, assert_same):
    before, layout = load_rooms(office), office / "corrfl.toml"
    assert corrfl("inspect", office, "--write", layout).exit_code == 0
    assert_same(*load_rooms(office), *before)
    layout.write_text(layout.read_text().replace("use = false", "use = true").replace('"[b]air"', '"desk"'))
    assert corrfl("inspect", office, "--write", layout).exit_code == 0
    for path in (office, office.parent, office / "[b]air.csv"):
        (node,) = load_rooms(path)[0].nodes
        assert (node.name, node.channels) == ("desk", ("co2", "people", "temperature"))


def test_layout_is_written_even_when_co2_was_not_recognised(corrfl, tmp_path, clean):
    (tmp_path / "air.csv").write_text(clean.replace("co2", "AI_07"))
    layout = tmp_path / "corrfl.toml"
    assert "no co2 column" in str(corrfl("inspect", tmp_path, "--write", layout).exception)
    layout.write_text(layout.read_text().replace('"ai_07"', '"co2"'))
    assert load_rooms(tmp_path)[0].labels.values[0, 0] == 900


def test_inspect_says_when_utc_stands_in_for_a_zone(corrfl, tmp_path, clean):
    (tmp_path / "air.csv").write_text(clean.replace("Z,", ","))
    assert "taken as UTC" in corrfl("inspect", tmp_path).stdout
    assert "taken as UTC" not in corrfl("inspect", tmp_path, "--timezone", "Europe/Rome").stdout


def test_write_spares_other_files(corrfl, office):
    before = (office / "[b]air.csv").read_text()
    assert "exists" in str(corrfl("inspect", office, "--write", office / "[b]air.csv").exception)
    assert (office / "[b]air.csv").read_text() == before


def test_simulated_rooms_are_called_simulated(corrfl, tmp_path):
    assert "2 simulated rooms" in corrfl("simulate", tmp_path, "--days", 1, "--rooms", 2).stderr
    assert "Room room01 (simulated)" in corrfl("inspect", tmp_path, "--room", "room01").stdout


def test_layout_that_names_no_real_file_is_announced(office, caplog):
    (office / "corrfl.toml").write_text('[files."gone.csv"]\nnode = "desk"')
    load_rooms(office.parent)
    assert "there is no file 'office/gone.csv'" in caplog.text
