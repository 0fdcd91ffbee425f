"""Two sites or bridges on one real Mosquitto."""

import json
import signal
import socket
import tomllib

import pytest

from corrfl_producers.mqtt.scan import Scan
from testbed.mosquitto import ADMIN, Guarded, Mosquitto, Peer
from testbed.programs import COMMANDS, Program
from testbed.stack import wait_for

pytestmark = pytest.mark.slow

LAB, HALL = "lab=lab/air", "hall=hall/air"


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as running:
        yield running


@pytest.fixture
def peer(broker):
    with Peer(broker, "#") as listening:
        yield listening


def statuses(peer, prefix="corrfl"):
    return [message.payload.decode() for message in peer.on(f"{prefix}/status")]


def evictions(broker):
    return broker.child.log.read_text().count("already connected")


@pytest.mark.parametrize(("command", "other"), [COMMANDS, COMMANDS[::-1]])
def test_the_second_is_refused_with_the_cause_and_its_cure_works(command, other, broker, peer, tmp_path):
    with Program(command, tmp_path / "first", broker.address, LAB) as first:
        first.up()
        for kind, sensors in ((command, LAB), (other, HALL)):
            with Program(kind, tmp_path / kind, broker.address, sensors) as second:
                assert second.process.wait(120) == 2
            said = " ".join(second.log.split())
            assert all(words in said for words in (socket.gethostname(), "with lab", "own --mqtt-prefix"))
        assert first.log.count("asked for this one's --mqtt-prefix") == 2
        assert not [message for message in peer.on("homeassistant/#") if "hall" in message.topic]

        with Program(command, tmp_path / command, broker.address, LAB, "--mqtt-prefix", "east") as second:
            assert second.up().publishes(peer, "lab", "east") and second.stop() == 0
        assert all(message.payload for message in peer.on("homeassistant/#")), (
            "it cleared the first's entities"
        )
        assert first.publishes(peer, "lab")
        assert (statuses(peer), statuses(peer, "east")) == (["online"], ["online", "offline"])
        assert not evictions(broker)

    scan = Scan({})
    for message in peer.heard:
        scan.hear(message.topic, message.payload)
    assert tomllib.loads(scan.toml())["sensors"] == {"lab": ["lab/air"]}


@pytest.mark.parametrize("command", COMMANDS)
def test_its_own_ghost_neither_keeps_it_out_nor_leaves_it_offline(command, broker, peer, tmp_path):
    with Program(command, tmp_path / "killed", broker.address, LAB) as killed:
        killed.up()
    with killed as ghost, Program(command, tmp_path / "again", broker.address, LAB) as again:
        # As after a power cut, the broker still has the connection, and nothing answers on it.
        again.process.send_signal(signal.SIGSTOP)
        ghost.up().process.send_signal(signal.SIGSTOP)
        again.process.send_signal(signal.SIGCONT)
        assert again.up().publishes(peer, "lab")
        assert statuses(peer) == ["online", "offline", "online", "online"]
        ghost.process.kill()
        again.until(lambda: statuses(peer)[4:] == ["offline", "online"], "the late will to be put right")
        assert again.stop() == 0
        wait_for(lambda: statuses(peer)[6:] == ["offline"], "its goodbye")


@pytest.mark.parametrize("command", COMMANDS)
def test_one_that_got_in_while_the_first_was_busy_leaves_without_a_trace_in_the_status(
    command, broker, peer, tmp_path
):
    with Program(command, tmp_path / "first", broker.address, LAB) as first:
        first.up().process.send_signal(signal.SIGSTOP)
        with Program(command, tmp_path / "second", broker.address, LAB) as second:
            second.up()
            first.process.send_signal(signal.SIGCONT)
            assert second.process.wait(60) == 2 and "own --mqtt-prefix" in " ".join(second.log.split())
        assert first.publishes(peer, "lab")
        assert set(statuses(peer)) == {"online"} and not evictions(broker)


def test_one_that_has_long_waited_for_the_broker_is_still_the_second(broker, tmp_path):
    broker.__exit__()
    with Program("bridge", tmp_path / "waiting", broker.address, HALL) as waiting:
        waiting.until(lambda: "Waiting for the MQTT broker" in waiting.log, "it to wait")
        waiting.process.send_signal(signal.SIGSTOP)
        broker.__enter__()
        with Program("bridge", tmp_path / "running", broker.address, LAB) as running, Peer(broker) as peer:
            running.up()
            waiting.process.send_signal(signal.SIGCONT)
            assert waiting.process.wait(60) == 2 and running.publishes(peer, "lab")


def test_what_is_not_a_live_claim_ends_nobody(broker, peer, tmp_path):
    stale = {"id": "gone", "machine": "attic", "rooms": ["lab"], "age_s": 1e6}
    peer.say("corrfl/owner", json.dumps(stale), retain=True)
    with Program("bridge", tmp_path / "only", broker.address, LAB) as only:
        only.up()
        for payload in ("", b"\xff", "[]", json.dumps(stale | {"age_s": float("inf")})):
            peer.say("corrfl/owner", payload)
        assert only.publishes(peer, "lab")


@pytest.mark.parametrize("command", COMMANDS)
def test_two_that_may_only_write_coexist_and_say_that_they_cannot_check(command, tmp_path):
    acl = ("topic read +/air", "topic write corrfl/#", "topic write homeassistant/#")
    with (
        Guarded(tmp_path, *acl) as broker,
        Peer(broker, login=ADMIN) as peer,
        Program(command, tmp_path / "first", broker.address, LAB) as first,
        Program(command, tmp_path / "second", broker.address, LAB) as second,
    ):
        first.up(), second.up()
        assert second.stop() == 0
        first.until(lambda: "offline" in statuses(peer) and statuses(peer)[-1] == "online", "its status")
        assert first.publishes(peer, "lab") and not evictions(broker)
        first.until(lambda: "read and write corrfl/#" in first.log, "the advice")
        assert first.get("healthz")[0] == 200 and "refuses" not in first.log
