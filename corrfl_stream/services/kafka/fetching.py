"""How every consumer of this process unpacks what it has fetched. Importing it puts that into aiokafka.

- A control batch that Kafka's cleaner has emptied is skipped, as Java's client does. aiokafka would raise.
- A batch that cannot be read is named by its place.
- A consumer may ask for Kafka's batches whole, which is several times quicker. aiokafka unpacks a batch in C,
  but then copies each record to a `ConsumerRecord` in Python, and has no option to leave that out. Here it is
  shown each batch as if that were a single record. So it still checks the sums, skips what was aborted and
  keeps the position, but once a batch.
"""

from bisect import bisect_left
from collections.abc import Iterator
from operator import attrgetter
from typing import Any, NamedTuple

from aiokafka.consumer import fetcher
from aiokafka.consumer.fetcher import PartitionRecords
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord

from corrfl_stream.services.faults import LastingError

WHOLE = object()
"""In place of a deserializer of keys, it asks for whole batches."""


class _Records(PartitionRecords):  # type: ignore[misc]
    def _contains_abort_marker(self, batch: Any) -> bool:
        marker = next(batch, None)
        return marker is not None and bool(ControlRecord.parse(marker.key) == ABORT_MARKER)

    def _unpack_records(self) -> Iterator[Any]:
        try:
            yield from super()._unpack_records()
        except Exception as error:
            raise LastingError(
                f"The batch at offset {self.next_fetch_offset} of {self._tp.topic}, partition "
                f"{self._tp.partition}, cannot be read: {error!r}. See docs/runbook.md#servicefault."
            ) from error


class _AsOneRecord(NamedTuple):
    offset: int
    """Of the last."""
    records: list[Any]


class _Batch:
    def __init__(self, batch: Any) -> None:
        self._batch = batch

    def __getattr__(self, name: str) -> Any:
        return getattr(self._batch, name)

    def __next__(self) -> Any:
        """How the marker of a transaction is read."""
        return next(self._batch)

    def __iter__(self) -> Iterator[_AsOneRecord]:
        if records := list(self._batch):
            yield _AsOneRecord(records[-1].offset, records)


class _Batches:
    def __init__(self, fetched: Any) -> None:
        self._fetched, self.has_next = fetched, fetched.has_next

    def next_batch(self) -> _Batch:
        return _Batch(self._fetched.next_batch())


class _WholeBatches(_Records):
    def _consumer_record(self, _place: Any, batch: _AsOneRecord) -> list[Any]:
        # After a seek, the broker sends all of the batch that holds the position.
        return batch.records[bisect_left(batch.records, self.next_fetch_offset, key=attrgetter("offset")) :]


def _unpacker(place: Any, fetched: Any, aborted: Any, offset: int, for_keys: Any, *rest: Any) -> Any:
    if for_keys is WHOLE:
        return _WholeBatches(place, _Batches(fetched), aborted, offset, None, *rest)
    return _Records(place, fetched, aborted, offset, for_keys, *rest)


fetcher.PartitionRecords = _unpacker
