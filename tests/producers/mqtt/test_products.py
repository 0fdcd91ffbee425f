"""A topic is not a device: the layouts of real products, and whole houses under one topic."""

import re
import tomllib

import pytest

from corrfl_producers.mqtt.room_names import room_named
from corrfl_producers.mqtt.scan import Scan
from corrfl_stream.services.bridge.listing import Listing
from testbed.mqtt_room import START, Office, case, played, scanned


def told(listed, said, minutes=1, **settings):
    office = Office(listed, **settings)
    for _ in range(minutes):
        for topic, payload in said.items() if isinstance(said, dict) else said:
            office.say(topic, payload)
        office.wait()
    return office


def house(base="ha", **states):
    domains = {
        name: "binary_sensor" if state in ("on", "off") else "sensor" for name, state in states.items()
    }
    return {f"{base}/{domains[name]}/{name}/state": state for name, state in states.items()}


def domoticz(idx, name, dtype, nvalue=0, *svalues, topic="domoticz/out", **more):
    fields = {"Battery": 255, "idx": idx, "name": name, "dtype": dtype, "nvalue": nvalue, "unit": 1}
    return topic, fields | {f"svalue{n}": str(value) for n, value in enumerate(svalues, 1)} | more


def uplink(device, **values):
    return f"v3/app/devices/{device}/up", {"uplink_message": {"decoded_payload": values}}


@pytest.mark.parametrize(
    ("name", "labels", "nodes"),
    [
        ("statestream-rooms", range(1200, 1210, 3), {"office": {"co2": 1209, "pir": 1, "temperature": 21.3}}),
        (
            "ecowitt-discovery",
            range(1150, 1153),
            {"sensor_AB12": {"co2": 1152, "humidity": 41, "temperature": 22.4}},
        ),
        ("zwave-js", range(1100, 1103), {"office_air": {"co2": 1102, "humidity": 40, "temperature": 21.5}}),
        (
            "domoticz",
            range(1100, 1103),
            {"out_11": {"co2": 1102}, "out_12": {"humidity": 45, "temperature": 21.4}},
        ),
        (
            "shelly",
            range(800, 803),
            {"air": {"co2": 802}, "shellyht-office": {"humidity": 44, "temperature": 21.5}},
        ),
        (
            "elsys-occupancy",
            range(800, 804),
            {"air": {"co2": 803, "temperature": 22.1}, "eye": {"pir": 0, "temperature": 22}},
        ),
    ],
)
def test_recorded_traffic_is_read_as_listed_and_as_the_scan_proposes(name, labels, nodes):
    proposed = scanned(message[1:] for message in case(name)[1])
    for office in (played(name), played(name, ",".join(proposed.get("office") or proposed["room"]))):
        assert list(office.labels.values()) == list(labels)
        assert office.nodes == nodes
        assert not office.reasons and not office.complaints


def test_a_house_listed_as_one_room_gives_no_co2_and_the_scan_offers_a_list_for_each_room():
    office = played("statestream-wrong-room")
    assert not office.labels and not any("co2" in reading for reading in office.readings("ha"))
    assert "They may be in different rooms" in office.reasons[0] and "--scan" in office.complaints
    proposed = scanned(message[1:] for message in case("statestream-wrong-room")[1])
    assert proposed == {
        "bedroom": ["ha/sensor/bedroom_scd41_co2"],
        "office": ["ha/sensor/office_carbon_dioxide", "ha/sensor/office_temperature"],
    }
    assert played("statestream-wrong-room", ",".join(proposed["office"])).labels[0] == 1200


@pytest.mark.parametrize("as_json", [False, True])
def test_a_weather_stations_plain_temperature_is_the_one_outdoors(as_json):
    values = {
        "temp": 9,
        "humidity": 85,
        "tempin": 23,
        "humidityin": 38,
        "tf_co2": 22,
        "humi_co2": 41,
        "co2": 900,
    }
    station = "homeassistant/sensor/AB12"
    said = {station: values} if as_json else {f"{station}/{name}/state": v for name, v in values.items()}
    office = told(station, said)
    assert office.nodes == {"sensor_AB12": {"co2": 900, "humidity": 41, "temperature": 22}}
    assert not office.reasons


def test_milesights_normal_is_no_motion():
    office = played("milesight-normal")
    assert [reading["pir"] for reading in office.readings("door")] == [1, 0, 0, 0, 0, 0]
    assert [reading["pir"] for reading in office.readings("air")] == [1, 0, 1, 0, 1, 0]
    assert not office.reasons


