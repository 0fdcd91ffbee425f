"""Runs roles as a service."""

import asyncio
import logging
import os
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from corrfl_schemas.errors import InputError
from corrfl_stream.roles.core.role import Role
from corrfl_stream.services.faults import PART, Part, watching
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.checkpoints import services_with_state
from corrfl_stream.services.kafka.consumer_group import DRAIN_S, Membership
from corrfl_stream.services.kafka.recovery import Job
from corrfl_stream.services.kafka.threads import threads_of
from corrfl_stream.services.kafka.watch import Work, with_topics
from corrfl_stream.services.lifecycle import Lifecycle, serve
from corrfl_stream.services.reconnect import Connection
from corrfl_stream.settings.network import Kafka, Serving

log = logging.getLogger(__name__)

Maker = Callable[[], Role[Any]]
"""Gives a fresh role. There is one for every partition that this process comes to own."""


def host(
    service: str,
    make: Maker,
    kafka: Kafka,
    serving: Serving,
    guests: Mapping[str, Maker] | None = None,
    guest_work: Mapping[str, Work] | None = None,
) -> None:
    """Run the role that `make` gives, which ends the service if it refuses its settings or lacks a right.

    The guests, by name, share its process. Whatever goes wrong with one is a fault of that guest alone.
    """
    name = make().name

    async def run_role(make: Maker, name: str, lifecycle: Lifecycle, partitions: int, is_guest: bool) -> None:
        PART.set(Part(name))
        with watching(partial(threads_of(name).stall, name)):
            # The first may have to wake a GPU.
            if await lifecycle.unless_stopped(threads_of(name).aside(name, make)):
                await Membership(Job(kafka, partitions, make), lifecycle, may_refuse=not is_guest).run()

    others = {n: partial(run_role, m, n, is_guest=True) for n, m in (guests or {}).items()}

    async def work(lifecycle: Lifecycle, partitions: int) -> None:
        if name.startswith("worker"):
            done, connection = asyncio.Event(), clients.connection("The list of Kafka's groups")
            await lifecycle.unless_stopped(
                connection.keep_up(lambda: _refuse_overlap(name, kafka, done), done)
            )
        await lifecycle.together(
            _start(partial(run_role, make, name, is_guest=False), lifecycle, partitions),
            *(_as_guest(guest, run, lifecycle, partitions) for guest, run in others.items()),
            *(
                _as_guest(n, run, lifecycle, partitions, is_awaited=False)
                for n, run in (guest_work or {}).items()
            ),
        )

    try:
        serve(service, serving, lambda lifecycle: with_topics(kafka, lifecycle, work))
    finally:
        for role in (name, *others):
            if stall := threads_of(role).stall(role, DRAIN_S):
                # Python would wait for that thread for ever.
                log.error("%s did not stop. %s", role, stall, exc_info=sys.exception())
                os._exit(1)


async def _start(work: Work, lifecycle: Lifecycle, partitions: int) -> None:
    """The service is not ready until the work has said how to tell whether it is."""
    own = Lifecycle(lifecycle.stopping)
    lifecycle.checks.append(lambda: own.ready)
    await work(own, partitions)


async def _as_guest(
    name: str, work: Work, lifecycle: Lifecycle, partitions: int, is_awaited: bool = True
) -> None:
    """Start the work again whenever it raises. The service is ready only while one that `is_awaited` is."""
    PART.set(Part(name))
    connection, own = (
        Connection(f"The {name}", (Exception,), passes=clients.passes),
        Lifecycle(lifecycle.stopping),
    )
    lifecycle.checks.append(lambda: own.ready or not is_awaited)

    async def attempt() -> None:
        own.checks.clear()
        connection.connected()
        await work(own, partitions)

    await connection.keep_up(attempt, lifecycle.stopping)


async def _refuse_overlap(name: str, kafka: Kafka, done: asyncio.Event) -> None:
    """A worker of all groups and a worker of one would each forecast for that group."""
    others = await services_with_state(kafka)
    if name == "worker" and any(other.startswith("worker-") for other in others):
        raise InputError(
            "These topics have a worker for each group, and their state is kept that way. Add --group."
        )
    if name != "worker" and "worker" in others:
        raise InputError(
            "These topics have one worker for all groups, and its state is kept that way. Drop --group."
        )
    done.set()
