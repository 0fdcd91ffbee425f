"""Each form of a file gives the same room as its clean twin."""

import gzip
import io
import random
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest


def table(header, lines):
    return "\n".join([header, *lines]) + "\n"


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def shuffled_with_repeats(text):
    header, *lines = text.splitlines()
    return table(header, random.Random(0).sample(lines + lines[:30], len(lines) + 30))


RESAVES = {
    "semicolons and decimal commas": lambda t: t.replace(",", ";").replace(".", ","),
    "tabs": lambda t: t.replace(",", "\t"),
    "quoted decimal commas": lambda t: (
        '"' + t.replace(",", '","').replace(".", ",").replace("\n", '"\n"')[:-1]
    ),
    "spaces after commas": lambda t: t.replace(",", ", "),
    "windows line ends": lambda t: t.replace("\n", "\r\n"),
    "old mac line ends": lambda t: t.replace("\n", "\r"),
    "byte-order mark": lambda t: t.encode("utf-8-sig"),
    "utf-16": lambda t: t.replace("co2", "CO₂").encode("utf-16"),
    "windows code page": lambda t: t.replace("co2,temperature", "CO₂,Temp (°C)").encode("cp1252", "replace"),
    "title": lambda t: "CO2 export, second floor\nDevice,SCD41\nExported,2024-04-01 10:00\n\n" + t,
    "row of units": lambda t: t.replace("\n", "\n,ppm,°C,%\n", 1),
    "empty rows and a total": lambda t: t.replace("0\n", "0\n\n,,,\n") + "Total,1,2,3\n",
    "trailing separators": lambda t: t.replace("\n", ",\n").replace("humidity,", "humidity"),
    "two exports joined": lambda t: t + t,
    "unsorted and repeated": shuffled_with_repeats,
    "newest first": lambda t: table(t.splitlines()[0], t.splitlines()[:0:-1]),
    "a data frame's index": lambda t: pd.read_csv(io.StringIO(t)).to_csv(),
    "a column of remarks": lambda t: t.replace("\n", ",ok\n"),
}


@pytest.mark.parametrize("resave", RESAVES.values(), ids=RESAVES)
def test_resaved_file_reads_the_same(read, assert_same, clean, resave):
    assert_same(read({"air.csv": resave(clean)}), read({"air.csv": clean}))


def test_clean_file_reads_as_written(read, rows, clean):
    (node,) = read({"air.csv": clean}).nodes
    assert (node.name, node.channels, node.interval_min) == ("air", ("co2", "humidity", "temperature"), 5)
    assert node.minutes.tolist() == [time.timestamp() / 60 for time, *_ in rows]
    assert node.values.tolist() == [[co2, damp, warmth] for _, co2, warmth, damp in rows]


TIMES = {
    "unix seconds": lambda t: f"{t.timestamp():.0f}",
    "unix milliseconds": lambda t: f"{t.timestamp() * 1000:.0f}",
    "unix with fractions": lambda t: f"{t.timestamp():.3f}",
    "offset": lambda t: f"{pd.Timestamp(t).tz_convert('Asia/Kolkata'):%Y-%m-%dT%H:%M:%S%z}",
    "zone's name": lambda t: f"{pd.Timestamp(t).tz_convert('Europe/Berlin'):%Y-%m-%d %H:%M %Z}",
    "day first": lambda t: f"{t:%d/%m/%Y %H:%M}",
    "month first with am and pm": lambda t: f"{t.month}/{t.day}/{t:%y %I:%M:%S}\u202f{t:%p}",
    "finnish": lambda t: f"{t.day}.{t.month}.{t:%Y %H.%M}",
    "month's name": lambda t: f"{t:%d-%b-%Y %H:%M}",
    "digits only": lambda t: f"{t:%Y%m%d%H%M%S}",
    "spreadsheet days": lambda t: f"{t.timestamp() / 86400 + 25569:.8f}",
    "midnight as a bare date": lambda t: f"{t:%Y/%m/%d %H:%M}".removesuffix(" 00:00"),
}


@pytest.mark.parametrize("spell", TIMES.values(), ids=TIMES)
def test_spelling_of_times_changes_nothing(read, assert_same, rows, clean, spell):
    text = table("time,co2,temperature,humidity", (f"{spell(t)},{c},{w},{d}" for t, c, w, d in rows))
    assert_same(read({"air.csv": text}), read({"air.csv": clean}))


@pytest.mark.parametrize("mark", [".", ",", " ", "'"])
def test_thousands_in_co2_are_not_decimals(read, assert_same, rows, clean, mark):
    lines = (f"{t:%F %T};{f'{c:,}'.replace(',', mark)};{w};{d}" for t, c, w, d in rows)
    assert_same(read({"air.csv": table("time;co2;temp;rh", lines)}), read({"air.csv": clean}))


def test_archives_and_parquet_read_the_same(read, assert_same, clean):
    frame = pd.read_csv(io.StringIO(clean), parse_dates=["timestamp"], index_col=0).tz_convert("Asia/Tokyo")
    for files in (
        {"air.csv.gz": gzip.compress(clean.encode())},
        {"export.zip": zipped({"air.csv": clean, "__MACOSX/._air.csv": b"\0\5"})},
        {"export.zip": zipped({"inner.zip": zipped({"air.csv.gz": gzip.compress(clean.encode())})})},
        {"air.parquet": frame.astype("float32").to_parquet()},
    ):
        assert_same(read(files), read({"air.csv": clean}))


