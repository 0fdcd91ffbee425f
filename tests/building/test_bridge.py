"""The bridge between real Mosquitto and real Kafka."""

import json
import subprocess
import tomllib
from contextlib import contextmanager

import numpy as np
import pytest

from corrfl_schemas import topics
from corrfl_schemas.fields import to_iso
from corrfl_schemas.weights import Kind, WeightsRecord
from corrfl_stream.cli.app import app
from corrfl_stream.demo.processes import stop
from corrfl_stream.node import Node
from tests.building.bridged import START, Building
from tests.building.mosquitto import Mosquitto, Peer
from tests.live.stack import CORRFL, Cluster, messages, wait_for

LEARNING = ["--mdf", "1", "--warmup", "1h"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("kafka")) as running:
        yield running


def office_at(minute):
    """People come and go every 20 minutes. The motion sensors speak only then."""
    co2 = 800 - 300 * np.cos(np.pi * minute / 20)
    said = {
        "zigbee2mqtt/office_air": {"co2": round(co2), "linkquality": 80},
        "climate/sensor/bme280_temperature/state": f"{20 + co2 / 400:.1f}",
        "climate/sensor/bme280_humidity/state": f"{30 + co2 / 100:.1f}",
    }
    if minute % 20 == 0:
        said |= {f"zigbee2mqtt/office_pir{n}": {"occupancy": minute % 40 == 0} for n in (1, 2)}
    return said


@pytest.mark.slow
def test_motion_sensors_fail_while_co2_goes_on_and_their_rebuilt_model_arrives_over_mqtt(cluster, tmp_path):
    cluster.start("worker", "worker", *LEARNING)
    cluster.start("trainer", "trainer", *LEARNING)
    cluster.ready()
    with (
        Mosquitto(tmp_path) as broker,
        Peer(broker) as peer,
        Building("office=zigbee2mqtt/office_*,climate", broker, cluster.kafka, tmp_path) as building,
    ):
        for minute in range(520):
            building.pass_minute(peer, office_at(minute))
        building.pass_minute(peer, {f"zigbee2mqtt/office_pir{n}/availability": "offline" for n in (1, 2)})
        for minute in range(521, 580):
            building.pass_minute(peer, {t: m for t, m in office_at(minute).items() if "pir" not in t})

        def newest_forecast():
            forecasts = [json.loads(m.payload) for m in peer.on("corrfl/office/forecast")]
            return next((f for f in forecasts if f["time"] == to_iso(START + 579)), None)

        forecast = wait_for(newest_forecast, "the last minute's forecast")
        roster = json.loads(peer.on("corrfl/office/roster")[-1].payload)
        (motion,) = [name for name, group in roster["groups"].items() if group["channels"] == ["pir"]]
        assert list(roster["groups"][motion]["nodes"]) == ["office_pir1", "office_pir2"]
        assert set(forecast["sources"]) == roster["groups"].keys() - {motion}

        def models(listener):
            heard = listener.on(f"corrfl/office/models/{motion}/+")
            return [WeightsRecord.parse(f"office/{motion}/".encode(), m.payload) for m in heard]

        wait_for(lambda: any(m.time == START + 576 for m in models(peer)), "the last rebuilt model")
        with Peer(broker, "corrfl/#") as newcomer:
            wait_for(lambda: len(models(newcomer)) == 2, "the retained key frame and change")
            key, change = sorted(models(newcomer), key=lambda record: record.seq)
            assert (key.kind, change.kind, change.base) == (Kind.REBUILT, Kind.REBUILT, key.seq)
            assert change.packed.numbers().any(), "the model must have moved on from the frozen weights"
            assert not newcomer.on("corrfl/office/forecast"), "an old forecast must not be served as new"

    stop([cluster.services.pop("worker"), cluster.services.pop("trainer")], 10)
    where = ["--bootstrap", cluster.kafka.bootstrap, "--out", str(tmp_path)]
    app(["export", "--node", "office_pir1", *where, *LEARNING], standalone_mode=False)
    node = Node.load(tmp_path / "office" / "office_pir1.safetensors")
    for message in newcomer.heard + peer.on("corrfl/office/label")[-1:]:
        node.receive(message.topic, message.payload)
    node.forecast((START + 584) * 60, {"pir": 1})
    assert np.array_equal(node.weights, key.packed.numbers() + change.packed.numbers())

    events = [(e.kind, e.group, e.time - START) for e in messages(cluster.kafka, topics.EVENTS)]
    assert events == [("group_missing", motion, 520)]
    assert not messages(cluster.kafka, topics.DEAD_LETTERS)


