"""The text of /metrics. That of thousands of rooms takes longer to make than Prometheus would wait."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.registry import Collector

ALWAYS_FRESH_ROOMS = 100
REUSE = 9
"""With more rooms, their text is served for this many times its cost, so scrapes take a tenth of a core."""
RENEWING_S = 60.0
"""And for up to this much longer while the next is made."""
SENDING_S = 3.0
"""With no text that young, a scrape waits until this long before its timeout. Then it goes without rooms."""


@dataclass
class RoomTexts:
    _text: bytes = b""
    _taken_s: float = -math.inf
    _good_until_s: float = -math.inf
    _making: asyncio.Task[None] | None = None

    async def newest(
        self, collector: Callable[[], Collector], rooms: int, timeout_s: float | None
    ) -> tuple[bytes, float | None]:
        """The rooms' series, and their age in seconds. That is None if there are none yet."""
        if rooms <= ALWAYS_FRESH_ROOMS:
            self._text, self._good_until_s = b"", -math.inf
            return await asyncio.to_thread(generate_latest, collector()), 0
        if time.monotonic() >= self._good_until_s:
            making = self._making = self._making or asyncio.create_task(self._make(collector))
            if self._is_too_old():
                patience_s = timeout_s and max(timeout_s - SENDING_S, timeout_s / 3)
                await asyncio.wait([making], timeout=patience_s)
            if making.done():
                self._making = None
                making.result()
        return (b"", None) if self._is_too_old() else (self._text, time.monotonic() - self._taken_s)

    def _is_too_old(self) -> bool:
        return time.monotonic() > self._good_until_s + RENEWING_S

    async def _make(self, collector: Callable[[], Collector]) -> None:
        taken_s = time.monotonic()
        self._text, cost_s = await asyncio.to_thread(_timed_text, collector())
        self._taken_s, self._good_until_s = taken_s, time.monotonic() + REUSE * cost_s
        self._making = None


def _timed_text(collector: Collector) -> tuple[bytes, float]:
    began_s = time.thread_time()
    return generate_latest(collector), time.thread_time() - began_s
