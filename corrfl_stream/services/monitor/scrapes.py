"""A cache of the rooms' series for /metrics. With thousands of rooms they take seconds to write."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

ALWAYS_FRESH_ROOMS = 100
REUSE = 40
"""With more rooms, a text is reused for this many times its CPU cost, so it takes a fortieth of a core."""
RENEWING_S = 60.0
"""While the next text is being written, the last one is served for up to this much longer."""
SENDING_S = 3.0
"""A scrape that has to wait for a text gives up this long before its timeout, and goes without the rooms."""

Writer = Callable[[], bytes]


@dataclass
class ScrapeCache:
    _text: bytes = b""
    _taken_s: float = -math.inf
    _good_until_s: float = -math.inf
    _making: asyncio.Task[None] | None = None

    async def newest(
        self, prepare: Callable[[], Writer], rooms: int, timeout_s: float | None
    ) -> tuple[bytes, float | None]:
        """Return the rooms' series and their age in seconds, which is None if there are none to serve.

        `prepare` takes a snapshot on the event loop. The function that it returns writes it in a thread.
        """
        if rooms <= ALWAYS_FRESH_ROOMS:
            self._text, self._good_until_s = b"", -math.inf
            return await asyncio.to_thread(prepare()), 0
        if time.monotonic() >= self._good_until_s:
            making = self._making = self._making or asyncio.create_task(self._make(prepare))
            if self._is_too_old():
                patience_s = timeout_s and max(timeout_s - SENDING_S, timeout_s / 3)
                await asyncio.wait([making], timeout=patience_s)
            if making.done():
                self._making = None
                making.result()
        return (b"", None) if self._is_too_old() else (self._text, time.monotonic() - self._taken_s)

    def _is_too_old(self) -> bool:
        return time.monotonic() > self._good_until_s + RENEWING_S

    async def _make(self, prepare: Callable[[], Writer]) -> None:
        taken_s = time.monotonic()
        self._text, cost_s = await asyncio.to_thread(_timed, prepare())
        self._taken_s, self._good_until_s = taken_s, time.monotonic() + REUSE * cost_s
        self._making = None


def _timed(write: Writer) -> tuple[bytes, float]:
    began_s = time.thread_time()
    return write(), time.thread_time() - began_s