def test_elsyss_occupancy_of_two_is_presence():
    assert [reading["pir"] for reading in played("elsys-occupancy").readings("eye")] == [0, 1, 1, 0]
    office = Office("v3/app/devices/eye")
    for values in ({"occupancy": 2}, {"occupancy": 2, "vdd": 3600}, {"occupancy": 0}, {"occupancy": 2}):
        office.say(*uplink("eye", **values))
        office.wait()
    assert office.readings("eye") == [{"pir": 1}, {"pir": 0}, {"pir": 1}]


@pytest.mark.parametrize(
    ("word", "after"), [("no motion", 0), ("NOT_DETECTED", 0), ("none", 0), ("ruhig", None), (None, None)]
)
def test_motion_ends_with_a_devices_own_word_and_never_outlasts_an_unknown_one(word, after):
    office = Office("air")
    for said in ("trigger", word, word):
        office.say("air", {"co2": 700, "pir": said})
        office.wait()
    assert [reading.get("pir") for reading in office.readings("air")] == [1, after, after]
    assert office.reasons == (["air: pir is not a number: 'ruhig'"] if word == "ruhig" else [])


AIR = {"co2": 900, "temperature": 21.5}
TASMOTA = {"air/tele/SENSOR": {"SCD40": {"CarbonDioxide": 900, "Temperature": 21.5}}, "air/tele/STATE": {}}
ZWAVE = "zwave/office/air/sensor_multilevel/endpoint_0"
ZWAVE_AIR = {f"{ZWAVE}/Carbon_dioxide_CO_level": {"value": 900}, f"{ZWAVE}/Air_temperature": {"value": 21.5}}
NUMBERED = {
    "zwave/7/49/0/Carbon_dioxide_CO_level": 900,
    "zwave/7/49/0/Air_temperature": {"id": "7-49-0", "type": "number", "unit": "°F", "value": 70.7},
    "zwave/7/49/0/Dew_point": 9,
    "zwave/7/67/0/setpoint/1": 25,
    "zwave/7/113/0/Home_Security/Motion_sensor_status": 8,
    "zwave/7/nodeinfo": {"name": "x" * 20_000},
}
HOME = {"home/desk/co2": "900", "home/desk/temperature": "21.5 °C"}
HOUSE = house(office_co2=900, office_temperature=21.5, bedroom_co2=480, corrfl_office_co2=1) | {
    "ha/sensor/office_co2/friendly_name": '"Office CO2"',
    "ha/sensor/office_co2/last_updated": "2026-01-01T00:00:00+00:00",
    "ha/light/office_light/state": "on",
    "ha/input_number/office_humidity/state": "50",
}
RPC = {"ts": 3.1, "temperature:0": {"id": 0, "tC": 21.5, "tF": 70.7}, "humidity:0": {"id": 0, "rh": 44}}


