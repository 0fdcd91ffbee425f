"""A node gets the room's readings, and the same ones from a file as from the bridge."""

import pytest

from testbed.mqtt_room import Office
from testbed.tables import START, WOBBLE, at, firsts, starts_at, table, wide


@pytest.mark.parametrize(
    "columns, nodes",
    [
        ({"a_eco2": 400, "co2": 900, "co2_sgp30": 450}, {"air": {"co2": 900}}),
        ({"co2_sensor_uptime": 300, "scd40_co2": 900}, {"air": {"co2": 900}}),
        ({"CO2 intensity": 230, "CO2 setpoint": 800, "Zone CO2": 900}, {"air": {"co2": 900}}),
        (
            {"co2": 900, "cpu_temp": 47, "outside_temp": 8, "temp": 21},
            {"air": {"co2": 900, "temperature": 21}},
        ),
        ({"CO2_ppm (ppm)": 900, "RH_% (%)": 40}, {"air": {"co2": 900, "humidity": 40}}),
        ({"co2_raw": 880, "co2_calibrated": 900, "rh_avg": 40}, {"air": {"co2": 900, "humidity": 40}}),
        ({"co2_corrected": [""] * 10 + [1, 2], "co2_raw": 880}, {"air": {"co2": 880}}),
        ({"Room CO2": 900, "Ambient temp": 21, "Temp (°F)": 69.8}, {"air": {"co2": 900, "temperature": 21}}),
        (
            {"desk_co2": 900, "desk_air_temp": 21, "door_co2": 500},
            {"desk": {"co2": 900, "temperature": 21}, "door": {"co2": 500}},
        ),
        ({"device_co2": 900, "device_temperature": 21}, {"air": {"co2": 900, "temperature": 21}}),
        (
            {"CO2_ppm_1": 900, "Temp_F_1": 68, "CO2_ppm_2": 500},
            {"air_1": {"co2": 900, "temperature": 20}, "air_2": {"co2": 500}},
        ),
        (
            {"co2": 900, "No. of students": [3, 9] * 6, "Sample": list(range(7, 19)), "uptime": 60},
            {"air": {"co2": 900}},
        ),
        ({"co2": 900, "occupancy": [0, 7] * 6, "motion": [1, 0] * 6}, {"air": {"co2": 900, "pir": 1}}),
        (
            {"co2": 900, "Space °F": 68, "Supply temp": 16, "fan": 3},
            {"air": {"co2": 900, "fan": 3, "supply_temp": 16, "temperature": 20}},
        ),
        (
            {"co2": 900, "temp": ["294.15 K"] * 12, "rh": ["40 %H"] * 12},
            {"air": {"co2": 900, "humidity": 40, "temperature": 21}},
        ),
    ],
)
def test_columns_give_the_rooms_channels(read, columns, nodes):
    assert firsts(read({"air.csv": wide(columns)})) == nodes


def test_a_quantity_in_a_devices_name_is_not_what_it_measures(read):
    states = {
        "co2_monitor_co2": 900,
        "co2_monitor_lamp": 300,
        "motion_sensor_occupancy": 1,
        "motion_sensor_contact": 0,
    }
    lines = (f"sensor.{name},{state},{at(i + 1)}" for name, state in states.items() for i in range(3))
    room = read({"history.csv": table("entity_id,state,last_changed", lines)})
    assert firsts(room) == {"co2_monitor": {"co2": 900}, "motion_sensor": {"pir": 1}}


def test_a_sensor_outdoors_is_no_node_of_the_room(read, caplog):
    files = {"desk.csv": wide({"co2": 900}), "balcony_outdoor.csv": wide({"co2": 420}, step_min=1)}
    assert firsts(read(files)) == {"desk": {"co2": 900}}
    assert "it is outdoor air" in caplog.text


def test_airgradients_outdoor_monitor_is_no_room(read):
    lines = [
        f"{p},{kind},ag:{p},{at(i)},{600 + i}"
        for p, kind in (("Hall", "Indoor"), ("Roof", "Outdoor"))
        for i in (0, 5)
    ]
    assert (
        read({"a.csv": table("Location Name,Location Type,Sensor ID,UTC Date/Time,CO2 (ppm)", lines)}).name
        == "Hall"
    )


def test_layout_names_a_column_of_one_device_or_of_all(read, caplog):
    lines = (f"{at(i)},{device},{co2},3" for i in range(3) for device, co2 in (("a", 500), ("b", 900)))
    layout = '[files."all.csv".series]\nAI_07.channel = "co2"\n"b/fan".use = false'
    room = read({"all.csv": table("time,device,AI_07,fan", lines), "corrfl.toml": layout})
    assert firsts(room) == {"a": {"co2": 500, "fan": 3}, "b": {"co2": 900}}
    assert "has no series" not in caplog.text


def test_layout_brings_back_what_is_left_out(read):
    files = {"air.csv": wide({"co2": 900, "battery": 90, "outdoor_temp": 8, "people": 3})}
    layout = '[files."air.csv".series]\nbattery.channel = "battery"\n'
    layout += 'outdoor_temp.use = true\npeople.channel = "people"'
    assert firsts(read(files | {"corrfl.toml": layout})) == {
        "air": {"battery": 90, "co2": 900, "outdoor_temp": 8}
    }


