"""Runs roles as a service."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from corrfl_schemas.errors import InputError
from corrfl_stream.roles.core.role import Role
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.consumer_group import Membership
from corrfl_stream.services.kafka.runner import Job
from corrfl_stream.services.lifecycle import Lifecycle, serve
from corrfl_stream.settings.network import Kafka, Serving


def host(makers: Sequence[Callable[[], Role[Any]]], kafka: Kafka, serving: Serving) -> None:
    """Each maker gives a fresh role, one for every partition that this process comes to own."""
    name = makers[0]().name

    async def main(lifecycle: Lifecycle) -> None:
        partitions = await clients.prepare_topics(kafka)
        while name.startswith("worker") and not lifecycle.stopping.is_set():
            try:
                await _refuse_overlap(name, kafka)
                break
            except clients.INTERRUPTIONS:
                await lifecycle.sleep(0.2)
        await asyncio.gather(*(Membership(Job(kafka, partitions, make), lifecycle).run() for make in makers))

    serve(name, serving, main)


async def _refuse_overlap(name: str, kafka: Kafka) -> None:
    """A worker of all groups and a worker of one would each forecast for that group."""
    async with clients.admin(kafka) as admin:
        groups = [group for group, *_ in await admin.list_consumer_groups()]
    others = {group.removeprefix("corrfl-").removesuffix(".checkpoints") for group in groups}
    if name == "worker" and any(other.startswith("worker-") for other in others):
        raise InputError(
            "These topics have a worker for each group, and their state is kept that way. Add --group."
        )
    if name != "worker" and "worker" in others:
        raise InputError(
            "These topics have one worker for all groups, and its state is kept that way. Drop --group."
        )
