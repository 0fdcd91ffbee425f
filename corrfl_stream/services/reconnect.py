"""The one loop that makes a lost connection again."""

import asyncio
import gc
import logging
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from corrfl_schemas.errors import InputError
from corrfl_stream.services.faults import LastingError, watching

log = logging.getLogger(__name__)

RETRY_S = 1.0
STRIKES = 3
"""Errors that are not known to pass become a fault once they have ended this many attempts."""
SETTLED_S = 10.0
"""A connection that has worked this long has no fault. Many errors come only with the first records."""
FORGIVEN_S = 600.0
"""Earlier errors count until it has worked this long, so that an error that recurs slowly is a fault too."""
LONGEST_FAULT_RETRY_S = 15.0
WAITS_A_COLLECTION = 20
_collect_after_s = 0.0


def free_failed_attempts() -> None:
    """Collect garbage, because each failed attempt leaves megabytes of TLS state in reference cycles.

    Those are too few objects to trigger a collection. One visits every room, so a large process waits longer
    between two.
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
    """Those of the interruptions that no attempt will get past. They are raised."""
    longest_retry_s: float = RETRY_S
    """The wait between attempts doubles up to this."""
    passes: Callable[[Exception], bool] = lambda _: True
    """Whether an interruption is of a kind that passes by itself. The others become faults."""
    up: bool = False
    _up_since_s: float = math.inf
    _strikes: int = 0
    _fault: str | None = None
    _retry_s: float = RETRY_S
    _last_error: type[Exception] | None = None

    def connected(self) -> None:
        """An attempt calls this once it works."""
        if not self.up:
            self.up, self._up_since_s = True, time.monotonic()
        if self._last_error and not self.fault():
            log.info("%s is back", self.name)
            self._last_error, self._retry_s = None, RETRY_S

    def fault(self) -> str | None:
        up_s = time.monotonic() - self._up_since_s if self.up else 0
        if up_s > SETTLED_S:
            self._fault, self._retry_s = None, RETRY_S
        if up_s > FORGIVEN_S:
            self._strikes = 0
        return self._fault

    async def keep_up(self, attempt: Callable[[], Awaitable[None]], stopping: asyncio.Event) -> None:
        """Make attempts until `stopping` is set. A running attempt is not cancelled, so that it can drain."""
        with watching(self.fault):
            while not stopping.is_set():
                try:
                    await attempt()
                    continue
                except self.interruptions as error:
                    if isinstance(error, self.refusals) and not isinstance(error, LastingError):
                        raise
                    self._note(error)
                finally:
                    self.up = False
                free_failed_attempts()
                with suppress(TimeoutError):
                    await asyncio.wait_for(stopping.wait(), self._retry_s)
                longest_s = max(self.longest_retry_s, LONGEST_FAULT_RETRY_S if self._fault else 0)
                self._retry_s = min(2 * self._retry_s, longest_s)

    def _note(self, error: Exception) -> None:
        self.fault()
        passes, explained = self.passes(error), isinstance(error, InputError)
        if type(error) is not self._last_error:
            trace = None if passes else error.__cause__ if explained else error
            log.warning("%s is interrupted, and will try again: %r", self.name, error, exc_info=trace)
        self._last_error = type(error)
        if not passes:
            self._strikes += STRIKES if explained else 1
            if self._strikes >= STRIKES:
                self._fault = str(error) if explained else f"{self.name} keeps failing: {_cause(error)!r}"


def _cause(error: BaseException) -> BaseException:
    return _cause(error.__cause__) if error.__cause__ else error
