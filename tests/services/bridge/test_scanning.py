"""`--scan` against a real broker, and the manual's way of bringing The Things Stack's uplinks to one."""

import os
import re
import signal
import subprocess
import tomllib

import pytest

from corrfl_stream.services.bridge import scanning
from corrfl_stream.services.bridge.settings import Mqtt, Sensors
from testbed import ROOT
from testbed.mosquitto import Mosquitto, Peer
from testbed.mqtt_room import Office
from testbed.stack import CORRFL, wait_for

UPLINK = '{"uplink_message": {"decoded_payload": {"co2": 700}}}'


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_it_shows_what_it_hears_outlasts_the_broker_and_writes_its_list_when_stopped(stop, tmp_path):
    def is_shown(room):
        with Peer(broker) as peer:
            peer.say(f"v3/app/devices/{room}/up", UPLINK, retain=True)
        wait_for(lambda: f"v3/app/devices/{room}: co2 700" in shown.read_text(), room, every_s=0.05)

    broker, shown = Mosquitto(tmp_path), tmp_path / "stderr"
    keyboard, terminal = os.openpty()
    with broker, shown.open("w") as stderr, open(keyboard), open(terminal) as stdin:
        command = [*CORRFL, "run", "--scan", "--mqtt", broker.address]
        with subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE, stderr=stderr, text=True) as scan:
            try:
                is_shown("office")
                broker.__exit__()
                broker.__enter__()
                is_shown("lab")
                scan.send_signal(stop)
                written = scan.communicate(timeout=30)[0]
            finally:
                scan.kill()
    assert scan.returncode == 0 and "until you press Ctrl-C" in shown.read_text()
    assert tomllib.loads(written)["sensors"] == {
        room: [f"v3/app/devices/{room}"] for room in ("lab", "office")
    }


def test_without_a_terminal_it_ends_by_itself(tmp_path, monkeypatch, capfd):
    """`capfd` leaves the process no terminal."""
    monkeypatch.setattr(scanning, "UNATTENDED_S", 1)
    with Mosquitto(tmp_path) as broker:
        with Peer(broker) as peer:
            peer.say("v3/app/devices/air/up", UPLINK, retain=True)
        scanning.print_scan(Sensors(), Mqtt(mqtt=broker.address), None)
    written, shown = capfd.readouterr()
    assert tomllib.loads(written)["sensors"] == {"room": ["v3/app/devices/air"]}
    assert "Listening for 1 s" in shown


def test_the_manuals_bridge_brings_uplinks_in_and_sends_nothing_back(tmp_path):
    """A second Mosquitto stands in for The Things Stack, on loopback and so without TLS."""
    (lines,) = re.findall(r"```\n(connection .*?)```", (ROOT / "docs/sensors.md").read_text(), re.DOTALL)
    (tmp_path / "far").mkdir()
    office, uplink = Office("v3/my-app@ttn/devices/air"), "v3/my-app@ttn/devices/air/up"
    with Mosquitto(tmp_path / "far") as far, Peer(far, "#") as things:
        lines, count = re.subn(r"(?m)^address .*", f"address {far.address}", lines)
        assert count == 1
        settings = [line for line in lines.splitlines() if not line.startswith("bridge_capath")]
        with (
            Mosquitto(tmp_path, "allow_anonymous true", *settings) as near,
            Peer(near, *office.gateway.wiring.subscriptions) as site,
        ):
            wait_for(lambda: things.say(uplink, UPLINK) or site.heard, "an uplink", every_s=0.05)
            site.say("corrfl/office/outlook", "{}")
            things.say(uplink, last := UPLINK.replace("700", "710"))
            wait_for(lambda: site.heard[-1].payload == last.encode(), "the next uplink", every_s=0.01)
    assert {message.topic for message in things.heard} == {uplink}
    office.say(site.heard[-1].topic, site.heard[-1].payload)
    office.wait()
    assert office.labels == {0: 710}
