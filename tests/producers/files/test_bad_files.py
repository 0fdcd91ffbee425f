import gzip
import io
import zipfile

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from corrfl_producers.files import limits
from corrfl_producers.options import ReadOptions
from corrfl_schemas.errors import InputError
from corrfl_stream.load import load_rooms


def table(header, *rows):
    return header + "\n" + "".join(f"2024-05-06 08:0{at},{row}\n" for at, row in enumerate(rows))


def nested_zip(text, depth):
    name, content = "a.csv", text.encode()
    for _ in range(depth):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(name, content)
        name, content = "a.zip", buffer.getvalue()
    return content


GOOD = table("time,co2", 500, 510)
REFUSALS = {
    "no co2": ({"a.csv": table("time,temp", 20, 21)}, r"no co2 column \(its channels: temperature\)"),
    "no plausible co2": ({"a.csv": table("time,co2", 0, 43690)}, "no co2 reading from 150"),
    "no table": ({"notes.md": "hello"}, "holds no CSV or Parquet file"),
    "empty": ({"a.csv": ""}, "a.csv is empty"),
    "header only": ({"a.csv": "time,co2\n"}, "a.csv has no rows"),
    "no header": ({"a.csv": GOOD.partition("\n")[2]}, "a.csv, line 1: found no header"),
    "binary": ({"a.csv": bytes(range(256)) * 9}, "a.csv is not text"),
    "broken zip": ({"a.zip": b"PK\3\4oops"}, "Cannot read a.zip"),
    "cut gzip": ({"a.csv.gz": gzip.compress(GOOD.encode())[:-12]}, "Cannot read a.csv.gz"),
    "broken parquet": ({"a.parquet": b"PAR1oops"}, "Cannot read a.parquet as Parquet"),
    "unquoted decimal commas": (
        {"a.csv": table("time,temp,co2", "20,5,500", "21,5,510")},
        "line 2: 4 cells under 3",
    ),
    "open quote": ({"a.csv": table("time,co2", 500, '"510', 520, 530)}, "line 3: a quotation mark"),
    "decimals or thousands": (
        {"a.csv": table("time,co2,light", "500,980", '510,"1,250"')},
        "line 3: '1,250'.*decimal",
    ),
    "not numbers": ({"a.csv": table("time,co2", 500, "5x0", "5y0", "5z0")}, "line 3: '5x0' under 'co2'"),
    "both date orders": (
        {"a.csv": "time,co2\n13/01/2024 10:00,500\n01/14/2024 10:00,500\n"},
        "line 3.*line 2",
    ),
    "dates only": ({"a.csv": "date,co2\n2024-01-01,500\n2024-01-02,500\n"}, "line 2.*no time of day"),
    "rounded unix time": ({"a.csv": "time,co2\n1.71E+09,500\n1.71E+09,510\n"}, "spreadsheet has rounded"),
    "second header": (
        {"a.csv": table("time,co2,rh", "500,40", "510,41") + table("time,rh,co2", "40,500")},
        "line 4: a second header",
    ),
    "misspelt setting": ({"a.csv": GOOD, "corrfl.toml": "timezoen = 'UTC'"}, "corrfl.toml: timezoen"),
    "unknown zone": ({"a.csv": GOOD, "corrfl.toml": "timezone = 'Mars'"}, "no time zone 'Mars'"),
    "too many nodes": ({f"{n}.csv": GOOD for n in range(65)}, "65 nodes; the limit is 64"),
    "too many groups": (
        {f"{n}.csv": table(f"time,co2,x{n}", "500,1", "510,1") for n in range(9)},
        "the limit is 8",
    ),
    "too many channels": (
        {"a.csv": table("time," + ",".join(f"x{n}" for n in range(33)), "1," * 32 + "1")},
        "the limit is 32",
    ),
    "long name": ({"a" * 65 + ".csv": GOOD}, "over 64 characters"),
    "deep folders": ({"a/" * 7 + "a.csv": GOOD}, "over 6 folders deep"),
    "deep zips": ({"a.zip": nested_zip(GOOD, 3)}, "a zip within 2 others"),
}


