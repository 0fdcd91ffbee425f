"""Two sensors or rooms in one input never come back as one."""

import io
import random
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corrfl_schemas.errors import InputError
from corrfl_stream.load import load_rooms
from testbed.tables import WOBBLE, at, firsts, table, wide

FLUX = "#group,false,false,true,true,false,false,true,true,true\n#datatype,string,long\n#default,_result\n"


def rows_of(header, line, name="all.csv"):
    """A form with a row for each reading. `{s}` is the sensor's name, `{n}` its number."""

    def write(rows):
        lines = (
            line.format(t=at(m), ns=pd.Timestamp(at(m)).value, s="ab"[n], n=n + 1, v=v) for m, n, v in rows
        )
        return {name: table(header, lines)}

    return write


def columns_of(first, second):
    def write(rows):
        cells = {}
        for minute, sensor, value in rows:
            cells.setdefault(minute, ["", ""])[sensor] = str(value)
        return {"all.csv": table(f"time,{first},{second}", (",".join([at(m), *c]) for m, c in cells.items()))}

    return write


def files_of(first, second, header="time,co2", line="{t},{v}"):
    def write(rows):
        parts = [
            rows_of(header, line, name)([r for r in rows if r[1] == n])
            for n, name in enumerate((first, second))
        ]
        return parts[0] | parts[1]

    return write


def parquet(rows):
    text = rows_of("time,unit_name,co2", "{t},{s},{v}")(rows)["all.csv"]
    return {"all.parquet": pd.read_csv(io.StringIO(text)).to_parquet()}


def flux_tables(rows):
    header = FLUX + ",result,table,_start,_stop,_time,_value,_field,_measurement,{}"
    line = ",,{n},2024-03-14T00:00:00Z,2024-03-15T00:00:00Z,{t},{v},co2,air,{s}"
    parts = [
        rows_of(header.format(tag), line)([r for r in rows if r[1] == n])
        for n, tag in enumerate(("box", "kit"))
    ]
    return {"all.csv": "\n".join(part["all.csv"] for part in parts)}


