"""A device's own words for its states count, and so does a status that says a value is no measurement."""

import numpy as np
import pytest

from corrfl_schemas.errors import InputError
from testbed.tables import at, table, wide

CO2 = [600, 620, 640, 655, 655, 655, 655, 700, 705, 690, 670, 660]
FAULTY = [4, 5, 6]
SOUND_CO2 = [ppm for row, ppm in enumerate(CO2) if row not in FAULTY]


def status(good, bad):
    return [f'"{bad if row in FAULTY else good}"' for row in range(12)]


def values(room, channel):
    return [n.values[:, n.channels.index(channel)].tolist() for n in room.nodes if channel in n.channels]


@pytest.mark.parametrize(
    "name, good, bad",
    [
        ("Status", "{alarm}", "{fault}"),
        ("Sensor Status", "OK", "Offline"),
        ("CO2 Status", "Normal", "Sensor failure"),
        ("Quality", "Good", "Bad"),
        ("StatusCode", "Good", "BadCommunicationError"),
        ("Reliability", "no-fault-detected", "unreliable-other"),
        ("Status Flags", "{T,F,F,F}", "{F,T,F,F}"),
        ("valid", "true", "false"),
        ("co2_error", "0", "1"),
        ("Zustand", "OK", "Störung"),
        ("Quality", "Good", "#COM"),
        ("Comms", "OK", "Down"),
        ("Status", "Available", "Not Available"),
        ("Quality", "192", "24"),
        ("Questionable", "False", "True"),
        ("Carbon dioxide sensor state", "ok", "warming up"),
    ],
)
def test_a_fault_is_no_reading(read, name, good, bad):
    assert (
        read({"a.csv": wide({"co2": CO2, name: status(good, bad)})}).labels.values[:, 0].tolist() == SOUND_CO2
    )


@pytest.mark.parametrize(
    "name, bad",
    [("Fan Status", "Fault"), ("Battery Status", "Bad"), ("Status", "High alarm"), ("Air Quality", "Bad")],
)
def test_another_things_status_drops_nothing(read, name, bad):
    assert len(read({"a.csv": wide({"co2": CO2, name: status("OK", bad)})}).labels.minutes) == 12


def test_air_quality_is_no_status_of_the_airs_other_readings(read):
    assert (
        len(read({"a.csv": wide({"Air CO2": CO2, "Air Quality": status("Good", "Bad")})}).labels.minutes)
        == 12
    )


def test_bad_air_is_not_a_bad_reading(read):
    rating = ["bad" if ppm >= 690 else "good" for ppm in CO2]
    assert read({"a.csv": wide({"co2": CO2, "quality": rating})}).labels.values[:, 0].tolist() == CO2


def test_each_status_is_about_the_reading_beside_it(read):
    rows = (f"{at(5 * i)},{CO2[i]},{status('ok', 'stale')[i]},21.{i},ok" for i in range(12))
    room = read({"a.csv": table("time,co2,Status,temp,Status", rows)})
    assert (len(room.labels.minutes), len(room.nodes[0].minutes)) == (9, 12)


def test_a_status_in_the_cell_or_as_niagaras_bits(read):
    cells = [
        f'"{ppm} ppm {flags[1:]}' for ppm, flags in zip(CO2, status("{alarm}", "{down,stale}"), strict=True)
    ]
    bits = {"TRENDFLAGS": [0] * 12, "STATUS": status(8, 20), "VALUE": CO2}
    for columns in ({"co2": cells}, bits):
        assert read({"co2.csv": wide(columns)}).labels.values[:, 0].tolist() == SOUND_CO2


def test_a_status_in_a_long_table_is_about_its_own_row(read):
    rows = [f"{at(5 * i)},co2,{CO2[i]},{status('ok', 'down')[i]}" for i in range(12)]
    rows += [f"{at(5 * i)},temperature,21.{i},ok" for i in range(12)]
    room = read({"a.csv": table("time,point,value,status", rows)})
    assert (room.labels.values[:, 0].tolist(), len(room.nodes[0].minutes)) == (SOUND_CO2, 12)


@pytest.mark.parametrize("frozen_ppm, kept", [(655, 6), (2000, 12)])
def test_an_unknown_status_over_frozen_readings_is_a_fault_within_the_range(read, frozen_ppm, kept):
    columns = {"co2": CO2[:3] + [frozen_ppm] * 6 + CO2[9:], "Status": ["-N-"] * 3 + ["-X-"] * 6 + ["-N-"] * 3}
    files = {"a.csv": wide(columns)}
    assert len(read(files).nodes[0].minutes) == kept
    assert len(read(files | {"corrfl.toml": '[files."a.csv"]\nfaults = ["-X-"]'}).nodes[0].minutes) == 6


@pytest.mark.parametrize(
    "usual, other",
    [("Occupied", "Warm up"), ("Heating", "Cool down"), ("OK", "Fan fault"), ("OK", "Battery error")],
)
def test_a_mode_or_a_fault_of_the_ventilation_drops_nothing(read, usual, other):
    assert len(read({"a.csv": wide({"co2": CO2, "Status": status(usual, other)})}).labels.minutes) == 12


def test_a_fault_that_names_a_quantity_drops_only_that(read):
    room = read({"a.csv": wide({"co2": CO2, "temp": 21, "Status": status("OK", "Temperature sensor fault")})})
    assert len(room.labels.minutes) == 12
    assert np.flatnonzero(np.isnan(values(room, "temperature")[0])).tolist() == FAULTY


def test_the_user_can_overrule_a_status(read):
    files = {"a.csv": wide({"co2": CO2, "status": ["offline"] * 12})}
    with pytest.raises(InputError, match=r"faults = \[\]"):
        read(files)
    assert len(read(files | {"corrfl.toml": '[files."a.csv"]\nfaults = []'}).labels.minutes) == 12


@pytest.mark.parametrize(
    "someone, nobody",
    [("trigger", "normal"), ("Motion Detected", "No Motion"), ("presence", "none"), ("Occ", "Unocc")],
)
def test_a_motion_sensors_words(read, someone, nobody):
    room = read({"a.csv": wide({"co2": CO2, "motion": [someone, nobody, nobody] * 4})})
    assert values(room, "pir") == [[1, 0, 0] * 4]


def test_an_unknown_word_for_motion_is_asked_about(read, caplog):
    files = {"a.csv": wide({"co2": CO2, "pir": ["trigger", "Ruhe", "Ruhe"] * 4})}
    assert not values(read(files), "pir") and 'Set states = { "Ruhe" = 0 }' in caplog.text
    layout = '[files."a.csv".series.pir]\nstates = { "Ruhe" = 0 }'
    assert values(read(files | {"corrfl.toml": layout}), "pir") == [[1, 0, 0] * 4]


def test_occupancy_of_two_is_presence_only_from_an_elsys(read):
    columns = {"co2": CO2, "occupancy": [0, 1, 2] * 4}
    assert values(read({"a.csv": wide(columns | {"vdd": 3600})}), "pir") == [[0, 1, 1] * 4]
    assert not values(read({"a.csv": wide(columns)}), "pir")