@pytest.mark.parametrize(
    "header, dates",
    [("DD/MM/YYYY H:mm:ss", "%d/%m/%Y %H:%M:%S"), ("MM/DD/YYYY h:mm:ss A", "%m/%d/%Y %I:%M:%S %p")],
)
def test_aranet4_header_settles_dates_that_could_be_either(read, assert_same, rows, clean, header, dates):
    names = f"Time({header}),Carbon dioxide(ppm),Temperature(°F),Relative humidity(%)"
    lines = [f'{t:{dates}},"{c}","{w * 1.8 + 32:.1f}","{d}"' for t, c, w, d in rows[:12]]
    exports = {
        "air_2024-03-12T23_40_00+0000.csv": table(names, lines[:8]),
        "air_2024-03-13T00_00_00+0000.csv": table(names, lines[5:]),
    }
    assert_same(read(exports), read({"air.csv": "\n".join(clean.splitlines()[:13])}))


def test_airthings_rows_for_radon_do_not_hide_the_others(read, rows):
    lines = [f"{t:%FT%T};;{w};{d};1001.00;{c};46.00" for t, c, w, d in rows]
    lines = [f"{t:%FT%T};12.00;;;;;" for t, *_ in rows[::12]] + lines
    header = "recorded;RADON_SHORT_TERM_AVG Bq/m3;TEMP °C;HUMIDITY %;PRESSURE hPa;CO2 ppm;VOC ppb"
    room = read({"wave.csv": table(header, lines)})
    assert room.nodes[0].channels == ("co2", "humidity", "pressure", "radon", "temperature", "voc")
    assert room.labels.values[:, 0].tolist() == [co2 for _, co2, *_ in rows]
    assert np.isfinite(room.nodes[0].values[:, 3]).sum() == len(rows[::12])


def test_several_nodes_in_one_table_read_as_their_own_files(read, assert_same, rows):
    twin = read(
        {
            "air.csv": table("time,co2,temperature", (f"{t},{c},{w}" for t, c, w, _ in rows)),
            "wall.csv": table("time,temperature,fan", (f"{t},{w + 1},{d}" for t, _, w, d in rows)),
        }
    )
    cells = [
        (t, node, name, value)
        for t, c, w, d in rows
        for node, name, value in [
            ("air", "co2", c),
            ("air", "temperature", w),
            ("wall", "temperature", w + 1),
            ("wall", "fan", d),
        ]
    ]
    for text in (
        table("time,device,quantity,value", (f"{t},{n},{q},{v}" for t, n, q, v in cells)),
        table("time,sensor,value", (f"{t},{n}_{q},{v}" for t, n, q, v in cells)),
        table(
            "time,air_co2,air_temp,wall_temp,wall_fan", (f"{t},{c},{w},{w + 1},{d}" for t, c, w, d in rows)
        ),
        table(
            "time,device,co2,temp,fan", (f"{t},air,{c},{w},\n{t},wall,,{w + 1},{d}" for t, c, w, d in rows)
        ),
    ):
        assert_same(read({"all.csv": text}), twin)


def test_units_are_converted_and_a_guessed_one_is_announced(read, rows, caplog):
    room = read(
        {"air.csv": table("time,co2,temperature,pressure (Pa)", (f"{t},500,68,101325" for t, *_ in rows))}
    )
    assert room.nodes[0].values[0].tolist() == [500, 1013.25, 20]
    assert "'temperature' has no unit; its values say °F" in caplog.text
    assert "no room has" not in caplog.text


def test_values_in_tenths_are_announced(read, rows, caplog):
    read({"air.csv": table("time,co2,temperature,humidity", (f"{t},500,215,410" for t, *_ in rows))})
    assert "'temperature' is about 215 °C" in caplog.text and "'humidity' is about 410 %" in caplog.text


def test_first_reading_of_a_minute_wins_and_implausible_values_stay_in_the_node(read):
    room = read({"air.csv": "time,co2\n1700000009,410\n1700000010,420\n1700000069,430\n1700000100,43690\n"})
    assert (room.nodes[0].minutes * 60).tolist() == [1699999980, 1700000040, 1700000100]
    assert room.nodes[0].values[:, 0].tolist() == [410, 420, 43690]
    assert room.labels.values[:, 0].tolist() == [410, 420]


def test_model_name_in_every_file_does_not_merge_the_nodes(read, clean):
    text = clean.replace("\n", ",SCD41\n").replace("humidity,SCD41", "humidity,sensor")
    assert [node.name for node in read({"door.csv": text, "desk.csv": text}).nodes] == ["desk", "door"]


@pytest.mark.parametrize(
    "names, nodes",
    [
        ("scd30_co2;temp (wall);entry_id", {"a": ("co2", "temperature")}),
        ("CO2, ppm (LGR S/N: 7);Temp, °C (LGR S/N: 7);#", {"a": ("co2", "temperature")}),
        ("co2;temp;co2_2", {"a": ("co2", "temperature"), "a_2": ("co2",)}),
        ("S5_CO2;S1_Temp;S1_Fan", {"s1": ("fan", "temperature"), "s5": ("co2",)}),
    ],
)
def test_columns_are_split_among_nodes_only_when_they_name_some(read, rows, names, nodes):
    room = read({"a.csv": table(f"time;{names}", (f"{t};{c};21,125;{c}" for t, c, *_ in rows))})
    assert {node.name: node.channels for node in room.nodes} == nodes
    assert any(21.125 in node.values for node in room.nodes)


def test_a_plain_csv_is_read_without_the_slow_imports(tmp_path, clean):
    (tmp_path / "a.csv").write_text(clean.replace(",20.5,", ",,"))
    check = (
        "import sys; from corrfl_stream.load import load_rooms; load_rooms(sys.argv[1]); "
        "assert not {'pandas', 'bs4', 'python_calamine'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", check, tmp_path], check=True)
