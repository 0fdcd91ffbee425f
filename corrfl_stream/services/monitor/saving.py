"""A board in Kafka, so that a monitor with an empty disk need not read all history.

The compacted state topic holds one record a room, and one bookmark with the offsets that they cover. The
bookmark is written last. A room may be newer than it, which is harmless: reading again changes nothing.
"""

import asyncio
import logging
import zlib
from collections.abc import AsyncIterator, Iterable
from typing import Any

from aiokafka import TopicPartition

from corrfl_schemas import topics
from corrfl_schemas.fields import Versioned
from corrfl_schemas.scores import ServiceReport
from corrfl_stream.services.kafka.sink import send
from corrfl_stream.services.monitor.board import Board, RoomBoard

log = logging.getLogger(__name__)

INPUTS = (topics.SCORES, topics.EVENTS)
BOOKMARK_KEY = b"/bookmark"
MOST_BACKLOG = 20_000
"""Of a longer backlog of reports, only the newest of each key is decoded."""


class _Bookmark(Versioned):
    offsets: dict[str, int]
    services: dict[str, ServiceReport]
    refused: int


class _SavedRoom(Versioned):
    name: str
    room: RoomBoard


async def save(board: Board, producer: Any) -> None:
    bookmark = _Bookmark(offsets=board.offsets, services=board.services, refused=board.refused)
    names, board.unsaved = board.unsaved, set()
    place, records = (topics.MONITOR_STATE, board.partition), []
    try:
        for name in names:
            records.append((name.encode(), _packed(_SavedRoom(name=name, room=board.rooms[name]))))
            await asyncio.sleep(0)
        await send(producer, {place: records})
        await send(producer, {place: [(BOOKMARK_KEY, _packed(bookmark))]})
    except BaseException:
        board.unsaved |= names
        raise


def _packed(saved: Versioned) -> bytes:
    return zlib.compress(saved.model_dump_json().encode(), 1)


async def resume(partition: int, partitions: int, consumer: Any) -> Board:
    """The saved board, brought up to date. Faust reads far too slowly for that."""
    saved: dict[bytes, bytes] = {}
    async for records in _rest(consumer, TopicPartition(topics.MONITOR_STATE, partition), None):
        saved |= {record.key: record.value for record in records}
    try:
        board = await asyncio.to_thread(_restored, Board(partition, partitions), saved)
    except (ValueError, zlib.error) as error:
        log.warning("cannot use the saved state of partition %d, so reading it all: %r", partition, error)
        board = Board(partition, partitions)
    count = 0
    for topic in INPUTS:
        backlog: list[Any] = []
        long = False
        async for records in _rest(consumer, TopicPartition(topic, partition), board.offsets.get(topic)):
            backlog += records
            count += len(records)
            long = topic == topics.SCORES and (long or len(backlog) > MOST_BACKLOG)
            if topic == topics.EVENTS:
                await asyncio.to_thread(_read, board, topic, backlog)
                backlog = []
            elif long:
                backlog = list({record.key: record for record in backlog}.values())
        await asyncio.to_thread(_read, board, topic, sorted(backlog, key=lambda record: record.offset))
    log.info("resumed partition %d, and read the %d records since", partition, count)
    return board


def _restored(board: Board, saved: dict[bytes, bytes]) -> Board:
    if value := saved.pop(BOOKMARK_KEY, None):
        bookmark = _Bookmark.model_validate_json(zlib.decompress(value))
        board.offsets, board.services, board.refused = bookmark.offsets, bookmark.services, bookmark.refused
        for value in filter(None, saved.values()):
            kept = _SavedRoom.model_validate_json(zlib.decompress(value))
            board.rooms[kept.name] = kept.room
    return board


def _read(board: Board, topic: str, records: Iterable[Any]) -> None:
    for record in records:
        board.read(topic, record)


async def _rest(consumer: Any, place: Any, offset: int | None) -> AsyncIterator[list[Any]]:
    consumer.assign([place])
    if offset:
        consumer.seek(place, offset)
    end = (await consumer.end_offsets([place]))[place]
    while await consumer.position(place) < end:
        yield (await consumer.getmany(timeout_ms=50)).get(place, [])
