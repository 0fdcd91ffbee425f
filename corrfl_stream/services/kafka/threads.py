"""The threads in which roles work, so that the loop which talks to Kafka never waits for one.

The outlook has its own, as the fan must not wait for a role that is slow or stuck. The other roles share
theirs: more threads would only take the GIL from that loop.
"""

import asyncio
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

STALL_S = 120.0
Result = TypeVar("Result")


class Threads:
    def __init__(self) -> None:
        self._stepper, self._others = ThreadPoolExecutor(1), ThreadPoolExecutor(6)
        self._busy: dict[int, tuple[str, float]] = {}
        """By thread, for which role it works, and since when."""
        self.checkpointing: set[object] = set()
        """Runners take turns at checkpoints that can wait. Side by side, all would take as long."""

    async def step(self, role: str, work: Callable[..., Result], *arguments: Any) -> Result:
        """One at a time."""
        return await asyncio.wrap_future(self._stepper.submit(self._run, role, work, *arguments))

    async def aside(self, role: str, work: Callable[..., Result], *arguments: Any) -> Result:
        """For saving and restoring, which no other role's step should wait for."""
        return await asyncio.wrap_future(self._others.submit(self._run, role, work, *arguments))

    def _run(self, role: str, work: Callable[..., Result], *arguments: Any) -> Result:
        self._busy[threading.get_ident()] = role, time.monotonic()
        try:
            return work(*arguments)
        finally:
            del self._busy[threading.get_ident()]

    def stall(self, role: str, limit_s: float | None = None) -> str | None:
        """What to say if one piece of the role's work has taken too long."""
        limit_s = STALL_S if limit_s is None else limit_s
        for thread, (whose, since_s) in list(self._busy.items()):
            if whose == role and time.monotonic() - since_s > limit_s:
                return f"One step has taken over {limit_s:g} s, in {_place_of(thread)}. Restart the service."
        return None


def _place_of(thread: int) -> str:
    """The module of ours that the thread is in."""
    frame = sys._current_frames().get(thread)
    while frame and not (name := str(frame.f_globals.get("__name__"))).startswith("corrfl_"):
        frame = frame.f_back
    return name if frame else "a library"


_OUTLOOKS, _SHARED = Threads(), Threads()


def threads_of(role: str) -> Threads:
    return _OUTLOOKS if role == "outlook" else _SHARED
