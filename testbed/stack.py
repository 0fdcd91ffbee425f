"""Real Kafka and real services, for the tests that need them."""

import asyncio
import json
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

from aiokafka.admin import NewTopic
from prometheus_client.parser import text_string_to_metric_families

from corrfl_schemas.decode import parse
from corrfl_stream.demo.broker import prepare_broker
from corrfl_stream.demo.processes import Child, free_ports, stop
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.internals import describe
from corrfl_stream.services.kafka.sink import send
from corrfl_stream.services.kafka.tail import tail
from corrfl_stream.services.lifecycle import quiet_kafka_logs
from corrfl_stream.settings.network import Kafka

CORRFL = [sys.executable, "-m", "corrfl_stream"]


def wait_for(condition, what, timeout_s=90, every_s=0.1):
    """The condition's first true value."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, f"gave up waiting for {what}"
        time.sleep(every_s)
    return value


def get(url):
    """The page, or None if it is not served."""
    try:
        with urllib.request.urlopen(url, timeout=5) as response:
            return response.read().decode()
    except OSError:
        return None


def metric(url, name, **labels):
    """The sum of the samples with these labels, or None if there is none."""
    families = text_string_to_metric_families(get(url) or "")
    samples = [
        s for f in families for s in f.samples if s.name == name and labels.items() <= s.labels.items()
    ]
    return sum(sample.value for sample in samples) if samples else None


def records(kafka, topic):
    """Every committed record of a topic."""

    async def read():
        async with tail(kafka, await clients.prepare_topics(kafka), [topic]) as reader:
            return [record async for _, some in reader.rest() for record in some]

    quiet_kafka_logs()
    return asyncio.run(read())


def messages(kafka, topic):
    return [parse(topic, record.key, record.value) for record in records(kafka, topic)]


def publish(kafka, topic, values, key=b"", partition=0):
    """Raw bytes, or dictionaries as JSON."""

    async def write():
        async with clients.producer(kafka) as producer:
            encoded = [(key, v if isinstance(v, bytes) else json.dumps(v).encode()) for v in values]
            await send(producer, {(topic, partition): encoded})

    asyncio.run(write())


async def make_again(kafka, topic):
    """Delete the topic and create it, as an operator would."""
    async with clients.admin(kafka) as admin:
        partitions = (await describe(admin, [topic]))[topic].partitions
        await admin.delete_topics([topic])
        while await describe(admin, [topic]):
            await asyncio.sleep(0.05)
        await admin.create_topics([NewTopic(topic, partitions, 1)])


class Cluster:
    """A broker of its own with empty topics, and whichever services a test starts on it."""

    def __init__(self, folder, partitions=1, **broker_options):
        self.folder = Path(folder)
        port, controller_port = free_ports(0, 0)
        self.kafka = Kafka(bootstrap=f"127.0.0.1:{port}", partitions=partitions, connect_timeout=120)
        self.broker = prepare_broker(self.folder, port, controller_port, **broker_options)
        self.services, self.ports = {}, {}

    def __enter__(self):
        quiet_kafka_logs()
        self.broker.start()
        try:
            wait_for(self._listening, "the broker")
            asyncio.run(clients.prepare_topics(self.kafka))
        except BaseException:
            self.__exit__()
            raise
        return self

    def _listening(self):
        assert self.broker.status is None, self.broker.log.read_text()
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", int(self.kafka.bootstrap.rpartition(":")[2])))

    def __exit__(self, *_):
        stop([*self.services.values(), self.broker], 0)

    def start(self, name, command, *arguments, program=CORRFL):
        """Run `corrfl COMMAND ARGUMENTS` against this broker, without waiting for it."""
        (self.ports[name],) = free_ports(0)
        flags = [
            "--bootstrap",
            self.kafka.bootstrap,
            "--connect-timeout",
            "240",
            "--http-port",
            str(self.ports[name]),
        ]
        self.services[name] = Child(
            name, [*program, command, *flags, *map(str, arguments)], self.folder / f"{name}.log"
        )
        self.services[name].start()
        return self.services[name]

    def url(self, name):
        return f"http://127.0.0.1:{self.ports[name]}"

    def ready(self, *names):
        for name in names or list(self.services):

            def is_ready(name=name):
                assert self.services[name].status is None, self.services[name].log.read_text()
                return get(f"{self.url(name)}/readyz")

            wait_for(is_ready, f"{name} to be ready", 180)


class RunningDemo:
    """`corrfl demo ARGUMENTS --json`. Entering waits until everything is up."""

    def __init__(self, folder, *arguments):
        self.stderr = Path(folder) / "demo.stderr"
        self.command = [*CORRFL, "demo", *map(str, arguments), "--json"]

    def __enter__(self):
        with self.stderr.open("w") as stderr:
            self.process = subprocess.Popen(self.command, stdout=subprocess.PIPE, stderr=stderr, text=True)
        line = self.process.stdout.readline()
        assert line, self.stderr.read_text()
        self.up = json.loads(line)
        self.pids = self.up["pids"]
        self.kafka = Kafka(bootstrap=self.up["bootstrap"])
        return self

    def __exit__(self, *_):
        if self.process.returncode is None:
            self.process.send_signal(signal.SIGINT)
            self.process.communicate(timeout=90)

    def metric(self, name, **labels):
        return metric(self.up["metrics_url"], name, **labels)

    def summary(self, interrupt=False):
        """The last line, once the demo has ended by itself or been interrupted."""
        if interrupt:
            self.process.send_signal(signal.SIGINT)
        out, _ = self.process.communicate(timeout=400)
        assert self.process.returncode == 0, self.stderr.read_text()
        return json.loads(out.splitlines()[-1])
