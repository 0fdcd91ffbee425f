"""Kill services at random during a replay, restart the broker, and check the log.

python -m tests.live.chaos KILLS [SEED]      also keeps the broker down for a minute
"""

import math
import random
import sys
import tempfile
import time
from pathlib import Path

from corrfl_producers.load import load_rooms
from corrfl_producers.simulator import write_simulated
from corrfl_schemas import topics
from corrfl_stream.demo.processes import stop
from corrfl_stream.offline.backtest import Backtest
from corrfl_stream.reporting.ledger import Ledger
from corrfl_stream.settings.learning import Learning
from corrfl_stream.settings.replay import Schedule
from corrfl_stream.settings.section import flags
from tests.checker import Facts, problems
from tests.live.stack import Cluster, get, messages, metric, records, wait_for
from tests.rooms import logged

SCHEDULE = Schedule(outage="m3", outage_start="45%", outage_for="20h")
TIMEOUT = ["--timeout", "90"]
"""Longer than any restart."""
SPEED = 7200
KILL_EVERY_S = 7
"""At most, on average. The replay is made long enough for that."""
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


def chaos(folder, kills, seed, broker_down_s):
    dice, data = random.Random(seed), folder / "data"
    write_simulated(data, math.ceil(kills * KILL_EVERY_S * SPEED / 86_400), 1, seed)
    rooms = load_rooms(data)
    with Cluster(folder) as cluster:
        for group in ("m1", "m2", "m3"):
            cluster.start(f"worker-{group}", "worker", "--group", group, *TIMEOUT)
        cluster.start("trainer", "trainer", *TIMEOUT)
        cluster.start("referee", "referee", data)
        cluster.start("monitor", "monitor")
        victims = list(cluster.services)
        cluster.ready()
        cluster.start("replay", "replay", data, "--speed", SPEED, *flags(SCHEDULE))
        cluster.ready("replay")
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
        over = "replay_finished" in cluster.services["trainer"].log.read_text()
        print(f"The last kill came {'after' if over else 'before'} the end of the replay.", file=sys.stderr)
        found, summary, expected = check(cluster, rooms, SCHEDULE.orders(rooms))
        for part in ("live", "room_forecast", "outages", "uplink"):
            if summary["room00"][part] != expected["room00"][part]:
                found.append(f"{part} is {summary['room00'][part]}, not {expected['room00'][part]}")
        url, sent = f"{cluster.url('monitor')}/metrics", expected["room00"]["uplink"]["bytes"]
        wait_for(
            lambda: metric(url, "corrfl_weight_bytes_total", direction="up") == sent, "the monitor's totals"
        )
        return found


if __name__ == "__main__":
    kills, seed = int(sys.argv[1]), int((sys.argv[2:] or [0])[0])
    with tempfile.TemporaryDirectory() as folder:
        found = chaos(Path(folder), kills, seed, broker_down_s=60)
    print(
        *found or [f"{kills} kills: nothing lost, doubled or falsely missing, and every MAE as undisturbed"],
        sep="\n",
    )
    sys.exit(bool(found))
