"""Runs roles as a service."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from corrfl_schemas.errors import InputError
from corrfl_stream.roles.core.role import Role
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.checkpoints import services_with_state
from corrfl_stream.services.kafka.consumer_group import Membership
from corrfl_stream.services.kafka.recovery import Job
from corrfl_stream.services.kafka.watch import Work, with_topics
from corrfl_stream.services.lifecycle import Lifecycle, serve
from corrfl_stream.settings.network import Kafka, Serving


def host(makers: Sequence[Callable[[], Role[Any]]], kafka: Kafka, serving: Serving, *beside: Work) -> None:
    """Each maker gives a fresh role, one for every partition that this process comes to own."""
    name = makers[0]().name

    async def work(lifecycle: Lifecycle, partitions: int) -> None:
        if name.startswith("worker"):
            done, connection = asyncio.Event(), clients.connection("The list of Kafka's groups")
            await lifecycle.unless_stopped(
                connection.keep_up(lambda: _refuse_overlap(name, kafka, done), done)
            )
        jobs = (Job(kafka, partitions, make) for make in makers)
        await lifecycle.together(
            *(Membership(job, lifecycle).run() for job in jobs),
            *(other(lifecycle, partitions) for other in beside),
        )

    serve(name, serving, lambda lifecycle: with_topics(kafka, lifecycle, work))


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
