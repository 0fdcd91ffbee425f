"""Sharing through `corrfl trainer` and a real Kafka."""

import asyncio
import signal

import pytest

from corrfl_producers.replay import Replayer, rosters_of, sources
from corrfl_schemas import topics
from corrfl_stream.offline.outlooks import outlooks_of
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.sink import send, to_records
from testbed.sharing_rooms import DAY, bare, stuffier, teacher
from testbed.stack import Cluster, messages, wait_for

PARTITIONS = 3


def write(kafka, batch):
    async def run():
        async with clients.producer(kafka) as producer:
            await send(producer, to_records(batch, PARTITIONS))

    asyncio.run(run())


def played(room, since_min, until_min):
    replayers = (Replayer([room], source, since_min) for source in sources([room]))
    return [block for replayer in replayers for block in replayer.play(until_min)]


@pytest.mark.slow
def test_rooms_on_three_partitions_get_the_backtests_outlooks_once_through_a_kill(tmp_path):
    names = {clients.partition_of(name, PARTITIONS): name for name in "abcdefghij"}
    early, late, lacking = rooms = [
        teacher(names[0], later_min=-400 * DAY),
        stuffier(teacher(names[1], seed=1, later_min=100), 2),
        bare(names[2]),
    ]
    expected = {name: list(run.each()) for name, (run, _) in outlooks_of(rooms).items()}
    assert expected[lacking.name][-1].basis == "borrowed"

    with Cluster(tmp_path, PARTITIONS) as cluster:
        kafka, trainer = cluster.kafka, cluster.start("trainer", "trainer")
        write(kafka, rosters_of(rooms, speed=None))
        # The room that borrows is far ahead of those that teach it.
        write(kafka, [*played(lacking, 0, 2 * DAY), *played(early, 0, 1900), *played(late, 0, 1500)])
        wait_for(lambda: len(messages(kafka, topics.SHARED_WEIGHTS)) >= 12, "a day's answers", 180, 0.5)
        trainer.process.send_signal(signal.SIGKILL)
        write(kafka, [*played(late, 1500, 2 * DAY), *played(early, 1900, 2 * DAY)])
        cluster.start("trainer", "trainer")
        wait_for(lambda: len(messages(kafka, topics.OUTLOOK)) >= 6 * DAY, "every outlook", 120, 2)
        made, answers = messages(kafka, topics.OUTLOOK), messages(kafka, topics.SHARED_WEIGHTS)
        refused = messages(kafka, topics.DEAD_LETTERS)

    assert {name: [outlook for outlook in made if outlook.room == name] for name in expected} == expected
    assert len({(answer.room, answer.time) for answer in answers}) == len(answers)
    assert not refused
