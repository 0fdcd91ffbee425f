"""Whole batches hold the very records that aiokafka would have given one by one."""

import struct

import pytest
from aiokafka import TopicPartition
from aiokafka.consumer import fetcher
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.memory_records import MemoryRecords

from corrfl_stream.services.kafka.internals import WHOLE_BATCHES

PRODUCER, CONTROL_BIT, ATTRIBUTES_AT = 7, 0x20, 22


def batch(first, count, marker=None):
    builder = DefaultRecordBatchBuilder(2, 0, 1, PRODUCER, 0, 0, 10_000)
    for place in range(count):
        key = b"key" if marker is None else struct.pack(">hh", 0, marker == "commit")
        builder.append(place, 1000, key, b"%d" % (first + place), [])
    built = bytearray(builder.build())
    built[:8] = struct.pack(">q", first)
    built[ATTRIBUTES_AT] |= CONTROL_BIT * (marker is not None)
    return bytes(built)


LOG = [(0, 3), (3, 1, "commit"), (4, 2), (6, 1, "abort"), (7, 2), (9, 1, "commit")]


@pytest.mark.parametrize(("position", "offsets"), [(0, [0, 1, 2, 7, 8]), (2, [2, 7, 8]), (8, [8]), (9, [])])
def test_what_was_aborted_or_lies_before_the_position_is_left_out(position, offsets):
    fetched = b"".join(
        batch(first, count, *marker) for first, count, *marker in LOG if first + count > position
    )
    aborted = [(PRODUCER, 4)] if position < 7 else []
    single, whole = (
        fetcher.PartitionRecords(
            *(TopicPartition("t", 0), MemoryRecords(fetched), aborted, position),
            *(for_keys, None, False, fetcher.READ_COMMITTED),
        )
        for for_keys in (None, WHOLE_BATCHES)
    )
    expected = [(offset, b"%d" % offset) for offset in offsets]
    assert [(record.offset, record.value) for record in single] == expected
    assert [(record.offset, record.value) for records in whole for record in records] == expected
    assert whole.next_fetch_offset == single.next_fetch_offset == 10
