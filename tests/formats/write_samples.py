"""Writes one of everything that a release stores, from simulated rooms.

    python -m tests.formats.write_samples tests/formats/released/COMMIT

Run it in that release's checkout. The samples are never changed afterwards.
"""

import asyncio
import base64
import json
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
import urllib.request
from pathlib import Path

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from corrfl_stream.demo.processes import free_ports
from tests.formats.write_roles import write_roles
from tests.formats.write_site import simulated_rooms, write_bridge, write_site

CORRFL = [sys.executable, "-m", "corrfl_stream"]
OUTAGE = ["--outage", "m3", "--outage-start", "20%", "--outage-for", "1d", "--warmup", "4h"]
FOR_EVER_MS = str(2**62)


def corrfl(*arguments):
    return subprocess.run([*CORRFL, *map(str, arguments)], check=True, stdout=subprocess.PIPE).stdout


def write_files(folder):
    corrfl("simulate", "data", "--days", 2)
    corrfl("inspect", "data", "--write", folder / "layout.toml")
    summary = corrfl("backtest", "data", *OUTAGE, "--json", "--save-state", folder / "default.state")
    (folder / "summary.json").write_bytes(summary)
    export = ["export", "--from-state", folder / "default.state", "--node", 924]
    corrfl(*export, "--out", folder / "models")
    corrfl(*export, "--out", folder / "models-that-train", "--train")
    Path("small/room").mkdir(parents=True)
    for name, value in (("co2", 500), ("temperature", 20)):
        rows = (f"{1_546_473_600 + 60 * minute},{value + minute % 17}" for minute in range(400))
        Path(f"small/room/{name}_node.csv").write_text("\n".join([f"timestamp,{name}", *rows]))
    corrfl("backtest", "small", "--preset", "paper", "--save-state", "paper.state")
    with tarfile.open(folder / "paper.state.tar.xz", "w:xz") as archive:
        archive.add("paper.state")


def rebuilt_models(url):
    with urllib.request.urlopen(url) as page:
        lines = page.read().decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith("corrfl_rebuilt_models_total"))


def stop_a_demo_midway():
    """The services are killed, so that they leave a journal."""
    command = [*CORRFL, "demo", "data", *OUTAGE, "--state", "state", "--no-restart", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as demo:
        up = json.loads(demo.stdout.readline())
        while rebuilt_models(up["metrics_url"]) < 8:
            time.sleep(0.1)
        for name, pid in up["pids"].items():
            if name not in ("broker", "monitor"):
                os.kill(pid, signal.SIGKILL)
        time.sleep(15)  # Until the broker has aborted their transactions.
        demo.send_signal(signal.SIGINT)
        demo.communicate()


async def keep_for_ever(bootstrap):
    """Or the broker would delete the records a week after they were written. Returns the topics."""
    admin = AIOKafkaAdminClient(bootstrap_servers=bootstrap)
    await admin.start()
    names = sorted(name for name in await admin.list_topics() if name.startswith("corrfl."))
    for name in names:
        (described,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name)])
        own = {key: value for key, value, _, source, *_ in described.resources[0][4] if source == 1}
        own |= {"retention.ms": "-1", "min.compaction.lag.ms": FOR_EVER_MS}
        await admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, name, own)])
    await admin.close()
    return names


async def last_of_each_kind(bootstrap, names):
    kinds = {}
    async with AIOKafkaConsumer(bootstrap_servers=bootstrap, auto_offset_reset="earliest") as consumer:
        consumer.assign([TopicPartition(name, 0) for name in names if name != "corrfl.checkpoints"])
        while fetched := await consumer.getmany(timeout_ms=3000):
            for record in (record for records in fetched.values() for record in records):
                binary = not record.value.startswith(b"{")
                kind = record.value[:3] if binary else json.loads(record.value).get("kind")
                kinds[record.topic, record.key if "monitor" in record.topic else kind] = {
                    "topic": record.topic,
                    "key": record.key.decode(),
                    "value": base64.b64encode(record.value).decode(),
                }
    return list(kinds.values())


def write_topics(folder):
    stop_a_demo_midway()
    (port,) = free_ports(0)
    with subprocess.Popen([*CORRFL, "broker", "--state", "state", "--port", str(port)]) as broker:
        time.sleep(20)
        names = asyncio.run(keep_for_ever(f"127.0.0.1:{port}"))
        messages = asyncio.run(last_of_each_kind(f"127.0.0.1:{port}", names))
        broker.terminate()
    (folder / "messages.json").write_text(json.dumps(messages, indent=1) + "\n")
    with tarfile.open(folder / "demo.tar.xz", "w:xz") as archive:
        archive.add("data")
        archive.add("state/kafka")


if __name__ == "__main__":
    samples = Path(sys.argv[1]).resolve()
    samples.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_files(samples)
        write_roles(samples)
        write_site(samples, rooms := simulated_rooms(), corrfl)
        write_bridge(samples, rooms)
        write_topics(samples)