@pytest.mark.parametrize(
    ("listed", "said", "nodes"),
    [
        ("air", TASMOTA, {"air": AIR}),
        ("*/tele/SENSOR", TASMOTA, {"air": AIR}),
        ("air/tele/SENSOR,desk/tele/SENSOR", TASMOTA, {"air": AIR}),
        ("tasmota", {f"tasmota/{t}": p for t, p in TASMOTA.items()}, {"air": AIR}),
        ("tele", {"tele/air/SENSOR": TASMOTA["air/tele/SENSOR"]}, {"air": AIR}),
        ("zwave/office", ZWAVE_AIR, {"office_air": AIR}),
        ("zwave/office/*", ZWAVE_AIR, {"office_air": AIR}),
        (",".join(ZWAVE_AIR), ZWAVE_AIR, {"office_air": AIR}),
        ("zwave/7", NUMBERED, {"7": AIR | {"pir": 1}}),
        (",".join(HOME), HOME, {"desk": AIR}),
        ("home/*/co2", HOME, {"desk": {"co2": 900}}),
        ("home/desk/*", HOME, {"desk": AIR}),
        ("home/desk/co2", {"home/desk/co2": {"value": 900, "unit": "ppm"}}, {"desk": {"co2": 900}}),
        ("home/desk", {f"{topic}/state": p for topic, p in HOME.items()}, {"desk": AIR}),
        (
            "desk/co2,wall/co2",
            {"desk/co2": 900, "wall/co2": 880},
            {"desk": {"co2": 900}, "wall": {"co2": 880}},
        ),
        ("s/co2/office", {"s/co2/office": 900, "s/co2/lab": 480}, {"co2_office": {"co2": 900}}),
        ("s/office_*", {"s/office_co2": 900, "s/lab_co2": 480}, {"office_co2": {"co2": 900}}),
        ("home/office/#", {"home/office/air": AIR, "home/office/door/motion": "ON"}, None),
        (
            "homie/air",
            {"homie/air/scd/co2": 900, "homie/air/scd/co2/$unit": "ppm"},
            {"air_scd": {"co2": 900}},
        ),
        ("esp/sensor/scd40_co2/state", {"esp/sensor/scd40_co2/state": 900}, {"esp": {"co2": 900}}),
        (
            "ha/sensor/office_*,z/office",
            HOUSE | {"z/office": {"pir": 1}},
            {"ha_office": AIR, "office": {"pir": 1}},
        ),
        ("ha/*/office_*", HOUSE, {"office": AIR}),
        ("ha/*/*office*/state", HOUSE, {"office": AIR}),
        ("ha/sensor/office_co2/state,ha/sensor/office_temperature", HOUSE, {"office": AIR}),
        ("homeassistant/sensor/office_*", house("homeassistant", office_co2=900), {"office": {"co2": 900}}),
        ("home/ha/sensor/co2_office", house("home/ha", co2_office=900), {"office": {"co2": 900}}),
        ("homeassistant/sensor/air", {"homeassistant/sensor/air/state": AIR}, {"sensor_air_state": AIR}),
        (
            "ht",
            {"ht/events/rpc": {"params": RPC}, "ht/online": "false"},
            {"ht": {"humidity": 44, "temperature": 21.5}},
        ),
        ("shellies/m", {"shellies/m/status": {"motion": True, "lux": 9}}, {"m": {"light": 9, "pir": 1}}),
        (
            "domoticz/out/3,domoticz/out/4,domoticz/out/5",
            [
                domoticz(3, "Desk", "General", 0, 900, stype="Custom Sensor"),
                domoticz(4, "Air", "Temp + Humidity + Baro", 0, 21.5, 44, 1, 1009, 0),
                domoticz(5, "Door", "Light/Switch", 1, 0, switchType="Motion Sensor"),
                domoticz(6, "Bedroom", "Air Quality", 480),
            ],
            {"out_4": {"humidity": 44, "pressure": 1009, "temperature": 21.5}, "out_5": {"pir": 1}},
        ),
        (
            "domoticz/out/Ground/Office",
            [
                domoticz(
                    3,
                    "Desk CO2",
                    "General",
                    0,
                    900,
                    stype="Custom Sensor",
                    topic="domoticz/out/Ground/Office",
                ),
                domoticz(4, "VOC", "Air Quality", 90, topic="domoticz/out/Ground/Office"),
                domoticz(5, "CPU", "Temp", 0, 44, topic="domoticz/out/Ground/Office"),
                domoticz(
                    6, "Light", "Light/Switch", 1, topic="domoticz/out/Ground/Office", switchType="On/Off"
                ),
            ],
            {"out_Ground_Office_3": {"co2": 900}, "out_Ground_Office_4": {"voc": 90}},
        ),
    ],
)
def test_any_topic_or_pattern_can_be_listed_and_its_nodes_outlast_a_restart(listed, said, nodes):
    office = told(listed, said, minutes=2)
    assert office.nodes == (nodes or {"office_air": AIR, "office_door": {"pir": 1}})
    assert not office.reasons
    listing, sensors = Listing(), office.gateway.wiring.sensors
    listing.relist(sensors, START)
    for node in office.nodes:
        listing.add("office", node, office.gateway.found_on("office", node))
    assert listing.relist(sensors, START) == []
    assert {order.node for order in listing.relist({"office": ["other"]}, START)} >= office.nodes.keys()