@pytest.mark.parametrize("header", ["temperature", "Temperature (°C)"])
def test_a_change_of_unit_midway_is_converted_and_said(read, caplog, header):
    room = read({"air.csv": wide({"co2": 900, header: [20, 20.5] * 3 + [68.9, 68] * 3})})
    assert room.nodes[0].values[:, 1].tolist() == [20, 20.5] * 3 + [20.5, 20] * 3
    assert f"line 8: {header!r} changes its unit" in caplog.text


@pytest.mark.parametrize(
    "name, columns, nodes",
    [
        ("co2.csv", {"ppm": 900}, {"co2": {"co2": 900}}),
        ("CO2-data-2024-03-14 10_00_00.csv", {"air.mean": 900}, {"CO2": {"co2": 900}}),
        (
            "CO2-data-as-joinbyfield-2024-03-14 10_00_00.csv",
            {"desk": ["900 ppm"] * 12, "door": ["500 ppm"] * 12},
            {"desk": {"co2": 900}, "door": {"co2": 500}},
        ),
        ("co2.csv", {"Level": 900, "fan": 3}, {"co2": {"co2": 900, "fan": 3}}),
        (
            "Air.csv",
            {"air.co2 {id: a}": 900, "air.temp {id: a}": 21, "air.co2 {id: b}": 500},
            {"a": {"co2": 900, "temperature": 21}, "b": {"co2": 500}},
        ),
    ],
)
def test_file_name_or_labels_say_what_the_columns_do_not(read, name, columns, nodes):
    assert firsts(read({name: "sep=,\n" + wide(columns)})) == nodes


@pytest.mark.parametrize(
    "header, line",
    [
        ("Time,Time (UTC)", "{local},{bare}"),
        ("timestamp,logged", "{local},{zoned}"),
        ("datetime,epoch", "{local},{unix}"),
        ("Date,Time,UTC Date,UTC Time", "{local_day},{local_clock},{day},{clock}"),
        ("Date,Time,timeUTC", "{local_day},{local_clock},{bare}"),
        ("time,timezone", "{local},Asia/Bangkok"),
    ],
)
def test_a_time_with_its_zone_outranks_a_local_one(read, header, line):
    def row(minute):
        local, bare = at(minute + 420, "%F %T"), at(minute, "%F %T")
        parts = dict(
            zip(("local_day", "local_clock", "day", "clock"), f"{local} {bare}".split(), strict=True)
        )
        return line.format(local=local, bare=bare, zoned=at(minute), unix=1710406800 + 60 * minute, **parts)

    room = read({"air.csv": table(f"{header},co2", (f"{row(5 * i)},{600 + i}" for i in range(12)))})
    assert (starts_at(room), room.zone_assumed, firsts(room)) == (START, False, {"air": {"co2": 600}})


def test_the_time_of_an_export_does_not_outrank_that_of_the_readings(read):
    lines = (f"{at(5 * i, '%F %T')},{at(900)},600" for i in range(12))
    assert starts_at(read({"air.csv": table("time,exported_utc,co2", lines)})) == START


def test_a_date_may_come_in_three_columns(read):
    lines = (f"2024,3,14,{at(i, '%T')},600" for i in range(12))
    assert starts_at(read({"air.csv": table("Year,Month,Day,Time,CO2", lines)})) == START


def test_hourly_means_beside_readings_count_from_the_end_of_their_hour(read):
    lines = (f"sensor.wall_temperature,°C,{at(60 * i)},{20 + i}" for i in range(4))
    room = read(
        {"air.csv": wide({"co2": 600}, 30), "stats.csv": table("statistic_id,unit,start,mean", lines)}
    )
    assert room.nodes[1].minutes[0] - room.nodes[0].minutes[0] == 60


DEVICES = {
    "a Zigbee monitor": {
        "co2": 700,
        "temperature": 21.5,
        "humidity": 40,
        "battery": 90,
        "linkquality": 60,
        "voltage": 3000,
    },
    "a Zigbee motion sensor": {
        "occupancy": 1,
        "illuminance": 80,
        "device_temperature": 31,
        "occupancy_timeout": 90,
    },
    "an AirGradient": {
        "rco2": 700,
        "atmp": 22.5,
        "atmpCompensated": 21.5,
        "rhum": 41,
        "pm02": 3,
        "tvocIndex": 90,
        "wifi": -50,
    },
    "an ESPHome board": {
        "ccs811_co2": 400,
        "scd40_co2": 900,
        "co2_sensor_uptime": 300,
        "internal_temperature": 47.5,
        "scd40_temperature": 23,
        "sht31_temperature": 70.7,
        "loop_rate": 16,
    },
}
HISTORIES = {
    "Home Assistant": ("entity_id,state,last_changed", "sensor.box_{name},{value},{time}"),
    "InfluxDB": (
        ",result,table,_time,_value,_field,_measurement,topic",
        ",,0,{time},{value},{name},mqtt,hub/box",
    ),
}


@pytest.mark.parametrize("history", HISTORIES)
@pytest.mark.parametrize("device", DEVICES)
def test_a_device_has_the_same_channels_in_its_history_and_on_the_bridge(read, device, history):
    office, values = Office("hub/air,hub/box"), DEVICES[device]
    for minute in range(8):
        office.say("hub/air", {"co2": 600 + minute})
        office.say("hub/box", values)
        office.wait()
    header, line = HISTORIES[history]
    lines = (
        line.format(name=n, value=v, time=at(i + 1)) for n, v in values.items() for i in range(len(WOBBLE))
    )
    room = read({"air.csv": wide({"co2": 600}), "history.csv": table(header, lines)})
    assert firsts(room)["box"] == office.nodes["box"]
