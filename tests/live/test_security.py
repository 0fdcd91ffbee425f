"""A broker with TLS, logins and an authorizer, and services with only the rights that the docs list."""

import asyncio
import subprocess
from pathlib import Path

import pytest
from aiokafka.protocol.admin import CreateAclsRequest

from corrfl_schemas import topics
from corrfl_schemas.errors import InputError
from corrfl_stream.demo.processes import free_ports, stop
from corrfl_stream.services.kafka import clients
from corrfl_stream.settings.network import Kafka
from corrfl_stream.settings.section import flags
from tests.building.bridged import Building
from tests.building.mosquitto import Mosquitto, Peer
from tests.live.stack import CORRFL, Cluster, make_again, messages, metric, records, wait_for

pytestmark = pytest.mark.slow

PASSWORD = "correct-horse-battery"
TOPIC, GROUP, TRANSACTIONAL_ID = 2, 3, 5
LITERAL, PREFIXED = 3, 4
READ, WRITE, DESCRIBE, ALLOW = 3, 4, 8, 3


def documented_rights():
    page = (Path(__file__).parents[2] / "docs" / "security.md").read_text("utf-8").partition("| User |")[2]
    for row in page.split("\n\n")[0].splitlines()[2:]:
        user, *cells = (cell.strip() for cell in row.split("|")[1:-1])
        reads, writes, groups, ids = (cell.split(", ") if cell else [] for cell in cells)
        yield user, TOPIC, "corrfl.", PREFIXED, DESCRIBE
        yield from ((user, TOPIC, f"corrfl.{topic}", LITERAL, READ) for topic in reads)
        yield from ((user, TOPIC, f"corrfl.{topic}", LITERAL, WRITE) for topic in writes)
        yield from ((user, GROUP, group, PREFIXED, READ) for group in groups)
        yield from ((user, TRANSACTIONAL_ID, name, PREFIXED, WRITE) for name in ids)


async def grant(kafka):
    async with clients.admin(kafka) as admin:
        for user, kind, name, pattern, operation in documented_rights():
            await admin._send_request(
                CreateAclsRequest(kind, name, pattern, f"User:{user}", "*", operation, ALLOW)
            )


