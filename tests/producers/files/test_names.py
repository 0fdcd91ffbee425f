"""Means, highs, lows, channel numbers and unknown words make no device. A relay's heat is not the room's."""

import pytest

from testbed.tables import at, firsts, table, wide


def channels(room):
    return {node.name: " ".join(node.channels) for node in room.nodes}


@pytest.mark.parametrize(
    "other",
    [
        *(
            "co2_24h",
            "co2_avg_1h",
            "CO2 8h TWA",
            "avgCO2",
            "CO2 (15 min mean)",
            "Daily Average CO2",
            "co2_ma5",
        ),
        *(
            "CO2 Mittelwert",
            "High CO2",
            "co2_lo",
            "co2_p95",
            "co2_glatt",
            "typical_co2",
            "co2_rolling",
            "1h_co2",
        ),
    ],
)
def test_the_reading_is_the_label_and_its_versions_are_no_nodes(read, other):
    room = read({"air.csv": wide({other: 620, "co2": 900, "temp": 21})})
    assert list(firsts(room)) == ["air"]
    assert firsts(room)["air"]["co2"] == room.labels.values[0, 0] == 900


def test_an_unknown_word_is_asked_about_and_the_answer_makes_a_node(read, caplog):
    files = {"air.csv": wide({"co2": 900, "co2_fenster": 620})}
    assert channels(read(files)) == {"air": "co2"}
    assert "If it is a second sensor, set use = true" in caplog.text
    layout = '[files."air.csv".series.co2_fenster]\nuse = true'
    assert firsts(read(files | {"corrfl.toml": layout})) == {"air": {"co2": 900}, "fenster": {"co2": 620}}


def test_a_mean_is_the_label_only_where_there_is_no_reading(read):
    assert (
        read({"air.csv": wide({"CO2 Avg": 700, "CO2 High": 800, "CO2 Low": 600})}).labels.values[0, 0] == 700
    )
    sparse = wide({"co2_avg": 620, "co2": [900, "", "", 910, "", "", 925, "", "", 930, "", ""]})
    assert read({"air.csv": sparse}).labels.values[0, 0] == 900
    other_device = read({"a.csv": wide({"co2_mean": 620}, step_min=1), "b.csv": wide({"co2": 900})})
    assert other_device.labels.name == "b"


@pytest.mark.parametrize("reading", ["CO2_Smp", "CO2 Inst", "CO2 Momentanwert"])
def test_a_reading_with_a_word_of_its_own_outranks_a_mean(read, reading):
    room = read({"air.csv": wide({"CO2 Avg": 700, reading: 900})})
    assert room.labels.values[0, 0] == 900 and (len(room.nodes) == 1 or reading == "CO2 Momentanwert")


def test_a_mean_in_a_file_of_its_own_is_left_out(read):
    room = read({"avg_co2.csv": wide({"value": 620}), "co2.csv": wide({"value": 900})})
    assert firsts(room) == {"co2": {"co2": 900}}


@pytest.mark.parametrize(
    "names, nodes",
    [
        ("CH1 CO2,CH2 Temp,CH3 RH", {"log": "co2 humidity temperature"}),
        ("K1 Temperatur,K2 Feuchte,K3 CO2", {"log": "co2 humidity temperature"}),
        ("Sensor 1 Temp,Sensor 2 RH,Sensor 3 CO2", {"log": "co2 humidity temperature"}),
        ("K1 CO2,K2 Temp,K3 Temp", {"k1": "co2", "k2": "temperature", "k3": "temperature"}),
        ("1: CO2,2: Temp", {"log": "co2 temperature"}),
        (
            "Channel 1 CO2,Channel 2 Temp,Channel 3 Temp",
            {"log": "co2 temperature", "log_channel_3": "temperature"},
        ),
        ("Ch1 CO2,Ch1 Temp,Ch2 Temp,Ch2 RH", {"ch1": "co2 temperature", "ch2": "humidity temperature"}),
        (
            "desk ch1 co2,desk ch2 temp,door ch1 temp,door ch2 rh",
            {"desk": "co2 temperature", "door": "humidity temperature"},
        ),
        ("co2_desk,co2_door,co2_desk_max,low_co2_door", {"desk": "co2 co2_max", "door": "co2 low_co2"}),
        (
            "CO2,Inside Temp,High Inside Temp,Low Inside Temp",
            {"log": "co2 high_inside_temp low_inside_temp temperature"},
        ),
        (
            "co2,tf_co2,tempinf,humidityin,tempf,humidity",
            {"log": "co2 temperature", "console": "humidity temperature"},
        ),
    ],
)
def test_columns_go_to_their_devices(read, names, nodes):
    starts = {
        name: (600 + 90 * i if "co2" in name.lower() and "tf" not in name else 21 + 2 * i)
        for i, name in enumerate(names.split(","))
    }
    assert channels(read({"log.csv": wide(starts)})) == nodes


@pytest.mark.parametrize(
    "name, columns",
    [
        ("shellyplug-s-4022D8.csv", {"temperature": 24}),
        ("fan.csv", {"Relay Temperature": 24}),
        ("kettle.csv", {"power": 1800, "temperature": 52.3}),
        ("kettle.csv", {"Energy (kWh)": 12, "Temp (°C)": 38}),
    ],
)
def test_a_relays_own_temperature_is_left_out(read, caplog, name, columns):
    room = read({"air.csv": wide({"co2": 900}), name: wide(columns)})
    assert not any("temperature" in node.channels for node in room.nodes)
    assert "inside a relay or a plug" in caplog.text


def test_a_rooms_temperature_beside_its_power_is_kept(read):
    room = read(
        {"plug-in.csv": wide({"co2": 900, "temp": 31}), "meter.csv": wide({"power": 900, "temp": 21})}
    )
    assert channels(room) == {"meter": "power temperature", "plug-in": "co2 temperature"}


def test_a_cold_rooms_temperature_beside_its_heaters_power_is_kept(read):
    room = read({"air.csv": wide({"co2": 900}), "thermostat.csv": wide({"power": 900, "temp": 15.5})})
    assert channels(room)["thermostat"] == "power temperature"


def test_a_plug_that_shares_a_table_with_a_co2_sensor(read):
    rows = (f"{at(i)},air,{900 + i},,21\n{at(i)},sonoff,,40,43" for i in range(8))
    room = read({"a.csv": table("time,device,co2,power,temperature", rows)})
    assert channels(room) == {"air": "co2 temperature", "sonoff": "power"}


def test_a_plug_in_home_assistants_history_is_no_node(read):
    starts = {"desk_co2": 900, "desk_co2_24h_average": 600, "heater_power": 800, "heater_temperature": 47}
    rows = (f"sensor.{name},{start + i},{at(i)}" for name, start in starts.items() for i in range(8))
    assert firsts(read({"h.csv": table("entity_id,state,last_changed", rows)})) == {"desk": {"co2": 900}}
