"""Saves a board in Kafka, so that a monitor with an empty disk need not read all history.

The compacted state topic holds one record a room, and one bookmark with the offsets that they cover. The
bookmark is written last. A room may be newer than it, which is harmless: reading again changes nothing.
"""

import asyncio
import logging
import zlib
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from aiokafka import TopicPartition

from corrfl_schemas import topics
from corrfl_stream.reporting.stored import Bookmark, SavedReports
from corrfl_stream.services.kafka.clients import partition_of
from corrfl_stream.services.kafka.sink import send
from corrfl_stream.services.monitor.board import Board

log = logging.getLogger(__name__)

INPUTS = (topics.SCORES, topics.EVENTS)
BOOKMARK_KEY = b"/bookmark"
MOST_BACKLOG = 20_000
"""Of a longer backlog of reports, only the newest of each key is decoded."""
SAVE_AFTER_RECORDS = MOST_BACKLOG // 2


@dataclass
class SaveSchedule:
    """Makes saves rare: with its charts, a saved room is far larger than the reports since the last save."""

    _saved: dict[int, tuple[int, set[str]]] = field(default_factory=dict)
    """By partition, the sum of the board's offsets and its rooms at the last save."""

    def take_due(self, board: Board) -> bool:
        """Whether rooms have come or gone, or many records were read. If so, the board counts as saved."""
        position, rooms = sum(board.offsets.values()), set(board.ledger.rooms)
        saved_position, saved_rooms = self._saved.get(board.partition, (0, set()))
        rooms_changed = rooms != saved_rooms or not board.unsaved <= rooms
        if is_due := rooms_changed or abs(position - saved_position) >= SAVE_AFTER_RECORDS:
            self._saved[board.partition] = position, rooms
        return is_due


async def save(board: Board, producer: Any) -> None:
    bookmark = Bookmark.of_ledger(board.ledger, board.offsets, board.refused)
    names, board.unsaved = board.unsaved, set()
    place = (topics.MONITOR_STATE, board.partition)
    records: list[tuple[bytes, Any]] = []
    try:
        for name in names:
            room = board.ledger.rooms.get(name)
            # With no value, compaction removes the room's records.
            records.append((name.encode(), room and SavedReports.of_room(name, room).packed()))
            await asyncio.sleep(0)
        await send(producer, {place: records})
        await send(producer, {place: [(BOOKMARK_KEY, bookmark.packed())]})
    except BaseException:
        board.unsaved |= names
        raise


async def resume(partition: int, partitions: int, consumer: Any) -> Board:
    """Load the saved board, and read the records since, before the monitor shows it."""
    saved: dict[bytes, bytes | None] = {}
    async for records in _read_to_end(consumer, TopicPartition(topics.MONITOR_STATE, partition), {}):
        saved |= {record.key: record.value for record in records}
    try:
        board = await asyncio.to_thread(restore, partition, partitions, saved)
    except (ValueError, zlib.error) as error:
        log.warning("cannot use the saved state of partition %d, so reading it all: %r", partition, error)
        board = restore(partition, partitions, {})
    count = 0
    for topic in INPUTS:
        backlog: list[Any] = []
        long = False
        async for records in _read_to_end(consumer, TopicPartition(topic, partition), board.offsets):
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


def restore(partition: int, partitions: int, saved: Mapping[bytes, bytes | None]) -> Board:
    """`saved` has the newest value of each key on the state topic."""
    board = Board(partition, partitions, lambda room: partition_of(room, partitions) == partition)
    if packed := saved.get(BOOKMARK_KEY):
        bookmark = Bookmark.unpacked(packed)
        board.ledger, board.offsets, board.refused = bookmark.ledger(), bookmark.offsets, bookmark.refused
        for kept in (
            SavedReports.unpacked(value) for key, value in saved.items() if value and key != BOOKMARK_KEY
        ):
            if board.owns(kept.name):
                board.ledger.rooms[kept.name] = kept.room()
            else:
                board.unsaved.add(kept.name)
    return board


def _read(board: Board, topic: str, records: Iterable[Any]) -> None:
    for record in records:
        room = (record.key or b"").partition(b"/")[0].decode(errors="replace")
        # Rooms move when partitions are added, and leave their old reports behind.
        if room and not board.owns(room):
            board.offsets[topic] = record.offset + 1
        else:
            board.read(topic, record)


async def _read_to_end(consumer: Any, place: Any, offsets: dict[str, int]) -> AsyncIterator[list[Any]]:
    consumer.assign([place])
    end = (await consumer.end_offsets([place]))[place]
    # An offset past the end belongs to an earlier topic of the same name.
    if offsets.get(place.topic, 0) > end:
        del offsets[place.topic]
    if offset := offsets.get(place.topic):
        consumer.seek(place, offset)
    while await consumer.position(place) < end:
        yield (await consumer.getmany(timeout_ms=50)).get(place, [])
