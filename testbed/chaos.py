"""Kill services and brokers at random during a replay, and check the log.

python -m testbed.chaos KILLS [SEED]               services, and the one broker for a minute
python -m testbed.chaos KILLS [SEED] --replicated  leaders and coordinators among three brokers
"""

import argparse
import asyncio
import math
import os
import random
import signal
import sys
import tempfile
import time
from contextlib import contextmanager
from itertools import cycle
from pathlib import Path

from aiokafka import TopicPartition

from corrfl_producers.simulator import write_simulated
from corrfl_schemas import topics
from corrfl_schemas.upstream import up_topic
from corrfl_stream.demo.processes import stop
from corrfl_stream.load import load_rooms
from corrfl_stream.offline.backtest import Backtest
from corrfl_stream.reporting.ledger import Ledger
from corrfl_stream.services.kafka import clients
from corrfl_stream.settings.learning import Learning
from corrfl_stream.settings.replay import Schedule
from corrfl_stream.settings.section import flags
from testbed.checker import Facts, problems
from testbed.replicated import NODES, Replicated, live_brokers
from testbed.rooms import logged
from testbed.stack import Cluster, get, messages, metric, records, wait_for

SCHEDULE = Schedule(outage="m3", outage_start="45%", outage_for="20h")
TIMEOUT = ["--timeout", "90"]
"""Longer than any restart."""
SPEED = 7200
KILL_EVERY_S, BROKER_KILL_EVERY_S = 7, 35
"""At most, on average. The replay is made long enough for that."""
LONG_SLACK = 1.5
"""A long run's replay is this much longer still, so that on a busy machine too every kill falls within it."""
DUTIES = (
    ("transaction", "corrfl-trainer.0"),
    ("leader", topics.CHECKPOINTS),
    ("leader", topics.READINGS),
    ("transaction", "corrfl-outlook.0"),
    ("leader", topics.HEARTBEATS),
    ("group", "corrfl-worker-m1"),
    ("leader", topics.OUTLOOK),
    ("transaction", "corrfl-worker-m3.0"),
    ("leader", topics.WEIGHTS),
    ("leader", topics.CONTROL),
)
"""Whose broker is killed, in turn: a topic's leader, or the coordinator of a transactional id or a group."""
CHECKED = (
    topics.LABELS,
    topics.FORECASTS,
    topics.ROOM_FORECASTS,
    topics.OUTLOOK,
    topics.WEIGHTS,
    topics.MODELS,
    topics.EVENTS,
)


def finished(cluster, rooms):
    """The ledger, once every service has reached the end of the replay."""
    ledger = Ledger()
    for message in messages(cluster.kafka, topics.SCORES):
        ledger.note(message)
    for service in cluster.services.values():
        assert service.status is None, service.log.read_text()
    return ledger if all(ledger.rooms[room.name].finished for room in rooms) else None


def check(cluster, rooms, orders):
    """Wait for the end of the replay. Returns what the checker finds, the summary, and that of a backtest."""
    undisturbed = Backtest(rooms, Learning(), orders, keep_forecasts=False)
    facts = Facts(logged(undisturbed))
    replay_s = max(room.end - room.start for room in rooms) * 60 / SPEED
    ledger = wait_for(lambda: finished(cluster, rooms), "the end of the replay", replay_s + 240, 2)
    log = {
        topic: [(record.key, record.value) for record in records(cluster.kafka, topic)] for topic in CHECKED
    }
    # Which rooms share a step of the autoencoder goes with the batches, and that changes its rounding.
    found = problems(log, facts, exact=len(rooms) == 1)
    found += [letter.reason for letter in messages(cluster.kafka, topics.DEAD_LETTERS)]
    return found, ledger.summary(0)["rooms"], undisturbed.summary["rooms"]


@contextmanager
def replaying(cluster, data):
    """Every service, and the replay. Gives the names of those that may be killed."""
    with cluster:
        for group in ("m1", "m2", "m3"):
            cluster.start(f"worker-{group}", "worker", "--group", group, *TIMEOUT)
        cluster.start("trainer", "trainer", *TIMEOUT)
        cluster.start("referee", "referee", data)
        cluster.start("monitor", "monitor")
        victims = list(cluster.services)
        cluster.ready()
        cluster.start("replay", "replay", data, "--speed", SPEED, *flags(SCHEDULE))
        cluster.ready("replay")
        yield victims


def simulated(folder, lasting_s, seed):
    write_simulated(folder / "data", math.ceil(lasting_s * SPEED / 86_400), 1, seed)
    return folder / "data"


def verdict(cluster, data):
    """All that differs from an undisturbed run."""
    over = "replay_finished" in cluster.services["trainer"].log.read_text()
    print(f"The last kill came {'after' if over else 'before'} the end of the replay.", file=sys.stderr)
    rooms = load_rooms(data)
    found, summary, expected = check(cluster, rooms, SCHEDULE.orders(rooms))
    for part in ("live", "room_forecast", "outages", "uplink"):
        if summary["room00"][part] != expected["room00"][part]:
            found.append(f"{part} is {summary['room00'][part]}, not {expected['room00'][part]}")
    url, sent = f"{cluster.url('monitor')}/metrics", expected["room00"]["uplink"]["bytes"]
    wait_for(lambda: metric(url, "corrfl_weight_bytes_total", direction="up") == sent, "the monitor's totals")
    # A crash is no fault that needs a person, so it must raise no such alarm.
    logs = [line for service in cluster.services.values() for line in service.log.read_text().splitlines()]
    return found + [line for line in logs if '"level": "error"' in line]


