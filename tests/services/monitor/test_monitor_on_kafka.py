"""The monitor on a real broker. The tests share one, and all but the last leave the monitor running."""

import asyncio
import os
import re
import threading
from contextlib import chdir

import psutil
import pytest

from corrfl_schemas import topics
from corrfl_stream.demo.processes import stop
from corrfl_stream.reporting.stored import Bookmark
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.clients import partition_of
from corrfl_stream.services.kafka.sink import send, to_records
from corrfl_stream.services.lifecycle import Lifecycle
from corrfl_stream.services.monitor import saving, stream
from corrfl_stream.services.monitor.saving import SAVE_AFTER_RECORDS
from testbed.reports import announce, event, trainer, worker
from testbed.stack import Cluster, get, messages, metric, publish, records, wait_for

ROOMS = [f"room{number}" for number in range(8)]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), partitions=2) as cluster:
        with chdir(tmp_path_factory.mktemp("working")):
            cluster.start("monitor", "monitor")
        cluster.ready()
        yield cluster


def mae(cluster, room, name="monitor"):
    return metric(f"{cluster.url(name)}/metrics", "corrfl_mae_ppm", room=room, model="live")


def report(cluster, minute):
    """Every room's error becomes `minute`."""
    announce(cluster.kafka, [worker(room, minute, mae_ppm=minute) for room in ROOMS])


def shown(cluster, minute, names=("monitor",)):
    """Whether each room has that error, on exactly one of the monitors."""
    return all([ppm for name in names if (ppm := mae(cluster, room, name))] == [minute] for room in ROOMS)


def test_faust_opens_no_port_and_leaves_no_file(cluster):
    process = psutil.Process(cluster.services["monitor"].pid)
    listening = [tuple(c.laddr) for c in process.net_connections() if c.status == psutil.CONN_LISTEN]
    assert listening == [("127.0.0.1", cluster.ports["monitor"])]
    assert os.listdir(process.cwd()) == []


def test_bad_records_become_dead_letters_and_stop_nothing(cluster):
    publish(
        cluster.kafka,
        topics.SCORES,
        [b"\xff", b"", {"kind": "trainer"}, {"kind": "room", "version": 2}],
        b"x",
    )
    publish(cluster.kafka, topics.EVENTS, [b"[]"])
    report(cluster, 1)
    wait_for(lambda: shown(cluster, 1), "the good reports")
    wait_for(lambda: len(messages(cluster.kafka, topics.DEAD_LETTERS)) == 5, "the dead letters")
    assert metric(f"{cluster.url('monitor')}/metrics", "corrfl_dead_letters_total", service="monitor") == 5


def test_after_kill_9_it_is_right_again_without_reading_all_history(cluster):
    announce(cluster.kafka, [trainer(room, minute) for room in ROOMS for minute in range(100)])
    report(cluster, 2)
    wait_for(lambda: shown(cluster, 2), "the reports")
    for partition in range(2):
        publish(cluster.kafka, topics.SCORES, [b""] * SAVE_AFTER_RECORDS, b"x/trace", partition)

    def is_saved():
        newest = {
            r.partition: r.value
            for r in records(cluster.kafka, topics.MONITOR_STATE)
            if r.key == b"/bookmark"
        }
        offsets = [Bookmark.unpacked(value).offsets.get(topics.SCORES, 0) for value in newest.values()]
        return len(offsets) == 2 and min(offsets) > SAVE_AFTER_RECORDS

    wait_for(is_saved, "a save")
    monitor = cluster.services["monitor"]
    monitor.process.kill()
    monitor.process.wait()
    monitor.log.write_text("")
    report(cluster, 3)
    monitor.start()
    cluster.ready()
    assert shown(cluster, 3)
    # These were last reported before the save, and nothing will say them again.
    assert metric(f"{cluster.url('monitor')}/metrics", "corrfl_group_up") == 3 * len(ROOMS)
    assert sum(map(int, re.findall(r"read the (\d+) records since", monitor.log.read_text()))) < 800


