"""Three brokers on loopback that replicate each other, and which of them has which duty."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.client import CoordinationType

from corrfl_schemas import topics
from corrfl_stream.demo.broker import prepare_broker
from corrfl_stream.demo.processes import free_ports, stop
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.lifecycle import quiet_kafka_logs
from corrfl_stream.settings.network import Kafka
from testbed.stack import Cluster, wait_for

NODES = (1, 2, 3)
CLUSTER_ID = "c29tZS10aHJlZS1ub2Rlcw"


class Replicated(Cluster):
    """Each node is a broker and a controller. A dead one is noticed after Kafka's usual 9 s."""

    def __init__(self, folder, partitions=1):
        self.folder, self.services, self.ports = Path(folder), {}, {}
        ports = free_ports(*[0] * 6)
        self._listeners, voters = (
            dict(zip(NODES, ports[:3], strict=True)),
            dict(zip(NODES, ports[3:], strict=True)),
        )
        bootstrap = ",".join(f"127.0.0.1:{port}" for port in self._listeners.values())
        self.kafka = Kafka(bootstrap=bootstrap, partitions=partitions, connect_timeout=120)
        properties = {
            "controller.quorum.voters": ",".join(f"{node}@127.0.0.1:{port}" for node, port in voters.items()),
            "offsets.topic.replication.factor": "3",
            "offsets.topic.num.partitions": "3",
            "transaction.state.log.replication.factor": "3",
            "transaction.state.log.min.isr": "2",
            "transaction.state.log.num.partitions": "3",
            # So that a broker which is back soon leads again, and the duties stay spread.
            "leader.imbalance.check.interval.seconds": "10",
            "num.io.threads": "4",
        }

        def prepare(node):
            own = properties | {"node.id": str(node)}
            place = (self.folder / f"broker-{node}", self._listeners[node], voters[node])
            return prepare_broker(*place, own, [f"--cluster-id={CLUSTER_ID}"])

        with ThreadPoolExecutor() as pool:
            self.brokers = dict(zip(NODES, pool.map(prepare, NODES), strict=True))

    def __enter__(self):
        quiet_kafka_logs()
        for broker in self.brokers.values():
            broker.start()
        try:
            wait_for(lambda: all(map(self.listens, NODES)), "the brokers", 180)
            wait_for(lambda: self.ask(live_brokers) == set(NODES), "the brokers to meet", 180, 0.5)
            asyncio.run(clients.prepare_topics(self.kafka))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        stop([*self.services.values(), *self.brokers.values()], 0)

    def listens(self, node):
        assert self.brokers[node].status is None, self.brokers[node].log.read_text()
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", self._listeners[node]))

    def ask(self, question):
        """What `question(admin)` gives, or None if the cluster cannot answer just now."""

        async def run():
            async with asyncio.timeout(10), clients.admin(self.kafka) as admin:
                return await question(admin)

        try:
            return asyncio.run(run())
        except clients.INTERRUPTIONS:
            return None

    def leader(self, topic):
        async def question(admin):
            (described,) = await admin.describe_topics([topic])
            return next((p["leader"] for p in described["partitions"] if p["leader"] in NODES), None)

        return wait_for(lambda: self.ask(question), f"a leader of {topic}", every_s=0.5)

    def coordinator(self, kind, name):
        """`kind` is "transaction" or "group"."""

        def question(admin):
            return admin._client.coordinator_lookup(CoordinationType[kind.upper()], name)

        return wait_for(lambda: self.ask(question), f"the coordinator of {name}", every_s=0.5)

    def replication(self, topic):
        """Its number of replicas, and how many of them must have a record before it counts."""

        async def question(admin):
            (described,) = await admin.describe_topics([topic])
            (answer,) = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])
            settings = {name: value for name, value, *_ in answer.resources[0][4]}
            return (
                described["partitions"]
                and settings
                and (
                    len(described["partitions"][0]["replicas"]),
                    int(settings["min.insync.replicas"]),
                )
            )

        return wait_for(lambda: self.ask(question), f"the settings of {topic}", every_s=0.5)

    def wait_until_in_sync(self):
        """Until then, the loss of another broker would stop all writing."""

        async def question(admin):
            described = await admin.describe_topics(
                [*topics.CONFIGS, "__transaction_state", "__consumer_offsets"]
            )
            return all(len(p["isr"]) == len(NODES) for topic in described for p in topic["partitions"])

        wait_for(lambda: self.ask(question), "every replica to be in sync", 240, 0.5)


async def live_brokers(admin):
    return {broker["node_id"] for broker in (await admin.describe_cluster())["brokers"]}
