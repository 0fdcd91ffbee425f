"""The one loop that makes a lost connection again."""

import asyncio
import gc
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

log = logging.getLogger(__name__)

RETRY_S = 1.0
WAITS_A_COLLECTION = 20
_collect_after_s = 0.0


def free_failed_attempts() -> None:
    """Each leaves megabytes of TLS state in reference cycles, in too few objects to start a collection.

    A collection visits every room, so a large process has one less often.
    """
    global _collect_after_s
    if (began_s := time.monotonic()) >= _collect_after_s:
        gc.collect()
        _collect_after_s = began_s + WAITS_A_COLLECTION * (time.monotonic() - began_s)


@dataclass
class Connection:
    name: str
    """What the log calls it, such as "Kafka's producer"."""
    interruptions: tuple[type[Exception], ...]
    """The errors that another attempt may get past."""
    refusals: tuple[type[Exception], ...] = ()
    """Those among them that it will not."""
    longest_retry_s: float = RETRY_S
    """The wait between attempts doubles up to this."""
    up: bool = False
    _retry_s: float = RETRY_S
    _last_error: type[Exception] | None = None

    def connected(self) -> None:
        """An attempt calls this once it works."""
        if self._last_error:
            log.info("%s is back", self.name)
        self.up, self._last_error, self._retry_s = True, None, RETRY_S

    async def keep_up(self, attempt: Callable[[], Awaitable[None]], stopping: asyncio.Event) -> None:
        """Attempt until `stopping` is set. An attempt in hand is not cancelled, so that it can drain."""
        while not stopping.is_set():
            try:
                await attempt()
                continue
            except self.refusals:
                raise
            except self.interruptions as error:
                if type(error) is not self._last_error:
                    log.warning("%s is interrupted, and will try again: %r", self.name, error)
                self._last_error = type(error)
            finally:
                self.up = False
            free_failed_attempts()
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), self._retry_s)
            self._retry_s = min(2 * self._retry_s, self.longest_retry_s)