def chaos(folder, kills, seed, broker_down_s, slack=1):
    dice, data, cluster = (
        random.Random(seed),
        simulated(folder, kills * KILL_EVERY_S * slack, seed),
        Cluster(folder),
    )
    with replaying(cluster, data) as victims:
        queue, struck_early = [], set()
        for kill in range(kills):
            time.sleep(dice.uniform(0, 3))
            queue = queue or dice.sample(victims, len(victims))
            name = queue.pop()
            # Now and then in the middle of its recovery, but never so often that it is really down.
            if name in struck_early or dice.random() < 0.8:
                cluster.ready(name)
                struck_early.discard(name)
            elif not get(f"{cluster.url(name)}/readyz"):
                struck_early.add(name)
            stop([cluster.services[name]], 0)
            cluster.services[name].start()
            if kill % 33 == min(kills, 33) // 2:
                stop([cluster.broker], 0)
                time.sleep(broker_down_s if kill < 33 else 0)
                cluster.broker.start()
        return verdict(cluster, data)


def replicated_chaos(folder, kills, seed, slack=1):
    """Kill one of three brokers at a time, for one of its duties, and every other time a service with it."""
    dice, data = random.Random(seed), simulated(folder, kills * BROKER_KILL_EVERY_S * slack, seed)
    with replaying(cluster := Replicated(folder), data) as victims:
        for kill, duty in zip(range(kills), cycle(DUTIES)):
            cluster.wait_until_in_sync()
            cluster.ready()
            time.sleep(dice.uniform(0, 3))
            node = cluster.leader(duty[1]) if duty[0] == "leader" else cluster.coordinator(*duty)
            killed = [cluster.brokers[node], *[cluster.services[dice.choice(victims)]] * (kill % 2)]
            # Every sixth falls silent and closes no connection, as when its machine loses power.
            if hangs := kill % 6 == 4:
                os.kill(killed[0].pid, signal.SIGSTOP)
            stop(killed[hangs:], 0)
            killed_s = time.time()
            for service in killed[1:]:
                service.start()
            # Either it stays down until the outlook goes on without it, or it is back before it is missed.
            if stays_down := kill % 3 != 2:
                wait_for(lambda at_s=killed_s: newest_outlook_s(cluster) > at_s + 2, "the outlook", 120, 1)
            then = f"the outlook went on in {time.time() - killed_s:.0f} s" if stays_down else "it restarted"
            if not kill:
                check_replication(cluster)
            stop(killed[:1], 0)
            killed[0].start()
            also = "".join(f" and {service.name}" for service in killed[1:])
            print(
                f"{'Froze' if hangs else 'Killed'} broker {node} ({' '.join(duty)}){also}; {then}.",
                file=sys.stderr,
            )
            wait_for(lambda node=node: cluster.listens(node), "the broker", 120, 0.5)
        return verdict(cluster, data)


def check_replication(cluster):
    """Of a topic that was made with all three brokers, and of one that is made now that one is missing."""
    wait_for(lambda: len(cluster.ask(live_brokers) or NODES) == 2, "the broker to be missed", every_s=0.5)

    async def create(_):
        await clients.prepare_site(cluster.kafka, "north")
        return True

    wait_for(lambda: cluster.ask(create), "a new topic")
    assert [cluster.replication(topic) for topic in (topics.CHECKPOINTS, up_topic("north"))] == [(3, 2)] * 2


def newest_outlook_s(cluster):
    """When the newest committed outlook was written, by the brokers' clock. 0 if they cannot tell now."""

    async def read(_):
        place = TopicPartition(topics.OUTLOOK, 0)
        async with asyncio.timeout(2), clients.consumer(cluster.kafka) as consumer:
            consumer.assign([place])
            consumer.seek(place, max(0, (await consumer.end_offsets([place]))[place] - 10))
            fetched = await consumer.getmany(timeout_ms=500)
            return max((record.timestamp / 1000 for record in fetched.get(place, ())), default=0)

    return cluster.ask(read) or 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kills", type=int)
    parser.add_argument("seed", type=int, nargs="?", default=0)
    parser.add_argument("--replicated", action="store_true", help="kill one of three brokers at a time")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the logs")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        run = (given.keep or Path(temporary), given.kills, given.seed)
        found = replicated_chaos(*run, LONG_SLACK) if given.replicated else chaos(*run, 60, LONG_SLACK)
    sound = f"{given.kills} kills: nothing lost, doubled or falsely missing, and every MAE as undisturbed"
    print(*found or [sound], sep="\n")
    sys.exit(bool(found))