def certificate(folder, name):
    """Self-signed. Returns the file that holds it and its key."""
    make = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
    files = key, signed = folder / f"{name}.key", folder / f"{name}.crt"
    subprocess.run([*make.split(), "-keyout", key, "-out", signed], check=True, capture_output=True)
    (both := folder / f"{name}.pem").write_text("".join(file.read_text() for file in files))
    return both


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """The cluster, whose own listener stays open for the test to look through, and a maker of logins."""
    folder = tmp_path_factory.mktemp("secured")
    for name in ("kafka", "monitor", "referee"):
        certificate(folder, name)
    trusted = "".join((folder / f"{name}.crt").read_text() for name in ("monitor", "referee"))
    (folder / "trusted.pem").write_text(trusted)
    (folder / "password").write_text(PASSWORD + "\n")
    sasl_port, certificate_port = free_ports(0, 0)
    users = {right[0] for right in documented_rights()}
    module = "org.apache.kafka.common.security.{}LoginModule required{};"
    plain_users = "".join(f' user_{user}="{PASSWORD}"' for user in users)
    protocols = "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,SSL:SSL"
    properties = {
        "listener.security.protocol.map": protocols,
        "sasl.enabled.mechanisms": "SCRAM-SHA-512,PLAIN",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": module.format("scram.Scram", ""),
        "listener.name.sasl_ssl.plain.sasl.jaas.config": module.format("plain.Plain", plain_users),
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(folder / "kafka.pem"),
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": str(folder / "trusted.pem"),
        "ssl.client.auth": "required",
        "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    scram_users = [f"--add-scram=SCRAM-SHA-512=[name={user},password={PASSWORD}]" for user in users]
    cluster = Cluster(folder, properties=properties, format_options=scram_users)
    file = folder / "server.properties"
    more = f"SASL_SSL://127.0.0.1:{sasl_port},SSL://127.0.0.1:{certificate_port}"
    file.write_text(file.read_text().replace("listeners=PLAINTEXT", f"listeners={more},PLAINTEXT"))

    def login(user, **settings):
        way = {"bootstrap": f"127.0.0.1:{certificate_port}"}
        if "tls_cert_file" not in settings:
            way = {"bootstrap": f"127.0.0.1:{sasl_port}", "sasl_username": user}
        return Kafka(**way | {"tls_ca_file": folder / "kafka.crt"} | settings)

    with cluster:
        asyncio.run(grant(cluster.kafka))
        yield cluster, login


def test_every_service_works_with_the_documented_rights_and_logs_no_secret(secured, monkeypatch, tiny_data):
    cluster, login = secured
    folder = cluster.folder
    from_file = {"sasl_password_file": folder / "password"}
    monkeypatch.setenv("CORRFL_SASL_PASSWORD", PASSWORD)
    cluster.start("worker", "worker", *flags(login("worker")))
    cluster.start("trainer", "trainer", *flags(login("trainer", sasl_mechanism="PLAIN")))
    cluster.start("monitor", "monitor", *flags(login("monitor", sasl_mechanism="PLAIN")))
    monkeypatch.delenv("CORRFL_SASL_PASSWORD")
    apart = login("referee", tls_cert_file=folder / "referee.crt", tls_key_file=folder / "referee.key")
    cluster.start("referee", "referee", tiny_data, *flags(apart))
    cluster.ready()
    schedule = ["--speed", "max", "--outage", "m3"]
    cluster.start("replay", "replay", tiny_data, *schedule, *flags(login("replay", **from_file)))

    def scored(name):
        return metric(f"{cluster.url(name)}/metrics", "corrfl_mae_ppm", group="m3", model="published")

    wait_for(lambda: scored("monitor"), "a scored outage")
    for topic in (topics.ROOM_FORECASTS, topics.OUTLOOK):
        wait_for(lambda topic=topic: records(cluster.kafka, topic), topic, every_s=0.5)
    stop([cluster.services.pop("monitor")], 10)
    cluster.start("second", "monitor", *flags(login("monitor", tls_cert_file=folder / "monitor.pem")))
    wait_for(lambda: scored("second"), "the same from a monitor with a certificate")

    # Each role reads this topic, and has an event to write once it is new.
    stop([cluster.services.pop("replay")], 10)
    asyncio.run(make_again(cluster.kafka, topics.CONTROL))
    wait_for(
        lambda: (
            len({e.detail for e in messages(cluster.kafka, topics.EVENTS) if e.kind == "input_lost"}) == 5
        ),
        "an event from each role",
        every_s=0.5,
    )
    assert [name for name, service in cluster.services.items() if service.status is not None] == []
    assert not any(PASSWORD in log.read_text() for log in folder.glob("*.log"))
    stop(cluster.services.values(), 0)


def test_the_bridge_works_with_the_documented_rights(secured, tmp_path):
    cluster, login = secured
    kafka = login("bridge", sasl_password=PASSWORD)
    with Mosquitto(tmp_path) as broker, Peer(broker) as peer:
        for sensors in ("lab=air,pir", "lab=air"):
            with Building(sensors, broker, kafka, tmp_path) as building:
                building.pass_minute(peer, {"air": "{"})
                building.pass_minute(peer, {"air": {"co2": 613}})
                wait_for(lambda: not building.bridge.store.minutes, "Kafka to take it all")
    for topic in (topics.READINGS, topics.LABELS, topics.DEAD_LETTERS, topics.CONTROL):
        assert any(record.key.startswith(b"lab") for record in records(cluster.kafka, topic)), topic


@pytest.mark.parametrize(
    ("user", "settings", "says"),
    [
        ("worker", {"sasl_password": "wrong-horse"}, "the password"),
        ("worker", {"sasl_password": "wrong-horse", "sasl_mechanism": "PLAIN"}, "the password"),
        ("worker", {"sasl_mechanism": "SCRAM-SHA-256"}, "another --sasl-mechanism"),
        ("worker", {"tls_ca_file": None}, "--tls-ca-file"),
        ("monitor", {}, "denied access"),
    ],
)
def test_a_refused_login_ends_the_wait_with_one_message_and_no_secret(
    secured, monkeypatch, user, settings, says
):
    kafka = Kafka(**secured[1](user, **settings).model_dump(exclude_none=True))
    monkeypatch.setenv("CORRFL_SASL_PASSWORD", password := settings.get("sasl_password", PASSWORD))
    done = subprocess.run([*CORRFL, "worker", *flags(kafka)], capture_output=True, text=True, timeout=90)
    assert done.returncode == 2
    assert says in done.stderr
    assert password not in done.stderr
    assert "Traceback" not in done.stderr


def test_a_topic_that_an_upgrade_adds_is_created_by_whoever_may(secured, monkeypatch):
    cluster, login = secured
    monkeypatch.setitem(topics.CONFIGS, "corrfl.later", {"retention.ms": "60000", "segment.bytes": "1"})
    with pytest.raises(InputError, match=r"would not create corrfl\.later.*`corrfl topics`"):
        asyncio.run(clients.prepare_topics(login("worker", sasl_password=PASSWORD)))
    # The broker refuses segments of that size, as hosted ones refuse others.
    assert asyncio.run(clients.even_out(cluster.kafka)) == 1
    assert asyncio.run(clients.prepare_topics(login("worker", sasl_password=PASSWORD))) == 1
