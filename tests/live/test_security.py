"""A broker with TLS, SCRAM and an authorizer, and services with only the rights that the docs list."""

import asyncio
import subprocess
from pathlib import Path

import pytest
from aiokafka.protocol.admin import CreateAclsRequest

from corrfl_schemas import topics
from corrfl_stream.demo.processes import free_ports
from corrfl_stream.services.kafka import clients
from tests.live.stack import CORRFL, Cluster, messages, metric, wait_for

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


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    """The cluster, whose own listener stays open for the test to look through, and a maker of login flags."""
    folder = tmp_path_factory.mktemp("secured")
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=kafka -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*make.split(), "-keyout", "key.pem", "-out", "ca.pem"], cwd=folder, check=True, capture_output=True
    )
    (folder / "both.pem").write_text((folder / "key.pem").read_text() + (folder / "ca.pem").read_text())
    (folder / "password").write_text(PASSWORD + "\n")
    (port,) = free_ports(0)
    scram = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
    properties = {
        "sasl.enabled.mechanisms": "SCRAM-SHA-512",
        "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": scram,
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": str(folder / "both.pem"),
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    }
    users = [
        f"--add-scram=SCRAM-SHA-512=[name={u},password={PASSWORD}]"
        for u in {r[0] for r in documented_rights()}
    ]
    cluster = Cluster(folder, properties=properties, format_options=users)
    file = folder / "server.properties"
    file.write_text(
        file.read_text().replace("listeners=PLAINTEXT", f"listeners=SASL_SSL://127.0.0.1:{port},PLAINTEXT")
    )

    def login(user):
        return [
            "--bootstrap",
            f"127.0.0.1:{port}",
            "--tls-ca-file",
            str(folder / "ca.pem"),
            "--sasl-username",
            user,
        ]

    with cluster:
        asyncio.run(grant(cluster.kafka))
        yield cluster, login


def test_every_service_works_with_the_documented_rights_and_logs_no_secret(secured, monkeypatch, tiny_data):
    cluster, login = secured
    monkeypatch.setenv("CORRFL_SASL_PASSWORD", PASSWORD)
    for name in ("worker", "trainer", "monitor"):
        cluster.start(name, name, *login(name))
    monkeypatch.delenv("CORRFL_SASL_PASSWORD")
    from_file = ["--sasl-password-file", cluster.folder / "password"]
    cluster.start("referee", "referee", tiny_data, *login("referee"), *from_file)
    cluster.ready()
    cluster.start(
        "replay", "replay", tiny_data, "--speed", "max", "--outage", "m3", *login("replay"), *from_file
    )
    url = f"{cluster.url('monitor')}/metrics"
    wait_for(lambda: metric(url, "corrfl_mae_ppm", group="m3", model="published"), "a scored outage")
    wait_for(lambda: messages(cluster.kafka, topics.ROOM_FORECASTS), "room forecasts", every_s=0.5)
    for service in cluster.services.values():
        assert service.status is None
        assert PASSWORD not in service.log.read_text()


@pytest.mark.parametrize(
    ("user", "password", "without", "says"),
    [
        ("worker", "wrong-horse", None, "the password"),
        ("worker", PASSWORD, "--tls-ca-file", "--tls-ca-file"),
        ("monitor", PASSWORD, None, "denied access"),
    ],
)
def test_a_refused_login_gives_one_message_without_the_secret(
    secured, monkeypatch, user, password, without, says
):
    flags = secured[1](user)
    if without:
        del flags[flags.index(without) : flags.index(without) + 2]
    monkeypatch.setenv("CORRFL_SASL_PASSWORD", password)
    command = [*CORRFL, "worker", *flags, "--connect-timeout", "1"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=90)
    assert done.returncode == 2
    assert says in done.stderr
    assert password not in done.stderr
    assert "Traceback" not in done.stderr