@pytest.mark.parametrize(
    ("listed", "said", "node"),
    [
        ("air/tele", TASMOTA, "tele"),
        ("air/tele/SENSOR", TASMOTA, "tele_SENSOR"),
        (ZWAVE, ZWAVE_AIR, "office_air_sensor_multilevel_endpoint_0"),
        ("shellies/ht/sensor", {"shellies/ht/sensor/temperature": 21.5}, "ht_sensor"),
        ("home/sensor/air/state", {"home/sensor/air/state": AIR}, "sensor_air_state"),
        ("ha", house(office_co2=900, temperature=21.5), "ha"),
        ("home/co2", {"home/co2": {"name": "temperature", "value": 21.5}}, "co2"),
        ("home/air", {"home/air": AIR, "home/air/stats": {"temperature": 40}}, "air"),
    ],
)
def test_a_listed_topic_that_carries_a_devices_readings_names_its_node(listed, said, node):
    """Stored state goes by these names."""
    assert {name: last["temperature"] for name, last in told(listed, said).nodes.items()} == {node: 21.5}


@pytest.mark.parametrize(
    ("listed", "topic", "payload", "channels", "node"),
    [
        ("ha/sensor/office_co2", "/state", 900, {"state": "co2"}, "sensor_office_co2"),
        ("ha/sensor/ppm", "/state", 900, {"sensor_ppm.state": "co2"}, "sensor_ppm"),
        ("home/air/co2", "/value", 900, {"value": "co2 ppm"}, "air_co2"),
        ("home/air/co2", "", {"value": 900}, {"value": "co2"}, "air_co2"),
        ("ha/sensor/office_co2", "/state", 900, {"state": "valve"}, "office"),
    ],
)
def test_a_value_that_channels_names_by_its_key_is_a_node_of_its_own(listed, topic, payload, channels, node):
    """Stored state goes by these names too."""
    assert told(listed, {listed + topic: payload}, channels=channels).nodes == {node: {"co2": 900}}


def test_a_node_retires_only_with_the_last_of_its_entities():
    said = house(office_motion="on", office_co2=900)
    office, listing = told("ha/*/office_*", said), Listing()
    listing.relist(office.gateway.wiring.sensors, START)
    listing.add("office", "office", office.gateway.found_on("office", "office"))
    assert listing.relist({"office": ["ha/sensor/office_co2"]}, START) == []
    assert "office" in {order.node for order in listing.relist({"office": ["other"]}, START)}


def test_an_entitys_means_and_highs_are_no_devices_and_no_labels():
    said = house(office_co2_mean=700, office_co2_max=1500, office_co2_24h=600, office_temperature_min=17)
    office = Office("ha/sensor/office_*")
    office.say("ha/sensor/office_co2/state", 900, retained=True)
    for topic, payload in said.items():
        office.say(topic, payload)
    office.wait()
    assert not office.labels and list(office.gateway.rooms["office"].devices) == ["ha/office"]
    assert scanned((said | house(office_co2=900)).items()) == {"office": ["ha/sensor/office_co2"]}


def test_channels_names_a_value_that_neither_its_topic_nor_its_message_does():
    assert told("knx/1/ppm", {"knx/1/ppm": 900}, channels={"ppm": "co2"}).labels == {0: 900}
    said = {"domoticz/in": {"idx": 11, "nvalue": 900}}
    assert told("domoticz/in/11", said, channels={"in_11.nvalue": "co2"}).labels == {0: 900}


@pytest.mark.parametrize(
    ("listed", "said", "death"),
    [
        ("air", TASMOTA, ("air/tele/LWT", "Offline")),
        ("zwave/office", ZWAVE_AIR, ("zwave/office/air/status", {"value": False, "status": "Dead"})),
        ("zwave/office", ZWAVE_AIR, ("zwave/_CLIENTS/ZWAVE_GATEWAY-ui/status", {"value": False})),
        ("ha/sensor/office_*", house(office_co2=900), ("ha/sensor/office_co2/state", "unavailable")),
    ],
)
def test_a_products_own_sign_of_death_ends_its_values(listed, said, death):
    office = told(listed, said)
    office.say(*death)
    office.wait()
    assert list(office.nodes.values()) == [{}]


def test_a_houses_motion_sensor_stands_through_a_quiet_night_as_it_is_sent_only_on_change():
    office = told("ha/*/office_*", house(office_door_motion="off"))
    office.wait(600)
    assert office.nodes == {"office_door": {"pir": 0}}


