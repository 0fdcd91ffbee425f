"""A single-node Apache Kafka on loopback, run from Maven jars that are downloaded once."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
import uuid
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import platformdirs

from corrfl_schemas.errors import InputError
from corrfl_stream.demo.processes import Child, lock_folder
from corrfl_stream.storage.files import write_whole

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
    """Return a broker that is ready to start, and keeps its data in the folder."""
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
    # A Java properties file uses the same escapes as JSON.
    file.write_text("".join(f"{name}={json.dumps(value)[1:-1]}\n" for name, value in settings.items()))
    if not (data / "meta.properties").exists():
        cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        command = [*jvm, "kafka.tools.StorageTool", "format", f"--cluster-id={cluster}", "-c", str(file)]
        done = subprocess.run([*command, *format_options], capture_output=True, text=True)
        if done.returncode:
            raise InputError(f"Kafka could not prepare {data}: {(done.stderr or done.stdout).strip()[:300]}")
    return Child("broker", [*jvm, "kafka.Kafka", str(file)], folder / "broker.log")


# Not 4.3.0 to 4.4.0. On a restart they can drop a transaction's last marker (KAFKA-20734), and a committed
# reader of that partition then waits for ever.
KAFKA = "org.apache.kafka:kafka_2.13:4.2.2"
# Logging is resolved separately, or log4j's parent POM would pin the Kafka client to an old version.
LOG4J = "org.apache.logging.log4j:log4j-slf4j-impl:2.25.5+org.apache.logging.log4j:log4j-core:2.25.5"


def classpath(endpoints: Sequence[str] = (LOG4J, KAFKA), repository: str | None = None) -> str:
    """Return Kafka's class path. If a jar is missing, download them from `repository` or Maven Central."""
    cache, version = platformdirs.user_cache_path("corrfl") / "kafka", endpoints[-1].rpartition(":")[2]
    listing = cache / f"classpath-{version}"
    if not _is_whole(listing):
        with lock_folder(cache, wait=True):
            if not _is_whole(listing):
                print("Downloading Apache Kafka (about 60 MB, once)…", file=sys.stderr)
                jars = _download(endpoints, repository, cache / f"jars-{version}")
                write_whole(listing, os.fsencode(os.pathsep.join(map(str, jars))), 0o644)
    return listing.read_text()


def _is_whole(listing: Path) -> bool:
    """Whether all listed jars are complete. A jar ends in its index, so a truncated one is no zip."""
    return listing.exists() and all(map(zipfile.is_zipfile, listing.read_text().split(os.pathsep)))


def _download(endpoints: Sequence[str], repository: str | None, folder: Path) -> list[Path]:
    """Download into an empty folder, not ~/.m2, because jgo trusts any file it finds, even a partial one."""
    from jgo.env import EnvironmentBuilder
    from jgo.maven import MavenContext

    shutil.rmtree(folder, ignore_errors=True)
    remote = {"given": repository} if repository else None
    builder = EnvironmentBuilder(MavenContext(repo_cache=folder / "maven", remote_repos=remote), folder)
    try:
        jars: list[Path] = [jar for endpoint in endpoints for jar in builder.from_endpoint(endpoint).all_jars]
        if broken := [jar.name for jar in jars if not zipfile.is_zipfile(jar)]:
            raise RuntimeError(f"{broken[0]} came damaged")
    except (OSError, RuntimeError, SyntaxError, zipfile.BadZipFile) as error:
        raise InputError(
            f"Could not download {endpoints[-1]}: {error}. Check the network, and run this again."
        ) from None
    return jars
