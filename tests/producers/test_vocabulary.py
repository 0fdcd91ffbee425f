"""Names and units mean the same in a file and in a message."""

import subprocess
import sys

import numpy as np
import pytest

from corrfl_producers.vocabulary import exclusions
from corrfl_producers.vocabulary.headings import given_values, read_heading, read_key
from corrfl_producers.vocabulary.rivals import evidence
from corrfl_producers.vocabulary.states import is_fault, read_state, state_codes
from corrfl_producers.vocabulary.units import UnitGuess, convert_all, find_units


@pytest.mark.parametrize(
    "name, channel, unit",
    [
        ("CO₂(ppm)", "co2", "ppm"),
        ("co2__ppm", "co2", "ppm"),
        ("CO2 Level [ppm]", "co2", "ppm"),
        ("CO2_ppm_m", "co2", "ppm"),
        ("SCD30 CarbonDioxide", "co2", ""),
        ("rco2", "co2", ""),
        ("scd40_co___", "co2", ""),
        ("CO (ppm)", "co", "ppm"),
        ("co__ppm", "co", "ppm"),
        ("CO2 (mg/m3)", "co2_mg_m3", "mg/m3"),
        ("co2_max", "co2_max", ""),
        ("Temperature(°F)", "temperature", "°F"),
        ("tempF", "temperature", "°F"),
        ("Temp_C_desk", "temperature", "°C"),
        ("RH_% (%)", "humidity", "%"),
        ("atmpCompensated", "temperature", ""),
        ("Room sensor celsius", "temperature", "°C"),
        ("Fahrenheit", "temperature", "°F"),
        ("Radiator (°C)", "radiator", "°C"),
        ("Supply air temp", "supply_air_temp", ""),
        ("rel_humidity__0", "humidity", "fraction"),
        ("Atmospheric pressure(mmHg)", "pressure", "mmHg"),
        ("Sound pressure level (dBA)", "sound", "dBA"),
        ("pir_cnt", "pir", ""),
        ("occupancy", "pir", ""),
        ("occupant_presence", "pir", ""),
        ("pm02", "pm2_5", ""),
        ("tvocIndex", "voc", ""),
        ("CO2Value", "co2", ""),
        ("kantoor_kooldioxide", "co2", ""),
        ("Dioxyde de carbone", "co2", ""),
        ("co2_lager", "co2", ""),
        ("co2_ground_truth", "co2", ""),
        ("co2_monitor_iaq", "co2_monitor_iaq", ""),
        ("tempf", "temperature", "°F"),
        ("Discharge Air Temp", "discharge_air_temp", ""),
        ("fridge_temperature", "fridge_temperature", ""),
        ("motion_counter", "pir", ""),
        ("pm__2_5__m_weight_concentration", "pm2_5", ""),
        ("voc_h2_raw", "h2_raw", ""),
        ("Fan speed", "fan_speed", ""),
        ("tf_co2", "temperature", ""),
        ("Pm25 Co2", "pm2_5", ""),
        ("gw2000_humi_co2", "humidity", ""),
        ("pm25_co2", "pm2_5", ""),
        ("pm4_co2", "pm4", ""),
        ("pm25_RealAQI_co2", "pm25_aqi", ""),
        ("tempinf", "temperature", "°F"),
        ("pm_in_temp_aqin", "temperature", ""),
        ("tC", "temperature", "°C"),
        ("temperature:0 tF", "temperature", "°F"),
        ("High Inside Temp - °C", "high_inside_temp", "°C"),
        ("CO2 Lo", "co2_lo", ""),
        ("peak_co2", "peak_co2", ""),
        ("high_school_co2", "co2", ""),
        ("CO2 15 min avg", "co2", ""),
        ("radon_24h", "radon", ""),
        ("SwitchBot Meter Temperature", "temperature", ""),
        ("plug_ds18b20_temperature", "temperature", ""),
        ("shellyplusht_temperature", "temperature", ""),
        ("Motion_sensor_status", "pir", ""),
    ],
)
def test_usual_names_are_recognised_and_look_alikes_are_not(name, channel, unit):
    heading = read_heading(name)
    assert (heading.channel, heading.unit, heading.left_out) == (channel, unit, "")