@pytest.mark.parametrize("files, message", REFUSALS.values(), ids=REFUSALS)
def test_bad_files_get_a_message_that_names_the_cause(read, files, message):
    with pytest.raises(InputError, match=message):
        read(files)


def test_missing_folder_and_dangling_link_are_named(tmp_path):
    with pytest.raises(InputError, match="nowhere does not exist"):
        load_rooms(tmp_path / "nowhere")
    (tmp_path / "air.csv").symlink_to(tmp_path / "nowhere")
    with pytest.raises(InputError, match=r"Cannot read .*air.csv"):
        load_rooms(tmp_path)


def test_what_unpacks_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", limits.MIB)
    big = GOOD + "\n" * limits.MIB
    parquet = pd.DataFrame({"note": ["x" * 1000] * 5000}).to_parquet()
    for files in (
        {"a.csv": big},
        {"a.csv.gz": gzip.compress(big.encode())},
        {"a.zip": nested_zip(big, 1)},
        {"a.parquet": parquet},
    ):
        with pytest.raises(InputError, match="over 1 MiB"):
            read(files)


def test_a_little_damage_is_stepped_over_aloud(read, clean, caplog):
    damaged = clean.replace(",903,", ",9#3,").replace("23:10:00Z", "23:1") + "2024-03-13T15:40:00Z,15"
    assert read({"a.csv": damaged, "README.txt": "Our office.\n"}).labels.values[[0, 1, -1], 0].tolist() == [
        900,
        909,
        1497,
    ]
    for said in (
        "line 3: 'co2' is not a number",
        "line 4: no readable time",
        "line 202: the last row is cut",
    ):
        assert said in caplog.text


def test_other_rooms_files_are_not_read_and_a_room_without_co2_is_kept(tmp_path, caplog):
    for room, text in {"a": GOOD, "b": table("time,temp", 20, 21), "c": "\0"}.items():
        (tmp_path / room).mkdir()
        (tmp_path / room / "air.csv").write_text(text)
    assert [room.name for room in load_rooms(tmp_path, ReadOptions(rooms=("a",)))] == ["a"]
    with pytest.raises(InputError, match=r"no room 'z'.*a, b, c"):
        load_rooms(tmp_path, ReadOptions(rooms=("z",)))
    (tmp_path / "c/air.csv").unlink()
    assert [(room.name, room.has_co2) for room in load_rooms(tmp_path)] == [("a", True), ("b", False)]
    assert "b: it has no CO₂ readings" in caplog.text


def test_rooms_of_one_name_in_two_buildings_stay_apart(tmp_path):
    for building in ("east", "west"):
        (tmp_path / building / "101").mkdir(parents=True)
        (tmp_path / building / "101/air.csv").write_text(GOOD)
    assert [room.name for room in load_rooms(tmp_path)] == ["east-101", "west-101"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=100)
@given(st.lists(st.tuples(st.integers(0, 200), st.text('0123456789,;.:-"\n eTZ/', max_size=6)), max_size=5))
def test_mangled_file_gives_a_room_or_a_message(read, edits):
    text = table("time,device,co2,temp", *(f"air,50{n},2{n}.5" for n in range(6)))
    for at, typed in edits:
        text = text[:at] + typed + text[at + 2 :]
    try:
        room = read({"a.csv": text})
    except InputError as error:
        assert "a.csv" in str(error) or "office" in str(error)
    else:
        assert room.end - room.start < 91 * 1440


@pytest.mark.parametrize("columns", [2_101, 50_001, 200_001])
def test_too_many_columns_are_counted_right(read, columns):
    header = "time" + "".join(f',"CO2, point {i}"' for i in range(columns - 1))
    with pytest.raises(InputError, match=f"has 2 rows of {columns:,} columns"):
        read({"a.csv": header + "\n" + ("2024-03-01 09:00" + ",600" * (columns - 1) + "\n") * 2})
