"""A single-node Apache Kafka on loopback, run from its Maven jars."""

import base64
import json
import os
import re
import shutil
import subprocess
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path

from corrfl_schemas.errors import InputError
from corrfl_stream.demo.jars import classpath
from corrfl_stream.demo.processes import Child

_GET_JAVA = (
    "Install Java 17 or later (on Debian or Ubuntu: apt install default-jre-headless), or set JAVA_HOME."
)

_PROPERTIES = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "1",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": "1000",
    "group.initial.rebalance.delay.ms": "0",
    "group.coordinator.append.linger.ms": "0",
    "broker.heartbeat.interval.ms": "500",
    "log.cleaner.dedupe.buffer.size": str(16 * 2**20),
    "log.index.size.max.bytes": str(2**20),
    "num.network.threads": "2",
    "num.io.threads": "2",
}


def java() -> str:
    home = os.environ.get("JAVA_HOME")
    if not (program := shutil.which("java", path=str(Path(home, "bin")) if home else None)):
        raise InputError(
            f"Kafka needs Java, and there is none {f'in {home}' if home else 'on the PATH'}. {_GET_JAVA}"
        )
    said = subprocess.run([program, "-version"], capture_output=True, text=True).stderr
    if not (version := re.search(r'version "(\d+)', said)) or int(version[1]) < 17:
        raise InputError(
            f"Kafka cannot run on {program}, which says: {said.partition(chr(10))[0]}. {_GET_JAVA}"
        )
    return program


def prepare_broker(
    folder: Path,
    port: int,
    controller_port: int,
    properties: Mapping[str, str] | None = None,
    format_options: Sequence[str] = (),
) -> Child:
    """A broker that keeps its data in the folder, ready to start."""
    jvm = [
        java(),
        "-Xmx768m",
        "-XX:+UseSerialGC",
        "-XX:TieredStopAtLevel=1",
        "-XX:-UsePerfData",
        "-Dlog4j2.level=WARN",
        "-cp",
        classpath(),
    ]
    data, file = folder.resolve() / "kafka", folder.resolve() / "server.properties"
    folder.mkdir(parents=True, exist_ok=True)
    settings = _PROPERTIES | {
        "log.dirs": data.as_posix(),
        "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller_port}",
        "controller.quorum.voters": f"1@127.0.0.1:{controller_port}",
        **(properties or {}),
    }
    if "," in str(data):
        raise InputError(
            f"Kafka cannot keep its data in {folder}, as the path has a comma. Choose another folder."
        )
    # Java's properties have JSON's escapes.
    file.write_text("".join(f"{name}={json.dumps(value)[1:-1]}\n" for name, value in settings.items()))
    if not (data / "meta.properties").exists():
        cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        command = [*jvm, "kafka.tools.StorageTool", "format", f"--cluster-id={cluster}", "-c", str(file)]
        done = subprocess.run([*command, *format_options], capture_output=True, text=True)
        if done.returncode:
            raise InputError(f"Kafka could not prepare {data}: {(done.stderr or done.stdout).strip()[:300]}")
    return Child("broker", [*jvm, "kafka.Kafka", str(file)], folder / "broker.log")