def test_an_event_whose_transaction_was_aborted_is_never_listed(cluster):
    def page():
        return get(f"{cluster.url('monitor')}/?room=room0")

    async def write():
        async with clients.producer(cluster.kafka, "a-service") as producer:
            await producer.begin_transaction()
            await send(producer, to_records([event("clock_fast", 1, "room0", node="aborted-node")], 2))
            await asyncio.sleep(0.5)
            assert "aborted-node" not in page()
            await producer.abort_transaction()
            async with producer.transaction():
                await send(producer, to_records([event("clock_fast", 2, "room0", node="committed-node")], 2))

    announce(cluster.kafka, [trainer("room0", 100)])
    asyncio.run(write())
    wait_for(lambda: "committed-node" in page(), "the committed event")
    assert "aborted-node" not in page()


@pytest.mark.slow
def test_a_retired_rooms_series_and_saved_state_go(cluster):
    def saved():
        return [
            record.value for record in records(cluster.kafka, topics.MONITOR_STATE) if record.key == b"old"
        ]

    announce(cluster.kafka, [trainer("old", 1), worker("old", 1)])
    wait_for(saved, "the room to be saved")
    assert mae(cluster, "old") == 6
    announce(cluster.kafka, [event("room_retired", 2, "old")])
    wait_for(lambda: saved()[-1] is None, "its record to be deleted")
    assert 'room="old"' not in get(f"{cluster.url('monitor')}/metrics")


def test_a_second_monitor_takes_some_rooms_and_gives_them_back_on_sigterm(cluster):
    assert {partition_of(room, 2) for room in ROOMS} == {0, 1}
    second = cluster.start("second", "monitor")
    cluster.ready()
    report(cluster, 4)
    wait_for(lambda: shown(cluster, 4, ("monitor", "second")), "each room on one monitor")
    assert 0 < sum(mae(cluster, room, "second") is not None for room in ROOMS) < len(ROOMS)
    second.process.terminate()
    assert second.process.wait(30) == 0
    del cluster.services["second"]
    wait_for(lambda: shown(cluster, 4), "the rooms to come back")


def test_it_comes_through_the_loss_of_its_broker(cluster):
    report(cluster, 5)
    wait_for(lambda: shown(cluster, 5), "the reports")
    cluster.broker.process.kill()
    cluster.broker.process.wait()
    wait_for(lambda: not get(f"{cluster.url('monitor')}/readyz"), "it to say that it is not ready")
    assert shown(cluster, 5) and get(f"{cluster.url('monitor')}/healthz")
    cluster.broker.start()
    cluster.ready()
    report(cluster, 6)
    wait_for(lambda: shown(cluster, 6), "new reports")


def test_a_crashed_faust_app_is_replaced(cluster, monkeypatch, caplog):
    """In this process, as nothing outside it can make the broker fail at just that moment."""
    stop([cluster.services.pop("monitor")], 30)
    failures, boards, lifecycle = [ConnectionError("lost while resuming")], {}, Lifecycle()

    async def resume(*arguments):
        if failures:
            raise failures.pop()
        return await saving.resume(*arguments)

    async def run():
        following = stream.Stream(cluster.kafka, 2, boards)
        running = asyncio.create_task(following.run(lifecycle))
        await asyncio.to_thread(wait_for, lambda: following.following, "the second app")
        await asyncio.to_thread(report, cluster, 7)
        await asyncio.to_thread(wait_for, lambda: readings() == [7] * len(ROOMS), "new reports")
        lifecycle.stopping.set()
        await running

    def readings():
        return [room.groups["m3"].readings for b in boards.values() for room in b.ledger.rooms.values()]

    monkeypatch.setattr(stream, "resume", resume)
    monkeypatch.setattr(threading, "excepthook", threading.excepthook)
    asyncio.run(run())
    assert "lost while resuming" in caplog.text
