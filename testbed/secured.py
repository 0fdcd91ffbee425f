"""A broker with TLS, logins and an authorizer, which gives each user only the rights that the docs list."""

import asyncio
import subprocess
from contextlib import contextmanager

from aiokafka.protocol.admin import CreateAclsRequest

from corrfl_stream.demo.processes import free_ports
from corrfl_stream.services.kafka import clients
from corrfl_stream.settings.network import Kafka
from testbed import ROOT
from testbed.stack import Cluster

PASSWORD = "correct-horse-battery"
TOPIC, GROUP, TRANSACTIONAL_ID = 2, 3, 5
LITERAL, PREFIXED = 3, 4
READ, WRITE, DESCRIBE, ALLOW = 3, 4, 8, 3


def topic_right(user, name, operation):
    prefix, star, _ = name.partition("\\*")
    return user, TOPIC, f"corrfl.{prefix}", PREFIXED if star else LITERAL, operation


def documented_rights(sites):
    page = (ROOT / "docs" / "security.md").read_text("utf-8").partition("| User |")[2]
    for row in page.split("\n\n")[0].splitlines()[2:]:
        user, *cells = (cell.strip() for cell in row.split("|")[1:-1])
        reads, writes, groups, ids = (cell.split(", ") if cell else [] for cell in cells)
        if user == "NAME":
            for site in sites:
                yield from (topic_right(site, topic.replace(user, site), READ) for topic in reads)
                yield from (topic_right(site, topic.replace(user, site), WRITE) for topic in writes)
            continue
        yield user, TOPIC, "corrfl.", PREFIXED, DESCRIBE
        yield from (topic_right(user, topic, READ) for topic in reads)
        yield from (topic_right(user, topic, WRITE) for topic in writes)
        yield from ((user, GROUP, group, PREFIXED, READ) for group in groups)
        yield from ((user, TRANSACTIONAL_ID, name, PREFIXED, WRITE) for name in ids)


async def grant(kafka, rights):
    async with clients.admin(kafka) as admin:
        for user, kind, name, pattern, operation in rights:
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


def _through(wire, port):
    """The port that clients are to use."""
    if not wire:
        return port
    wire.to_port = port
    return wire.port


@contextmanager
def secured_cluster(folder, certified, sites=(), partitions=1, wire=None, sasl_wire=None):
    """The cluster, whose own listener stays open for the test to look through, and a maker of logins.

    The `certified` users also have a certificate. Those that use it connect through `wire`, if there is one,
    and those with a password through `sasl_wire`.
    """
    rights = list(documented_rights(sites))
    for name in ("kafka", *certified):
        certificate(folder, name)
    trusted = "".join((folder / f"{name}.crt").read_text() for name in certified)
    (folder / "trusted.pem").write_text(trusted)
    (folder / "password").write_text(PASSWORD + "\n")
    sasl_port, certificate_port = free_ports(0, 0)
    users = {right[0] for right in rights}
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
    cluster = Cluster(folder, partitions, properties=properties, format_options=scram_users)
    file = folder / "server.properties"
    listeners = "SASL_SSL://127.0.0.1:{},SSL://127.0.0.1:{}"
    more = listeners.format(sasl_port, certificate_port)
    settings = file.read_text().replace("listeners=PLAINTEXT", f"listeners={more},PLAINTEXT")
    sasl_port, certificate_port = _through(sasl_wire, sasl_port), _through(wire, certificate_port)
    shown = listeners.format(sasl_port, certificate_port)
    settings += f"advertised.listeners={shown},PLAINTEXT://{cluster.kafka.bootstrap}\n"
    file.write_text(settings)

    def login(user, **settings):
        way = {"bootstrap": f"127.0.0.1:{certificate_port}"}
        if "tls_cert_file" not in settings:
            way = {"bootstrap": f"127.0.0.1:{sasl_port}", "sasl_username": user}
        return Kafka(**way | {"tls_ca_file": folder / "kafka.crt"} | settings)

    with cluster:
        asyncio.run(grant(cluster.kafka, rights))
        yield cluster, login
