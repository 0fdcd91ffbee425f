"""Group members and runners on real Kafka, in the test's own process, so that it can choose their timing."""

import asyncio
import logging
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import pytest
from aiokafka import AIOKafkaClient

from corrfl_producers.replay import Replayer, roster_of, sources
from corrfl_schemas import topics
from corrfl_stream.federation.combiner.role import Combiner
from corrfl_stream.federation.worker.role import Worker
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.core.timing import Timeouts
from corrfl_stream.services.kafka import checkpoints, clients, runner
from corrfl_stream.services.kafka.feed import Feed
from corrfl_stream.services.kafka.hosting import GroupMember
from corrfl_stream.services.kafka.recovery import Job, recover
from corrfl_stream.services.kafka.sink import send, to_records
from corrfl_stream.services.lifecycle import Lifecycle
from corrfl_stream.services.monitor.stream import Stream
from testbed.rooms import small_room
from testbed.stack import Cluster

pytestmark = pytest.mark.slow

DATA = {topics.READINGS, topics.LABELS}


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("kafka")) as cluster:
        yield cluster.kafka


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.02)


def test_a_group_that_was_assigned_without_metadata_gets_its_partitions(kafka, monkeypatch, caplog):
    """Every refresh fails until the group has formed, as if the broker were away."""
    refresh, formed = AIOKafkaClient._metadata_update, []

    async def refresh_once_formed(*arguments):
        return bool(formed) and await refresh(*arguments)

    def have(partitions):
        return all(
            f"{name} has partitions {partitions}" in caplog.messages for name in ("monitor", "combiner")
        )

    async def run():
        lifecycle, job = Lifecycle(), Job(kafka, 1, lambda: Combiner(Recipe(), Timeouts()))
        both = asyncio.gather(Stream(kafka, 1, {}).run(lifecycle), GroupMember(job, lifecycle).run())
        try:
            await until(lambda: have([]))
            formed.append(True)
            await until(lambda: have([0]))
        finally:
            lifecycle.stopping.set()
            await both

    monkeypatch.setattr(AIOKafkaClient, "_metadata_update", refresh_once_formed)
    caplog.set_level(logging.INFO, "corrfl_stream")
    asyncio.run(run())


def test_an_answer_from_before_a_long_pause_does_not_show_that_a_role_has_caught_up(kafka):
    """The outlook would close minutes by the wall clock, though their readings wait on the broker."""

    async def run():
        async with clients.batch_consumer(kafka) as consumer, asyncio.timeout(60):
            feed = Feed(consumer, 0, {topics.TO_SITES: 0})
            while not feed.caught_up:
                await feed.next(200)
            feed.pause()
            await asyncio.sleep(3)
            await feed.next(0)
            assert not feed.caught_up
            while not feed.caught_up:
                await feed.next(200)

    asyncio.run(run())


@pytest.mark.parametrize(("group", "end"), [("m1", "crash"), ("m2", "crash after"), ("m3", "stop")])
def test_rooms_go_on_while_a_checkpoint_is_written_and_a_crash_or_a_stop_loses_nothing(
    kafka, monkeypatch, group, end
):
    room = replace(small_room(96), name=f"lab-{group}")
    replayers = [Replayer([room], source) for source in sources([room])]
    job = Job(kafka, 1, lambda: Worker(Recipe(), Timeouts(), group, "exact"))
    stopping = asyncio.Event()

    @asynccontextmanager
    async def running():
        started = runner.Runner(job, 0)
        task = asyncio.create_task(started.run(stopping, lambda: None))
        try:
            await until(lambda: started.ready or task.done())
            yield started, task
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task

    async def play(producer, live, until_min):
        await send(producer, to_records([b for r in replayers for b in r.play(until_min)], 1))
        await until(
            lambda: (
                room.name in live.role.rooms and live.role.rooms[room.name].frontier == room.start + until_min
            )
        )
        await until(lambda: not any(step.offsets.keys() & DATA for step in live.unwritten))

    def learned(role):
        (group,) = role.rooms[room.name].current_models().groups
        return role.rooms[room.name].frontier, [node.weights.tobytes() for node in group.learners.values()]

    async def run():
        async with clients.producer(kafka) as producer, running() as (live, task):
            await send(producer, to_records([roster_of(room, None).model_copy(update={"replay": None})], 1))
            await play(producer, live, 10)
            await until(lambda: not live.draft and not live.pacing.wants_checkpoint(0))
            generation = live.checkpoints.generation
            with monkeypatch.context() as slow_broker:
                slow_broker.setattr(checkpoints.Draft, "write_some", lambda *_: asyncio.sleep(0))
                slow_broker.setattr(runner, "DRAFT_WRITING_S", 0)
                live.pacing.stepped([], cost_s=1000)
                await until(lambda: live.draft)
                await play(producer, live, 25)
                assert live.draft.later_steps and live.checkpoints.generation == generation
                if end == "crash after":
                    slow_broker.undo()
                    slow_broker.setattr(checkpoints, "CHUNK_BYTES", 100)
                    await until(lambda: not live.draft)
                    await play(producer, live, 35)
                before = learned(live.role)
                if end == "stop":
                    # This draft stays slow, so the stop must put its own checkpoint in its place.
                    live.draft.write_some = lambda _: asyncio.sleep(0)
                    slow_broker.undo()
                    stopping.set()
                    await task
                task.cancel()
        saved = await checkpoints.Checkpoints(kafka, live.role.name, 0).read()
        assert saved.manifest.generation == generation + (end != "crash")
        assert bool(saved.steps) == (end != "stop")
        # Read no further than the journal goes.
        async with clients.batch_consumer(kafka) as consumer:
            progress = await recover(job, checkpoints.Checkpoints(kafka, live.role.name, 0), None, consumer)
        assert learned(progress.role) == before

    asyncio.run(run())