TWO_ROOMS = {
    "a house": ("ha", house(office_co2=1200, bedroom_scd41_co2=480)),
    "a house, with names that are no rooms": ("ha", house(anna_co2=1200, ben_scd41_co2=480)),
    "a house, with one plain name": ("ha", house(office_co2=1200, scd41_co2=480)),
    "a house, with numbered names": ("ha", house(carbon_dioxide_2=1200, carbon_dioxide=480)),
    "a house, with the other room's CO₂ alone": ("ha", house(office_temperature=21, bedroom_co2=480)),
    "a house, with two chips' names": ("ha", house(mhz19_co2=1200, scd41_co2=480)),
    "a house that says online": (
        "homeassistant",
        {"homeassistant/status": "online"} | house("homeassistant", office_co2=1200, scd41_co2=480),
    ),
    "a house, with the other room's entity alone": ("ha", house(bedroom_co2=480)),
    "a house, with another's CO₂ alone": ("ha", house(office_co2="unavailable", ben_co2=480)),
    "a house of any name, with the other room's CO₂ alone": ("villa", house("villa", bedroom_co2=480)),
    "all entities, with another's CO₂ alone": ("ha/sensor/*", house(ben_co2=480)),
    "a hub, with the other room's CO₂ alone": (
        "z/*",
        {"z/office_air/availability": "offline", "z/bedroom_air": {"co2": 480}},
    ),
    "all entities": ("ha/sensor/*", house(office_co2=1200, bedroom_co2=480)),
    "entities by their end": ("ha/sensor/*_co2", house(aranet_b7_co2=1200, aranet_a1_co2=480)),
    "one message": ("z", {"z": {"office": {"co2": 1200}, "bedroom": {"scd41": {"co2": 480}}}}),
    "Domoticz, with the other room's CO₂ alone": (
        "domoticz/out",
        [domoticz(3, "Bedroom", "Air Quality", 480)],
    ),
    "a hub": ("z/*", {"z/office_air": {"co2": 1200}, "z/bedroom_air": {"co2": 480}}),
    "a branch": ("zwave", {f"zwave/{n}/49/0/Carbon_dioxide_CO_level": p for n, p in ((7, 1200), (3, 480))}),
    "Domoticz": (
        "domoticz/out",
        [domoticz(7, "A", "Air Quality", 1200), domoticz(3, "B", "Air Quality", 480)],
    ),
}


@pytest.mark.parametrize("form", TWO_ROOMS)
def test_two_rooms_co2_is_never_settled_without_the_user(form):
    office = told(*TWO_ROOMS[form], minutes=3)
    assert not office.labels and not any("co2" in last for last in office.nodes.values())
    assert len(office.reasons) in (1, 2)
    assert re.search("could each be its co2|may be another room's CO₂", office.complaints)


@pytest.mark.parametrize(
    "form", [form for form in TWO_ROOMS if "alone" not in form and form != "one message"]
)
def test_the_scan_gives_each_of_two_co2_sensors_a_room_of_its_own(form):
    said = TWO_ROOMS[form][1]
    proposed = scanned(said.items() if isinstance(said, dict) else said)
    assert sorted(told(",".join(topics), said).labels[0] for topics in proposed.values()) == [480, 1200]


@pytest.mark.parametrize(
    ("listed", "said"),
    [
        ("ha", house(office_co2=900)),
        ("ha/sensor/ben_co2", house(ben_co2=900)),
        ("esp", {"esp/status": "online"} | house("esp", bedroom_co2=900)),
        ("z/*", {"z/buero": {"co2": 900}}),
    ],
)
def test_a_lone_co2_is_used_where_nothing_speaks_for_another_room(listed, said):
    assert told(listed, said).labels == {0: 900}


def test_a_quiet_rooms_retained_co2_does_not_give_way_to_another_rooms():
    office = Office("ha")
    office.say("ha/sensor/office_co2/state", 1200, retained=True)
    for minute in range(1500):
        office.say("ha/sensor/bedroom_co2/state", 480 + minute % 7)
        office.wait()
    assert not office.labels


def test_once_the_user_has_chosen_the_other_rooms_sensor_is_no_spare():
    listed, said = TWO_ROOMS["a hub"]
    assert 'label = "office_air"' in told(listed, said).complaints
    office = told(listed, said, minutes=3, label="office_air")
    for _ in range(40):
        office.say("z/bedroom_air", {"co2": 480})
        office.wait()
    assert set(office.labels.values()) == {1200} and not office.reasons and not office.complaints


def test_two_sensors_that_were_picked_by_their_rooms_name_are_both_used():
    office = told("ha/sensor/office_*", house(office_1_co2=900, office_2_co2=880))
    assert office.nodes == {"office_1": {"co2": 900}, "office_2": {"co2": 880}}