PARTED = {
    "a device column": rows_of("time,device,co2", "{t},{s},{v}"),
    "a room column": rows_of("time,room,co2", "{t},{s},{v}"),
    "a classroom column": rows_of("time,Classroom No,co2", "{t},10{n},{v}"),
    "a column of any name": rows_of("time,co2,Messstelle", "{t},{v},{s}"),
    "a numbered probe": rows_of("time,probe,co2", "{t},{n},{v}"),
    "a second column beside the device": rows_of("time,device,side,co2", "{t},gateway,{s},{v}"),
    "a model's name and a location": rows_of("time,sensor,location,co2", "{t},SCD41,{s},{v}"),
    "long": rows_of("time,device,quantity,value", "{t},{s},co2,{v}"),
    "long with any names": rows_of("time,who,what,reads", "{t},{s},co2,{v}"),
    "point names": rows_of("time,point,value", "{t},{s}_co2,{v}"),
    "topics": rows_of("time,topic,value", "{t},esp-{s}/sensor/co2/state,{v}"),
    "Home Assistant's history": rows_of("entity_id,state,last_changed", "sensor.{s}_co2,{v},{t}"),
    "two chips of one device": rows_of("entity_id,state,last_changed", "sensor.esp_scd4{n}_co2,{v},{t}"),
    "Home Assistant's statistics": rows_of("statistic_id,unit,start,mean", "sensor.{s}_co2,ppm,{t},{v}"),
    "Home Assistant in InfluxDB": rows_of(
        FLUX + ",result,table,_time,_value,_field,_measurement,domain,entity_id",
        ",,{n},{t},{v},value,ppm,sensor,{s}_co2",
    ),
    "InfluxDB 1": rows_of("name,tags,time,co2", 'air,"floor=1,box={s}",{ns},{v}'),
    "InfluxDB 1 by measurement": rows_of("name,time,co2", "{s},{ns},{v}"),
    "InfluxDB 2": rows_of(
        FLUX + ",result,table,_time,_value,_field,_measurement,host,box", ",,{n},{t},{v},co2,air,pi,{n}"
    ),
    "InfluxDB 2 by measurement": rows_of(
        ",result,table,_time,_value,_field,_measurement", ",,{n},{t},{v},co2,{s}"
    ),
    "InfluxDB 2 pivoted": rows_of(FLUX + ",result,table,_time,_measurement,box,co2", ",,{n},{t},air,{s},{v}"),
    "InfluxDB 2 with unlike tables": flux_tables,
    "AirGradient": rows_of(
        "Location Name,Sensor ID,UTC Date/Time,CO2 (ppm) raw", "Place {s},airgradient:{s},{t},{v}"
    ),
    "Grafana's series in rows": rows_of("Series,Time,Value", "{s},{t},{v}", "CO2.csv"),
    "Grafana's labels": columns_of('"co2 {device=""a""}"', '"co2 {device=""b""}"'),
    "Parquet": parquet,
    "columns named for nodes": columns_of("a_co2", "b_co2"),
    "columns of one name": columns_of("co2", "co2"),
    "columns that differ in case": columns_of("co2", "CO2 (ppm)"),
    "columns with plain words": columns_of("room_co2", "indoor_co2"),
    "columns named for chips": columns_of("co2", "scd30_co2"),
    "a file a sensor": files_of("a.csv", "b.csv"),
    "a file a room": files_of("Room 1.csv", "Room 2.csv", "time,indoor_co2"),
    "a folder a room": files_of("a/air.csv", "b/air.csv"),
}
ONLY_VALUES_TELL = {
    "nothing": rows_of("time,co2", "{t},{v}"),
    "one device's name": rows_of("time,device,co2", "{t},air,{v}"),
    "a number of any name": rows_of("time,x,co2", "{t},{n},{v}"),
    "one device's name in two files": files_of("a.csv", "b.csv", "time,device,co2", "{t},air,{v}"),
    "two Aranet4s of one name": files_of("air_2024-03-14T10_00_00.csv", "air_2024-03-14T11_00_00.csv"),
    "files that differ in a date": files_of("log-2024-03-14.csv", "log-2024-03-15.csv"),
    "one name in two formats": files_of("air.csv", "air.txt"),
}


