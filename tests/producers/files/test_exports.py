"""Forms that databases, building systems and LoRaWAN servers export."""

import pytest

from corrfl_schemas.errors import InputError
from testbed.tables import START, WOBBLE, at, firsts, starts_at, table, wide


def lines(*forms):
    """Each form in turn for each time, which fills its {time}, {local}, {co2} and {turn}."""
    return [
        form.format(time=at(5 * i), local=at(5 * i + 120, "%Y-%m-%d %H:%M"), co2=900 + rise, turn=i % 2)
        for i, rise in enumerate(WOBBLE)
        for form in forms
    ]


DESK = {"desk": {"co2": 900, "temperature": 21}}


@pytest.mark.parametrize(
    "header, forms, nodes",
    [
        (
            "name,tags,time,mean",
            ["co2,sensor=a,{time},{co2}", "co2,sensor=b,{time},1{co2}"],
            {"a": {"co2": 900}, "b": {"co2": 1900}},
        ),
        (
            "name,time,domain,entity_id,value",
            ["ppm,{time},sensor,desk_co2,{co2}", "°F,{time},sensor,desk_temperature,69.8"],
            DESK,
        ),
        (
            "name,tags,time,mean",
            ["ppm,entity_id=desk_co2,{time},{co2}", "°C,entity_id=desk_temperature,{time},21"],
            DESK,
        ),
        (
            ",result,table,_time,_value,_field,topic",
            [",,0,{time},{co2},uplink_message_decoded_payload_co2,v3/app@ttn/devices/desk/up"],
            {"desk": {"co2": 900}},
        ),
        (
            "entity_id,state,last_changed",
            ["sensor.desk_co2,{co2},{time}", "binary_sensor.co2_high,off,{time}"],
            {"desk": {"co2": 900}},
        ),
        (
            ",result,table,_time,_value,_field,_measurement,domain,entity_id",
            [",,0,{time},{co2},value,sensor.desk_co2,sensor,desk_co2"],
            {"desk": {"co2": 900}},
        ),
        (
            "Time,ppm.mean {entity_id: desk_co2},ppm.mean {entity_id: door_co2}",
            ["{time},{co2},1{co2}"],
            {"desk": {"co2": 900}, "door": {"co2": 1900}},
        ),
        ("Timestamp,CO2", ["{time},{co2} ppm {{ok}}"], {"export": {"co2": 900}}),
    ],
    ids=[
        "means by tag",
        "entities",
        "means by entity",
        "a LoRaWAN topic",
        "an alarm",
        "no unit",
        "labels",
        "a status",
    ],
)
def test_an_export_gives_its_devices_as_nodes(read, header, forms, nodes):
    assert firsts(read({"export.csv": table(header, lines(*forms))})) == nodes


@pytest.mark.parametrize("forms", [["gw{turn}"], ["gw0", "gw1"]], ids=["by turns", "both"])
def test_a_device_that_two_gateways_hear_is_one_node(read, forms):
    rows = lines(*("{time},desk,{co2}," + form for form in forms))
    (node,) = read({"uplinks.csv": table("time,deveui,co2,gateway_id", rows)}).nodes
    assert (node.name, node.channels, len(node.minutes)) == ("desk", ("co2",), len(WOBBLE))


@pytest.mark.parametrize("column, offset", [("utc_offset", "+02:00"), ("tz", "+0200"), ("Timezone", "UTC+2")])
def test_a_column_of_offsets_says_when_local_times_were(read, column, offset):
    room = read({"air.csv": table(f"time,{column},co2", lines(f"{{local}},{offset},{{co2}}"))})
    assert starts_at(room) == START and not room.zone_assumed
    assert firsts(room) == {"air": {"co2": 900}}


def test_a_trend_logs_value_is_what_its_file_is_named_for(read):
    room = read({"CO2.csv": wide({"Value (ppm)": 900}), "SpaceTemp.csv": wide({"Value (°F)": 68})})
    assert firsts(room) == {"CO2": {"co2": 900}, "SpaceTemp": {"temperature": 20}}


def test_exports_that_end_in_a_day_first_date_join_up(read):
    rows = lines("{time},{co2}")
    files = {"Indoor_14_3_2024.csv": rows[:6], "Indoor_2_4_2024.csv": rows[6:]}
    assert firsts(read({name: table("time,CO2", part) for name, part in files.items()})) == {
        "Indoor": {"co2": 900}
    }


def test_co2_in_a_file_that_is_named_for_a_gas_sensor_is_an_estimate(read):
    files = {"ccs811.csv": wide({"co2": 420, "tvoc": 9}), "scd30_bme680.csv": wide({"co2": 900})}
    assert firsts(read(files)) == {"ccs811": {"voc": 9}, "scd30_bme680": {"co2": 900}}


@pytest.mark.parametrize("header", ["Timestamp,CO2,Timestamp,Temp", "Time 1,CO2,Time 2,Temp"])
def test_series_side_by_side_are_read_only_if_their_times_agree(read, header):
    def side_by_side(step_min):
        rows = (f"{at(5 * i)},{900 + rise},{at(step_min * i)},21" for i, rise in enumerate(WOBBLE))
        return {"trends.csv": table(header, rows)}

    assert firsts(read(side_by_side(5))) == {"trends": {"co2": 900, "temperature": 21}}
    with pytest.raises(InputError, match=r"line 3.*column 3.*each series has its own times"):
        read(side_by_side(15))


@pytest.mark.parametrize(
    "text", [wide({"co2": [900]}), wide({"co2": 900}, step_min=180)], ids=["one", "slow"]
)
def test_too_few_readings_are_not_called_a_missing_column(read, text):
    with pytest.raises(InputError, match=r"too few CO₂ readings.*60 minutes apart"):
        read({"air.csv": text})