def test_of_two_rooms_patterns_the_one_that_says_more_has_the_device():
    office = told("ha/sensor/office_*,annex=ha/sensor/office_2_*", house(office_2_co2=480))
    assert {message.room for message in office.sent} == {"annex"}


RELAYS = {
    "shellies/fan": {"shellies/fan/temperature": 38.3, "shellies/fan/temperature_f": 100.9},
    "fan": {"fan/status/switch:0": {"id": 0, "temperature": {"tC": 38.3}}},
    "pump": {"pump/events/rpc": {"params": {"switch:0": {"temperature": {"tC": 38.3, "tF": 100.9}}}}},
    "tele/tv": {"tele/tv/SENSOR": {"ANALOG": {"Temperature": 38.3}, "ENERGY": {"Power": 9}}},
    "zigbee2mqtt/kettle": {"zigbee2mqtt/kettle": {"state": "ON", "power": 9, "temperature": 38}},
    "zigbee2mqtt/office_plug": {"zigbee2mqtt/office_plug": {"temperature": 38}},
    "ha/sensor/office_*": house(office_plug_temperature=38, office_fan_temperature=38, office_fan_power=9),
    "domoticz/out": dict([domoticz(3, "Relay", "Temp", 0, 38)]),
}


@pytest.mark.parametrize("listed", RELAYS)
def test_a_relays_own_temperature_is_neither_read_nor_proposed(listed):
    assert not told(listed, RELAYS[listed]).nodes
    assert scanned(RELAYS[listed].items()) == {"room": []}


@pytest.mark.parametrize(
    ("topic", "payload", "channels"),
    [
        ("tele/plug/SENSOR", {"DS18B20": {"Temperature": 21}, "ENERGY": {"Power": 9}}, {}),
        ("z/heater", {"local_temperature": 21, "power": 900}, {}),
        ("z/plug", {"temperature": 21, "humidity": 40}, {}),
        ("z/tag", {"temperature": 21, "tx_power": 4}, {}),
        ("shellies/fan/temperature", 21, {"fan.temperature": "temperature"}),
    ],
)
def test_a_rooms_thermometer_is_not_taken_for_a_relay(topic, payload, channels):
    (last,) = told(topic, {topic: payload}, channels=channels).nodes.values()
    assert last["temperature"] == 21


def test_the_scan_proposes_rooms_from_the_names_of_every_product():
    said = HOUSE | house(living_room_motion="on", annas_bedroom_co2=500, attic_power=9) | ZWAVE_AIR
    said |= {"ha/climate/office/temperature": 23, "zigbee2mqtt/LivingRoom air": AIR, "z/hall/x": {"co2": 1}}
    said |= dict(
        [uplink("room-12", co2=700), domoticz(9, "Küche", "Temp", 0, 20), uplink("e1", temperature=20)]
    )
    assert scanned(said.items()) == {
        "annas_bedroom": ["ha/sensor/annas_bedroom_co2"],
        "bedroom": ["ha/sensor/bedroom_co2"],
        "hall": ["z/hall/x"],
        "küche": ["domoticz/out/9"],
        "living_room": ["ha/binary_sensor/living_room_motion", "zigbee2mqtt/LivingRoom air"],
        "office": ["ha/sensor/office_co2", "ha/sensor/office_temperature", "zwave/office/air"],
        "room_12": ["v3/app/devices/room-12"],
    }


@pytest.mark.parametrize(
    ("name", "room"),
    [
        ("zigbee2mqtt/Bedroom 2 air", "bedroom_2"),
        ("office/meetingroom_a/co2", "meeting_room_a"),
        ("master_bedroom_scd41_co2", "master_bedroom"),
        ("Wohnzimmer CO2", "wohnzimmer"),
        ("room_temperature", ""),
        ("label_printer", ""),
    ],
)
def test_the_room_that_a_name_mentions(name, room):
    assert room_named(name) == room


def test_the_scan_tells_of_each_sensor_once_as_it_is_heard():
    scan = Scan({})
    scan.hear("z/air", b'{"co2": 700}')
    scan.hear("z/lamp", b'{"state": "ON"}')
    assert scan.news() == ["z/air: co2 700"]
    scan.hear("z/air", b'{"co2": 710}')
    scan.hear("z/pir", b'{"occupancy": true}')
    assert scan.news() == ["z/pir: pir 1 (from occupancy)"]
    assert tomllib.loads(scan.toml()) == {"sensors": {"room": ["z/air", "z/pir"]}}
