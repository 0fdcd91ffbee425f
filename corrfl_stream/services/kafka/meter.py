"""The run loop's measurements of itself."""

import time
from dataclasses import dataclass

from corrfl_schemas.liveness import Event
from corrfl_schemas.messages import Message
from corrfl_schemas.scores import MAX_FAILED_ROOMS, ServiceReport
from corrfl_stream.services.kafka.feed import Batch

EVERY_S = 2.0


@dataclass
class Meter:
    service: str
    partition: int
    step_s: float = 0
    delay_s: float = 0
    rebuild_s: float | None = None
    reported_s: float = 0

    def batch(self, batch: Batch, events: list[Event], step_s: float) -> None:
        self.step_s = max(self.step_s, step_s)
        for records in batch.values():
            self.delay_s = max(self.delay_s, time.time() - records[0].timestamp / 1000)
        # An outage's event and its first rebuilt model are committed together.
        if any(event.kind == "group_missing" for event in events):
            self.rebuild_s = step_s

    def reports(
        self, lag_records: int, dead_letters: int, lost_inputs: int, failed_rooms: list[str]
    ) -> list[Message]:
        if time.monotonic() - self.reported_s < EVERY_S:
            return []
        report = ServiceReport(
            service=self.service,
            partition=self.partition,
            sent_at_s=time.time(),
            lag_records=lag_records,
            step_s=self.step_s,
            delay_s=self.delay_s,
            dead_letters=dead_letters,
            lost_inputs=lost_inputs,
            rebuild_s=self.rebuild_s,
            failed_rooms=tuple(failed_rooms[:MAX_FAILED_ROOMS]),
        )
        self.reported_s, self.step_s, self.delay_s = time.monotonic(), 0, 0
        return [report]
