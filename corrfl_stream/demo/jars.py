"""Kafka's jars, downloaded once, and again if any is not whole."""

import os
import shutil
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from corrfl_schemas.errors import InputError
from corrfl_stream.demo.processes import lock_folder

# Not 4.3.0 to 4.4.0. On a restart they can drop a transaction's last marker (KAFKA-20734), and a committed
# reader of that partition then waits for ever.
KAFKA = "org.apache.kafka:kafka_2.13:4.2.2"
# Resolved apart: together, log4j's parent POM would pin the Kafka client to an old version.
LOG4J = "org.apache.logging.log4j:log4j-slf4j-impl:2.25.5+org.apache.logging.log4j:log4j-core:2.25.5"


def classpath(endpoints: Sequence[str] = (LOG4J, KAFKA), repository: str | None = None) -> str:
    """`repository` is a Maven repository's URL, by default Maven Central's."""
    cache, version = platformdirs.user_cache_path("corrfl") / "kafka", endpoints[-1].rpartition(":")[2]
    listing = cache / f"classpath-{version}"
    if not _is_whole(listing):
        with lock_folder(cache, wait=True):
            if not _is_whole(listing):
                print("Downloading Apache Kafka (about 60 MB, once)…", file=sys.stderr)
                jars = _download(endpoints, repository, cache / f"jars-{version}")
                draft = listing.with_name(f"{listing.name}.part")
                draft.write_text(os.pathsep.join(map(str, jars)))
                draft.replace(listing)
    return listing.read_text()


def _is_whole(listing: Path) -> bool:
    """A jar's index is at its end, so one that was cut short is no zip file."""
    return listing.exists() and all(map(zipfile.is_zipfile, listing.read_text().split(os.pathsep)))


def _download(endpoints: Sequence[str], repository: str | None, folder: Path) -> list[Path]:
    """jgo trusts any file that it finds, whole or not. So it starts in an empty folder, and not in ~/.m2."""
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