@st.composite
def two_sensors(draw):
    """(minute, sensor, ppm): on one clock or two, at one pace or two, in the order of time or of sensor."""
    rng = random.Random(draw(st.integers(0, 999)))
    step_min, count = draw(st.sampled_from([1, 5, 10])), draw(st.integers(12, 40))
    late_min, slower = draw(st.integers(0, step_min - 1)), draw(st.sampled_from([1, 1, 2, 3, 6]))
    rows = []
    for sensor, level in enumerate((500, 500 + draw(st.sampled_from([150, 900])))):
        for i in range(0, count * slower, slower if sensor else 1):
            rows.append((i * step_min + sensor * late_min, sensor, level + i // 2 + rng.randint(0, 8)))
    return rows if draw(st.booleans()) else sorted(rows)


def co2_by_node(files):
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            (path := Path(folder, "site", name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        nodes = [node for room in load_rooms(Path(folder, "site")) for node in room.nodes]
    return sorted((set(node.values[:, node.channels.index("co2")].tolist()) for node in nodes), key=min)


@pytest.mark.parametrize("form", PARTED | ONLY_VALUES_TELL)
@settings(max_examples=12)
@given(rows=two_sensors())
def test_two_sensors_are_parted_or_refused(form, rows):
    try:
        found = co2_by_node((PARTED | ONLY_VALUES_TELL)[form](rows))
    except InputError as error:
        assert form in ONLY_VALUES_TELL
        assert "one_sensor" in str(error)
    else:
        assert found == [{value for _, sensor, value in rows if sensor == n} for n in (0, 1)]


@pytest.mark.parametrize(
    "name, cells",
    [
        ("weather", ["sun"] * 4 + ["rain"] * 4 + ["sun"] * 4),
        ("status", ["ok", "high"] * 6),
        ("firmware", ["1.2.0"] * 6 + ["1.3.0"] * 6),
        ("check", ["", "", "done"] * 4),
        ("fan", [0, 1] * 6),
    ],
)
def test_a_status_beside_one_sensor_divides_nothing(read, name, cells):
    (node,) = read({"air.csv": wide({"co2": 600, name: cells})}).nodes
    assert (node.name, len(node.minutes)) == ("air", 12)


def test_one_sensor_read_more_often_than_its_stamps_show_is_no_clash(read):
    lines = (f"{at(i // 2, '%F %H:%M')},{600 + rise}" for i, rise in enumerate(WOBBLE))
    assert read({"air.csv": table("time,co2", lines)}).labels.values[:, 0].tolist() == [
        600 + r for r in WOBBLE[::2]
    ]


def test_one_stray_second_value_is_said_aloud(read, caplog):
    room = read({"air.csv": wide({"co2": 600}) + f"{at(10)},777\n"})
    assert 777 not in room.labels.values
    assert "line 14: 'co2' has a second, different value" in caplog.text


def test_overlapping_exports_that_the_app_stamped_anew_are_one_sensors(read):
    def export(first, late_s):
        return table(
            "time,co2", (f"{at(5 * i + late_s / 60)},{600 + 9 * WOBBLE[i]}" for i in range(first, first + 8))
        )

    room = read({"air_2024-03-14T10_00_00.csv": export(0, 0), "air_2024-03-14T11_00_00.csv": export(4, 11)})
    assert room.labels.values[:, 0].tolist() == [600 + 9 * rise for rise in WOBBLE]


def test_daily_files_of_one_logger_are_one_node(read):
    days = {
        f"log_202403{14 + d}.csv": table("time,co2", (f"{at(1440 * d + i)},600" for i in range(3)))
        for d in (0, 1)
    }
    assert [(node.name, len(node.minutes)) for node in read(days).nodes] == [("log", 6)]


@pytest.mark.parametrize(
    "files, rooms",
    [
        (
            {"room101_co2.csv": {"co2": 500}, "room101_t.csv": {"temp": 21}, "room102_co2.csv": {"co2": 900}},
            {"room101": ["room101_co2", "room101_t"], "room102": ["room102_co2"]},
        ),
        (
            {"101.csv": {"co2": 500, "people": 3}, "102.csv": {"co2": 900, "people": 20}},
            {"101": ["101"], "102": ["102"]},
        ),
        ({"ahu.csv": {"Zone1_CO2": 500, "Zone2_CO2": 900}}, {"Zone1": ["zone1"], "Zone2": ["zone2"]}),
        (
            {"Kitchen.csv": {"co2": 500}, "Bedroom.csv": {"co2": 900}},
            {"Bedroom": ["Bedroom"], "Kitchen": ["Kitchen"]},
        ),
        (
            {"all.csv": {"Rm. 1-2 CO2": 500, "Rm. 1-3 CO2": 900}},
            {"Rm. 1-2": ["rm. 1-2"], "Rm. 1-3": ["rm. 1-3"]},
        ),
        (
            {"up/RoomA.csv": {"co2": 500}, "up/RoomB.csv": {"co2": 900}, "down/RoomA.csv": {"co2": 700}},
            {"down": ["RoomA"], "up-RoomA": ["RoomA"], "up-RoomB": ["RoomB"]},
        ),
        ({"office_1.csv": {"co2": 500}, "office_2.csv": {"co2": 900}}, {"office": ["office_1", "office_2"]}),
        (
            {"room_door.csv": {"co2": 500}, "room_co2.csv": {"co2": 900}},
            {"office": ["room_co2", "room_door"]},
        ),
        ({"lab.csv": {"co2": 500}, "kitchen.csv": {"temp": 20}}, {"office": ["kitchen", "lab"]}),
    ],
)
def test_co2_that_is_named_for_different_rooms_is_in_different_rooms(read_all, files, rooms):
    tables = {name: wide(columns) for name, columns in files.items()}
    assert {room.name: list(firsts(room)) for room in read_all(tables)} == rooms
    assert [room.name for room in read_all(tables, rooms=(max(rooms),))] == [max(rooms)]
