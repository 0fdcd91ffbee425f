"""The threads in which roles work, so that the event loop which talks to Kafka never waits for a role.

The outlook and the combiner have their own, because their results must not queue behind a trainer that is
busy or stuck. The other roles share theirs: more threads would only take the GIL from the event loop.
"""

import asyncio
import ctypes
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

STALL_S = 120.0
Result = TypeVar("Result")


class _Pool:
    def __init__(self) -> None:
        self.stepper, self.others = ThreadPoolExecutor(1), ThreadPoolExecutor(6)
        self.checkpointing: set[object] = set()
        """The runners that are writing a checkpoint. A routine checkpoint waits until there are none."""


_OWN, _SHARED = {"outlook": _Pool(), "combiner": _Pool()}, _Pool()
_busy: dict[int, tuple[str, float]] = {}
"""The role that each busy thread works for, and since when."""


def pool_of(role: str) -> _Pool:
    return _OWN.get(role, _SHARED)


async def step(role: str, work: Callable[..., Result], *arguments: Any) -> Result:
    """Run the work in the role's one thread for steps."""
    return await asyncio.wrap_future(pool_of(role).stepper.submit(_run, role, work, *arguments))


async def aside(role: str, work: Callable[..., Result], *arguments: Any) -> Result:
    """Run the work in another thread, so that no step waits while a role is saved or restored."""
    return await asyncio.wrap_future(pool_of(role).others.submit(_run, role, work, *arguments))


def _run(role: str, work: Callable[..., Result], *arguments: Any) -> Result:
    _busy[threading.get_ident()] = role, time.monotonic()
    try:
        return work(*arguments)
    finally:
        del _busy[threading.get_ident()]


def stall(role: str, limit_s: float | None = None) -> str | None:
    """What to tell the user, if one piece of the role's work has taken too long."""
    limit_s = STALL_S if limit_s is None else limit_s
    for thread, (whose, since_s) in list(_busy.items()):
        if whose == role and time.monotonic() - since_s > limit_s:
            return f"One step has taken over {limit_s:g} s, in {_module_of(thread)}. Restart the service."
    return None


def _module_of(thread: int) -> str:
    """The innermost module of ours that the thread is running."""
    frame = sys._current_frames().get(thread)
    while frame and not (name := str(frame.f_globals.get("__name__"))).startswith("corrfl_"):
        frame = frame.f_back
    return name if frame else "a library"


def release_memory() -> None:
    """Return freed memory to the system. After a large checkpoint, glibc would keep much of it."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
