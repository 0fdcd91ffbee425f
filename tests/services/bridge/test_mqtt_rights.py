"""A site and a bridge on a real Mosquitto whose ACL forbids some of their topics."""

import html
import json
import select
import shutil
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from testbed.mosquitto import ADMIN, Guarded, Mosquitto, Peer
from testbed.programs import COMMANDS, START, Program

pytestmark = pytest.mark.slow

LAB = "lab=lab/air"
SENSORS, OURS, DISCOVERY = "topic read lab/#", "topic readwrite corrfl/#", "topic write homeassistant/#"


def shows(program, *said, unsaid=()):
    """Returns once health, the log, and a site's page and metric all name the trouble, or have none."""

    def is_shown():
        status, health = program.get("healthz")
        texts, troubled = [health], {status == 503}
        if program.command == "run":
            texts.append(" ".join(html.unescape(program.get("")[1]).split()))
            troubled.add('corrfl_site_trouble{kind="mqtt"} 1' in program.get("metrics")[1])
            troubled.add(program.get("readyz")[0] == 503)
        return (
            troubled == {bool(said)}
            and all(words in text for words in said for text in [*texts, program.log])
            and not any(words in text for words in unsaid for text in texts)
        )

    program.until(is_shown, f"it to show {said or 'no trouble'}")


@pytest.mark.parametrize("command", COMMANDS)
def test_forbidden_topics_are_named_until_the_broker_loads_an_acl_that_allows_them(command, tmp_path):
    with (
        Guarded(tmp_path, SENSORS) as broker,
        Peer(broker, "#", login=ADMIN) as peer,
        Program(command, tmp_path / "it", broker.address, LAB) as program,
    ):
        shows(program.up(), "corrfl/status", "not authorized", "write corrfl/#", "write homeassistant/#")
        assert not peer.heard

        broker.reload(SENSORS, OURS)
        shows(program, "write homeassistant/#", 'discovery_prefix = ""', unsaid=["corrfl/#"])
        assert program.publishes(peer, "lab") and peer.on("corrfl/status")[-1].payload == b"online"

        broker.reload(SENSORS, OURS, DISCOVERY)
        shows(program, unsaid=["refuses"])
        assert peer.on("homeassistant/binary_sensor/+/ventilate/config")

        # One topic of figures is forbidden after it has worked, and the status still says online.
        broker.reload(SENSORS, OURS, DISCOVERY, "topic deny corrfl/+/label")
        while "corrfl/lab/label" not in program.log:
            assert program.minute < START + 2000
            program.hear(peer, {"lab/air": {"co2": 600 + program.minute % 7}})
            program.move_on(1)
        shows(program, "on corrfl/lab/label (", unsaid=["homeassistant/#"])
        assert program.stop() == 0


def test_turning_discovery_off_ends_its_trouble(tmp_path):
    with Guarded(tmp_path, SENSORS, OURS) as broker, Peer(broker, login=ADMIN) as peer:
        with Program("bridge", tmp_path / "it", broker.address, LAB) as program:
            shows(program.up(), 'discovery_prefix = ""')
            assert program.stop() == 0
        with Program("bridge", tmp_path / "it", broker.address, LAB, "--discovery-prefix", "") as program:
            assert program.up().publishes(peer, "lab")
            shows(program)
            assert "refuses" not in program.log


def test_a_refused_subscription_is_named(tmp_path):
    """Mosquitto's ACL file grants every subscription, and its dynamic security does not."""
    lib = Path(shutil.which("mosquitto") or "/usr/sbin/mosquitto").parents[1] / "lib"
    plugins = [*lib.glob("mosquitto_dynamic_security.so"), *lib.glob("*/mosquitto_dynamic_security.so")]
    if not plugins:
        pytest.skip("Mosquitto's dynamic security is not installed")
    allowed = [{"acltype": "subscribePattern", "topic": t, "allow": True} for t in ("lab/air/#", "corrfl/#")]
    rules = {
        "defaultACLAccess": {"publishClientSend": True, "publishClientReceive": True, "subscribe": False},
        "roles": [{"rolename": "site", "acls": allowed}],
        "groups": [{"groupname": "all", "roles": [{"rolename": "site"}]}],
        "anonymousGroup": "all",
    }
    (config := tmp_path / "rules.json").write_text(json.dumps(rules))
    settings = ("allow_anonymous true", f"plugin {plugins[0]}", f"plugin_opt_config_file {config}")
    with (
        Mosquitto(tmp_path, *settings) as broker,
        Peer(broker) as peer,
        Program("bridge", tmp_path / "it", broker.address, f"{LAB},lab/desk") as program,
    ):
        shows(program.up(), "subscription to lab/desk/#, so")
        assert program.publishes(peer, "lab")


@contextmanager
def strict_and_old(broker):
    """Mosquitto behind a door that speaks no MQTT 5, and ends a session that touches `corrfl/owner`."""

    class Door(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection(("127.0.0.1", broker.port)) as inner:
                other = {self.request: inner, inner: self.request}
                while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                    if b"\x00\x04MQTT\x05" in data:
                        self.request.sendall(b"\x20\x02\x00\x01")
                    if b"\x00\x04MQTT\x05" in data or b"corrfl/owner" in data:
                        return
                    other[source].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Door) as door:
        threading.Thread(target=door.serve_forever, args=[0.05]).start()
        try:
            yield f"127.0.0.1:{door.server_address[1]}"
        finally:
            door.shutdown()


def test_it_runs_on_a_broker_without_mqtt_5_that_ends_a_session_for_a_forbidden_topic(tmp_path):
    with (
        Mosquitto(tmp_path) as broker,
        Peer(broker) as peer,
        strict_and_old(broker) as address,
        Program("bridge", tmp_path / "it", address, LAB) as program,
    ):
        assert program.up().publishes(peer, "lab")
        program.until(lambda: "may be dropping all that is published" in program.log, "the warning")
        assert {message.payload for message in peer.on("corrfl/status")} == {b"online"}
        shows(program)