LEFT_OUT = {
    exclusions.DIAGNOSTIC: "co2_meter_battery co2_sensor_uptime linkquality wifi_signal co2_status"
    " co2_ampel_brightness co2_adc",
    exclusions.CHIP_TEMPERATURE: "internal_temperature esp_temperature device_temperature ESP32.Temperature",
    exclusions.RELAY_TEMPERATURE: "switch:0.temperature.tC shellyplus1pm_a8032ab_temperature plug_temperature"
    " fan_relay_temp",
    exclusions.OVER_HOURS: "co2_24h pm25_24h_co2 co2in_24h co2_in_24h_aqin CO2_8h_TWA daily_max_co2"
    " co2Avg24h",
    exclusions.SETTING: "co2_setpoint temperature_calibration occupancy_timeout color_temp TempUnit"
    " CO2Setpoint CO2DamperCmd",
    exclusions.ESTIMATED_CO2: "eCO2 co2-ccs811 sgp30_co2 bme680_co2_equivalent co2_est eco_",
    exclusions.GRID_CO2: "electricity_maps_co2_intensity CO2(gCO2eq/kWh) co2_emissions",
    exclusions.OUTDOOR_AIR: "outdoor_co2 temp_out OutsideHumidity OAT aussentemperatur"
    " openweathermap_humidity",
    exclusions.HEAD_COUNT: "subject_count Room_Occupancy_Count number_of_people occupant_count Personen",
    exclusions.COMPUTED: "S5_CO2_Slope HumidityRatio predicted_co2 co2_next co2_lag5 co2_t+15",
}


@pytest.mark.parametrize("why, name", [(why, n) for why, names in LEFT_OUT.items() for n in names.split()])
def test_what_is_not_the_rooms_air_is_left_out_with_the_reason(why, name):
    assert read_heading(name).left_out == read_key(name).left_out == why


def test_devices_give_only_known_quantities():
    assert read_key("fan_speed").left_out == read_key("co2_max").left_out == exclusions.UNKNOWN
    assert read_key("office_co2").is_known and not read_key("office_co2", prefixed=False).is_known
    assert read_key("SCD30 CarbonDioxide", prefixed=False).is_known


@pytest.mark.parametrize(
    "name",
    [
        *("Carbon_dioxide_CO_level", "Carbon dioxide (CO₂) level", "carbon_dioxide_co2_level"),
        *("co2_1h", "co2_mean_15min", "CO2 (5 min average)", "CO2 Mittelwert", "co2_moving_avg", "co2_ema10"),
    ],
)
def test_a_mean_or_a_second_spelling_names_no_device(name):
    assert (read_heading(name).channel, read_heading(name).owner) == ("co2", "")


def test_a_class_or_a_height_is_no_period():
    assert [read_heading(name).owner for name in ("co2_2d", "co2_2m", "5h_co2")] == ["2d", "2m", "5h"]


def test_motion_sensors_have_words_of_their_own():
    nobody = ["normal", "No Motion", "NO_MOTION", "not detected", "untriggered", "none", "Unocc", "idle"]
    assert {read_state(word, "pir") for word in nobody} == {0}
    assert {read_state(word, "pir") for word in ("trigger", "Motion detected", "small_move", "Occ")} == {1}
    assert read_state("normal", "co2") is read_state("None", "pir") is read_state("dim", "pir") is None


def test_a_vendors_codes_hold_only_for_its_devices():
    assert state_codes("occupancy", ["decoded_payload.vdd", "occupancy"]) == {2: 1}
    assert not state_codes("occupancy", ["battery", "occupancy"]) and not state_codes("co2", ["vdd"])


def test_a_fault_is_told_from_an_alarm():
    assert all(map(is_fault, ["{down,stale}", "{null}", "BadCommFailure", "Out of Service", "no-sensor"]))
    good = ["{ok}", "{alarm,unackedAlarm}", "no-fault-detected", "No Error", "Good", "fault=false", ""]
    assert not any(map(is_fault, good))


def test_a_relay_is_known_by_its_name_or_by_what_else_it_sends():
    assert exclusions.is_relay("shellies/relay-fan") and not exclusions.is_relay("shellyht-office")
    assert exclusions.switches_power(["temperature", "relay/0"])
    assert not exclusions.switches_power(["temperature", "power_outage_count"])
    assert not exclusions.switches_power(["temperature", "humidity", "power"])


