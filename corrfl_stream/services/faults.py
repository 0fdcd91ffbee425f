"""The faults of this process: what has gone wrong, and will not pass without a person.

Any part of a service may have one. `/healthz` names them, and so do the log and the monitor's metrics.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from corrfl_schemas.errors import InputError


class LastingError(InputError):
    """It ends a command with its message. A service names it as a fault, and keeps trying."""


class Part(NamedTuple):
    service: str
    partition: int = 0


PART: ContextVar[Part] = ContextVar("part", default=Part("corrfl"))  # noqa: B039
"""The service and partition that the running task works for."""

_watches: list[tuple[Part, Callable[[], str | None]]] = []


@contextmanager
def watching(fault: Callable[[], str | None]) -> Iterator[None]:
    """Inside the block, any text that `fault` returns is a fault of the running task's part.

    The text should not vary while the fault lasts, because it becomes a metric's label.
    """
    _watches.append(watch := (PART.get(), fault))
    try:
        yield
    finally:
        _watches.remove(watch)


def faults() -> dict[Part, str]:
    return {part: text for part, fault in list(_watches) if (text := fault())}
