"""Tells the log and the monitor of this process's faults."""

import asyncio
import logging
import time
from contextlib import suppress

from corrfl_schemas.errors import InputError
from corrfl_schemas.scores import MAX_FAULT_CHARS, ServiceReport
from corrfl_stream.services.faults import Part, faults
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.sink import Outgoing, send, to_records
from corrfl_stream.settings.network import Kafka

log = logging.getLogger(__name__)

EVERY_S = 2.0
SEND_S = 5.0


async def raise_alarms(kafka: Kafka) -> None:
    """Runs until it is cancelled. It has a producer of its own, as the part at fault may have none."""
    before: dict[Part, str] = {}
    while True:
        await asyncio.sleep(EVERY_S)
        now = faults()
        for part in sorted(now.keys() - before.keys()):
            log.error("%s has a fault on partition %d: %s", *part, now[part])
        for part in sorted(before.keys() - now.keys()):
            log.info("%s no longer has a fault on partition %d", *part)
        if before := now:
            # The monitor may not write there, and shows its own faults itself.
            with suppress(*clients.INTERRUPTIONS, InputError):
                async with asyncio.timeout(SEND_S), clients.producer(kafka) as producer:
                    for part, text in now.items():
                        await send(producer, _records(part, text))


def _records(part: Part, text: str) -> Outgoing:
    idle = {"lag_records": 0, "step_s": 0, "delay_s": 0, "dead_letters": 0}
    report = ServiceReport(**part._asdict(), **idle, sent_at_s=time.time(), fault=text[:MAX_FAULT_CHARS])
    return to_records([report], part.partition + 1, home=part.partition)
