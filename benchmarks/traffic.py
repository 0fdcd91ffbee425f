"""All that one room writes to the broker in a day: readings, forecasts and the rest, beside the weights.

The roles are stepped a minute at a time, as in a building, through the fourth day of a simulated room.
Bytes are keys and values, without Kafka's framing and the journal of offsets. Reports are counted as they are
sent, each role's gzipped together.
"""

import gzip
from collections import Counter

from benchmarks.rows import row
from corrfl_producers.replay import Replayer, roster_of, sources
from corrfl_producers.simulator import simulate_rooms
from corrfl_schemas import topics
from corrfl_schemas.encode import encode
from corrfl_schemas.messages import topic_of
from corrfl_stream.offline.backtest import Backtest
from corrfl_stream.roles.core.timing import Timeouts
from corrfl_stream.roles.driver import Driver
from corrfl_stream.roles.saving import save
from corrfl_stream.roles.sharing.role import Sharer
from corrfl_stream.services.kafka.pacing import CHECKPOINT_EVERY_S

DAY, DAYS_BEFORE = 1440, 3


def bytes_by_topic(rooms):
    run, counts = Backtest(rooms), Counter()
    roles = [run.worker, run.trainer, run.combiner, run.outlook]

    def count(message):
        key, values = encode(message)
        counts[topic_of(message)] += sum(len(key) + len(value) for value in values)

    driver = Driver([*roles, Sharer(run.worker.recipe, Timeouts())], count)
    replayers = [Replayer(rooms, source) for source in sources(rooms)]

    def play(until_min):
        for replayer in replayers:
            driver.publish(replayer.play(until_min))
        driver.settle()
        for role in roles:
            reports = [key + value for key, (value,) in map(encode, role.reports())]
            counts[topics.SCORES] += len(gzip.compress(b"".join(reports))) if reports else 0

    driver.publish(roster_of(room, speed=None) for room in rooms)
    play(DAYS_BEFORE * DAY)
    counts.clear()
    for minute in range(1, DAY + 1):
        play(DAYS_BEFORE * DAY + minute)
        if minute * 60 % CHECKPOINT_EVERY_S == 0:
            counts[topics.CHECKPOINTS] += sum(len(part) for role in roles for part in save(role))
    return counts


def measure():
    rooms = simulate_rooms(DAYS_BEFORE + 2)
    counts = bytes_by_topic(rooms)
    weights_kb = counts[topics.WEIGHTS] / 1000
    title = f"All traffic of a simulated room of {len(rooms[0].nodes)} nodes"
    return [
        row(title, counts.total() / 1000, "kB a day", "its weights alone", weights_kb),
        *(row(f"  {topic}", size / 1000, "kB a day") for topic, size in counts.most_common()),
    ]
