"""The text of /metrics, which takes seconds to make for thousands of rooms."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.registry import Collector

ALWAYS_FRESH_ROOMS = 100
REUSE = 9
"""With more rooms, a scrape is served for this many times its cost, so scrapes take a tenth of a core."""
RENEWING_S = 30.0
"""And for up to this much longer while the next is made, since Prometheus would not wait for that."""


@dataclass
class Scrapes:
    _text: bytes = b""
    _good_until_s: float = -math.inf
    _making: asyncio.Task[None] | None = None

    async def text(self, collector: Callable[[], Collector], rooms: int) -> bytes:
        if rooms <= ALWAYS_FRESH_ROOMS:
            return await asyncio.to_thread(generate_latest, collector())
        if (overdue_s := time.monotonic() - self._good_until_s) >= 0:
            if not self._making or self._making.done():
                self._making = asyncio.create_task(self._make(collector))
            if overdue_s > RENEWING_S:
                await asyncio.shield(self._making)
        return self._text

    async def _make(self, collector: Callable[[], Collector]) -> None:
        began_s = time.process_time()
        self._text = await asyncio.to_thread(generate_latest, collector())
        self._good_until_s = time.monotonic() + REUSE * (time.process_time() - began_s)
