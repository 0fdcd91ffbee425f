"""A workbook gives what the same table gives as CSV."""

import io
import zipfile
from datetime import timedelta

import openpyxl
import pytest

from corrfl_producers.files import limits
from corrfl_producers.options import ReadOptions
from corrfl_schemas.errors import InputError
from corrfl_stream.load import load_rooms, survey

HEADER = ["timestamp", "co2", "temperature", "humidity"]


def workbook(sheets, **cells):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    for place, value in cells.items():
        sheet[place] = value
    book.save(data := io.BytesIO())
    return data.getvalue()


@pytest.fixture
def body(rows):
    return [[time.replace(tzinfo=None), *values] for time, *values in rows]


FORMS = {
    "plain": lambda body: {"Sheet1": [HEADER, *body]},
    "title and margin": lambda body: {
        "Log": [[], [None, "Report"], [], *([None, *r] for r in [HEADER, *body])]
    },
    "date and time apart": lambda body: {
        "Log": [["Date", "Time", *HEADER[1:]], *([t.date(), t.time(), *v] for t, *v in body)]
    },
    "text": lambda body: {
        "Log": [HEADER, *([f"{t:%d.%m.%Y %H:%M}", *(str(x).replace(".", ",") for x in v)] for t, *v in body)]
    },
    "names on two lines": lambda body: {"Log": [["Time", "CO2\n(ppm)", "Temp\n(°C)", "RH\n(%)"], *body]},
    "unsplit lines": lambda body: {"Log": [[";".join(map(str, row))] for row in [HEADER, *body]]},
    "a sheet a month": lambda body: {"March": [HEADER, *body[:90]], "2024-04": [HEADER, *body[90:]]},
    "a sheet of means": lambda body: {"Data": [HEADER, *body], "Hourly averages": [HEADER, *body[::30]]},
    "a logger's other sheets": lambda body: {
        "Summary": [["Start time", "Max CO2", "Avg CO2"], [body[0][0], 1497, 1200]],
        "Days": [["Date", "CO2"], *([body[0][0].date() + timedelta(days=i), 900] for i in range(5))],
        "Data": [HEADER, *body],
        "Events": [["#", "Date-Time", "Host Connected"], *([i, body[i][0], "Logged"] for i in range(4))],
        "Details": [["Product", "MX1102"], ["Launched", body[0][0]]],
        "Empty": [],
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_a_workbook_reads_as_its_csv(read, assert_same, clean, body, form):
    assert_same(read({"desk.xlsx": workbook(FORMS[form](body))}), read({"desk.csv": clean}))


def test_a_workbook_with_macros_reads_as_its_csv(read, assert_same, clean, body):
    plain, saved = io.BytesIO(workbook({"Log": [HEADER, *body]})), io.BytesIO()
    openpyxl.load_workbook(plain, keep_vba=True).save(saved)
    assert b"macroEnabled" in zipfile.ZipFile(saved).read("[Content_Types].xml")
    assert_same(read({"desk.xlsm": saved.getvalue()}), read({"desk.csv": clean}))


def test_a_sheet_of_settings_states_the_zone(read, body):
    sheets = {"Info": [["Model", "X1"], ["Time zone", "America/Denver"]], "Log": [HEADER, *body]}
    assert read({"desk.xlsx": workbook(sheets)}).timezone == "America/Denver"


def test_sheets_name_nodes_and_rooms(read_all, body):
    def nodes(files):
        return {room.name: [node.name for node in room.nodes] for room in read_all(files)}

    air, warmth = [HEADER, *body], [["time", "value"], *([row[0], row[2]] for row in body)]
    two = workbook({"desk": air, "Temperature": warmth})
    assert nodes({"a.xlsx": two}) == {"office": ["Temperature", "desk"]}
    assert nodes({"a.xlsx": two, "b.xlsx": two})["office"] == [
        "a_Temperature",
        "a_desk",
        "b_Temperature",
        "b_desk",
    ]
    assert list(nodes({"a.xlsx": workbook({"Room 101": air, "Room 102": air})})) == ["Room 101", "Room 102"]


def test_a_sheet_is_corrected_in_the_layout(tmp_path, body, caplog):
    (tmp_path / "a.xlsx").write_bytes(workbook({"desk": [HEADER, *body], "door": [HEADER, *body]}))
    layout = tmp_path / "corrfl.toml"
    layout.write_text('[files."a.xlsx"]\ntimezone = "Asia/Tokyo"')
    survey(tmp_path, ReadOptions()).write_layout(layout)
    layout.write_text(layout.read_text().replace('node = "door"', 'node = "wall"'))
    (room,) = load_rooms(tmp_path)
    assert ([node.name for node in room.nodes], room.timezone) == (["desk", "wall"], "Asia/Tokyo")
    assert "there is no" not in caplog.text


def test_a_copy_or_a_workbook_of_notes_beside_the_exports_changes_nothing(read, assert_same, clean, body):
    files = {
        "desk.xlsx": workbook({"Log": [HEADER, *body[:9]]}),
        "plan.xlsx": workbook({"Rooms": [["Room", "Area"], ["A", 20]]}),
    }
    assert_same(read({"desk.csv": clean} | files), read({"desk.csv": clean}))


def test_text_that_is_called_a_workbook_is_read_as_text(read, assert_same, clean):
    assert_same(read({"desk.xls": clean.replace(",", "\t")}), read({"desk.csv": clean}))


def test_a_refusal_names_the_row(read, body):
    rows = [[], ["Report"], HEADER, *([t, f"{co2}x1", *v] for t, co2, *v in body)]
    with pytest.raises(InputError, match=r"a.xlsx, line 4: '900x1'"):
        read({"a.xlsx": workbook({"Log": rows})})


def test_a_damaged_or_oversized_workbook_is_refused(read, body, monkeypatch):
    sheets = {"Log": [HEADER, *body]}
    for damaged in (workbook(sheets)[:3000], b"\xd0\xcf\x11\xe0" + bytes(600)):
        with pytest.raises(InputError, match=r"Cannot read a\.xlsx as a workbook"):
            read({"a.xlsx": damaged})
    with pytest.raises(InputError, match="may span 30,000,000 cells"):
        read({"a.xlsx": workbook(sheets, XFD1048576="stray")})
    monkeypatch.setattr(limits, "MAX_WORKBOOK_BYTES", 20_000)
    with pytest.raises(InputError, match="may unpack to"):
        read({"a.xlsx": workbook(sheets)})