def test_occupancy_over_one_is_a_head_count():
    assert given_values(read_key("occupancy"), [0, 1]).channel == "pir"
    assert given_values(read_key("occupancy"), [0, 4]).left_out == exclusions.HEAD_COUNT


@pytest.mark.parametrize(
    "rivals, winners",
    [
        ({"a_co2": [2, 3], "z_co2": [700, 710]}, ["z_co2"]),
        ({"co2_sensor_loop": [300], "office_co2": [900]}, ["office_co2"]),
        ({"co2_1": [700], "co2_door": [900]}, ["co2_1", "co2_door"]),
        ({"co2": [400], "scd40_co2": [900]}, ["scd40_co2"]),
        ({"scd40_co2_avg": [610], "co2_raw": [600]}, ["co2_raw"]),
        ({"tempin": [21.0], "tf_co2": [22.4]}, ["tf_co2"]),
        ({"CO2 corrected": [610], "CO2 raw": [600]}, ["CO2 corrected"]),
        (
            {"bmp280_temperature": [24], "scd40_temperature": [23], "sht31_temperature": [21]},
            ["sht31_temperature"],
        ),
        ({"dry_bulb_temp": [8], "zone_temp": [21]}, ["zone_temp"]),
        ({"illuminance": [20000], "illuminance_lux": [100]}, ["illuminance_lux"]),
        ({"co2": [712], "co2_percent": [0.07]}, ["co2"]),
        ({"tempc": [21.3], "tempf": [70.3]}, ["tempc"]),
        ({"presence": [1], "occupancy": [0]}, ["occupancy"]),
        ({"door_co2": [700], "window_co2": [600]}, ["door_co2", "window_co2"]),
    ],
)
def test_rivals_are_ranked_by_evidence(rivals, winners):
    weighed = {name: evidence(read_key(name), values) for name, values in rivals.items()}
    assert [name for name, weight in weighed.items() if weight == max(weighed.values())] == winners


NAN = float("nan")


@pytest.mark.parametrize(
    "quantity, stated, values, live, whole",
    [
        ("temperature", "", [85] * 20 + [21.5], [NAN] * 20 + [21.5], [85] * 20 + [21.5]),
        ("temperature", "", [68, 85, 68], [20, 29.444444, 20], None),
        ("temperature", "", [20] * 3 + [68] * 4, [20] * 3 + [NAN, NAN, 20, 20], [20] * 7),
        ("temperature", "°C", [20] * 3 + [68] * 4, [20] * 3 + [NAN, NAN, 20, 20], [20] * 7),
        ("temperature", "", [104, 20, 21, 22], [40, NAN, NAN, 22], [104, 20, 21, 22]),
        ("temperature", "", [20, 20, 20, 99, 20], [20, 20, 20, NAN, 20], [20, 20, 20, 99, 20]),
        ("temperature", "", list(range(20, 60)), list(range(20, 60)), None),
        (
            "temperature",
            "",
            [44, 48, 52] + [53] * 20,
            [44, 48, 52] + [53] * 15 + [11.666667] * 5,
            [6.666667, 8.888889, 11.111111] + [11.666667] * 20,
        ),
        ("temperature", "°F", [41] * 4, [5] * 4, None),
        ("humidity", "", [40] * 3 + [1] * 30, [40] * 3 + [NAN] * 30, [40] * 3 + [1] * 30),
        ("pressure", "", [101300] * 3 + [1013] * 3, [1013] * 3 + [NAN, NAN, 1013], [1013] * 6),
        ("co2", "%", [0.1], [1000], None),
    ],
)
def test_a_unit_is_checked_again_at_every_value(quantity, stated, values, live, whole):
    guess, history = UnitGuess(quantity, stated), np.array(values, float)
    np.testing.assert_allclose([guess.take(value) for value in values], live)
    converted = convert_all(quantity, find_units(quantity, stated, history), history)
    np.testing.assert_allclose(converted, whole or live)


def test_vocabulary_needs_no_table_library():
    names = ("headings", "rivals", "units", "states")
    imports = "; ".join(f"import corrfl_producers.vocabulary.{name}" for name in names)
    check = f"{imports}; import sys; assert not {{'pandas', 'pyarrow'}} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
