"""The manual's way for sensors that only Home Assistant knows, from its configuration to the signal."""

import subprocess
import tomllib

import pytest
import yaml

from testbed.mosquitto import Mosquitto, Peer
from testbed.programs import Program
from testbed.stack import CORRFL, wait_for
from tests.ops.home_assistant.instance import HomeAssistant, from_the_manual

pytestmark = pytest.mark.slow

CO2 = "sensor.office_carbon_dioxide"
STATES = {
    CO2: "1200",
    "sensor.office_temperature": "70.7",
    "binary_sensor.office_motion": "on",
    "sensor.office_plug_temperature": "38.0",
    "sensor.bedroom_scd41_co2": "480",
    "light.office": "on",
}


def test_each_room_gets_its_own_co2_and_nothing_of_ours_comes_back_as_a_sensor(tmp_path, tmp_path_factory):
    def scan():
        command = [*CORRFL, "run", "--scan", "--scan-seconds", "1", "--mqtt", broker.address]
        return tomllib.loads(subprocess.check_output(command, text=True))["sensors"]

    def measured(ppm):
        """Whether Home Assistant shows our figure for a reading that it has just had."""
        home.set_state(CO2, str(ppm))
        site.move_on(1)
        return home.state("sensor.corrfl_office_co2") not in ("unavailable", "unknown", None)

    configuration = yaml.safe_load(from_the_manual("mqtt_statestream"))
    with (
        Mosquitto(tmp_path) as broker,
        Peer(broker, "ha/#") as peer,
        HomeAssistant(tmp_path_factory.mktemp("config"), broker, configuration) as home,
    ):
        for entity, state in STATES.items():
            home.set_state(entity, state)
        wait_for(lambda: peer.on("ha/sensor/bedroom_scd41_co2/state"), "the states")
        rooms = scan()
        office = [
            "ha/binary_sensor/office_motion",
            f"ha/{CO2.replace('.', '/')}",
            "ha/sensor/office_temperature",
        ]
        assert rooms == {"bedroom": ["ha/sensor/bedroom_scd41_co2"], "office": office}

        listed = ",".join(f"{room}={','.join(topics)}" for room, topics in rooms.items())
        with Program("run", tmp_path / "site", broker.address, listed) as site:
            site.up()
            readings = iter(range(1201, 1300))
            wait_for(lambda: measured(next(readings)), "the office's CO₂", every_s=0.5)
            assert 1200 < float(home.state("sensor.corrfl_office_co2")) < 1300
            home.wait_for({"binary_sensor.corrfl_office_ventilate": "on"})
            assert "is node office, with co2, pir, temperature" in site.log
            wait_for(lambda: peer.on("ha/sensor/corrfl_office_co2/state"), "our figure to come back")
            assert scan() == rooms