@pytest.mark.slow
def test_no_reading_is_lost_when_kafka_and_then_mosquitto_restart(cluster, tmp_path):
    with Mosquitto(tmp_path) as broker, Building("lab=lab-air", broker, cluster.kafka, tmp_path) as building:

        def measure(peer, minutes):
            for minute in minutes:
                building.pass_minute(peer, {"lab-air/sensor/co2/state": str(500 + minute)})

        with Peer(broker) as peer:
            measure(peer, range(10))
            wait_for(lambda: not building.bridge.store.minutes, "Kafka to take the first minutes")
            stop([cluster.broker], 0)
            measure(peer, range(10, 30))
            wait_for(lambda: b"529" in b"".join(m.payload for m in peer.on("corrfl/lab/label")), "the label")
        broker.__exit__()
        broker.__enter__()
        with Peer(broker, "corrfl/status", "homeassistant/#") as peer:
            wait_for(lambda: len(peer.heard) == 10, "the status and discovery, which Mosquitto forgot")
            measure(peer, range(30, 40))
        assert building.bridge.store.minutes >= 29
        cluster.broker.start()
        wait_for(lambda: not building.bridge.store.minutes, "Kafka to take the rest")

    readings = {r.time - START: r.values for r in messages(cluster.kafka, topics.READINGS) if r.room == "lab"}
    assert readings == {minute: {"co2": 500 + minute} for minute in range(40)}


@contextmanager
def guarded_mosquitto(folder):
    key, certificate, users = folder / "key.pem", folder / "ca.pem", folder / "users"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    broker = Mosquitto(folder, f"certfile {certificate}", f"keyfile {key}", f"password_file {users}")
    subprocess.run(["mosquitto_passwd", "-c", "-b", users, "bridge", "open sesame"], check=True)
    with broker, Peer(broker, "#", login=("bridge", "open sesame"), ca_file=certificate) as peer:
        yield broker, peer, certificate


@pytest.mark.slow
def test_from_a_scan_to_home_assistant_over_tls_with_a_password(cluster, tmp_path, monkeypatch):
    def corrfl(*arguments):
        return subprocess.run([*CORRFL, *map(str, arguments)], capture_output=True, text=True, timeout=60)

    with guarded_mosquitto(tmp_path) as (broker, peer, certificate):
        peer.say("zigbee2mqtt/air", '{"co2": 612, "battery": 90}', retain=True)
        peer.say("zigbee2mqtt/lamp", '{"state": "ON"}', retain=True)
        peer.say("hall/binary_sensor/motion/state", "OFF", retain=True)
        access = ["--mqtt", broker.address, "--mqtt-username", "bridge", "--mqtt-ca-file", certificate]

        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
        monkeypatch.setenv("CORRFL_MQTT_PASSWORD", "open barley")
        refused = corrfl("bridge", "--sensors", "room=hall", "--bootstrap", cluster.kafka.bootstrap, *access)
        assert refused.returncode == 2
        assert "--mqtt-username" in refused.stderr and "barley" not in refused.stderr

        (tmp_path / "password").write_text("open sesame\n")
        access += ["--mqtt-password-file", tmp_path / "password"]
        scanned = corrfl("bridge", "--scan", "--scan-seconds", "1", *access).stdout
        assert tomllib.loads(scanned) == {"sensors": {"room": ["hall", "zigbee2mqtt/air"]}}

        (tmp_path / "bridge.toml").write_text(scanned)
        bridge = cluster.start("bridge", "bridge", "--config", tmp_path / "bridge.toml", *access)
        cluster.ready("bridge")
        found = wait_for(lambda: peer.on("homeassistant/sensor/+/forecast/config"), "discovery")
        sensor = json.loads(found[0].payload)
        assert (sensor["state_topic"], sensor["device_class"]) == ("corrfl/room/forecast", "carbon_dioxide")
        stop([bridge], 10)
        wait_for(lambda: len(peer.on(sensor["availability_topic"])) == 2, "the bridge's goodbye")
        assert [m.payload for m in peer.on(sensor["availability_topic"])] == [b"online", b"offline"]
        assert bridge.status == 0 and "sesame" not in bridge.log.read_text()
