"""Runs roles as a service. Copies of the service share each role's partitions through a consumer group.

The group only decides who runs which partition. Safety never rests on it: each partition has its own
transactional id, so whoever starts last fences the one before.
"""

import asyncio
import logging
import os
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from aiokafka import ConsumerRebalanceListener
from aiokafka.coordinator.assignors.range import RangePartitionAssignor

from corrfl_schemas import topics
from corrfl_schemas.errors import InputError
from corrfl_stream.roles.core.role import Role
from corrfl_stream.services.faults import PART, Part, watching
from corrfl_stream.services.kafka import clients, threads
from corrfl_stream.services.kafka.checkpoints import services_with_state
from corrfl_stream.services.kafka.recovery import Job
from corrfl_stream.services.kafka.runner import Runner
from corrfl_stream.services.kafka.watch import Work, with_topics
from corrfl_stream.services.lifecycle import Lifecycle, serve
from corrfl_stream.services.reconnect import Connection
from corrfl_stream.settings.network import Kafka, Serving

log = logging.getLogger(__name__)

DRAIN_S = 20
"""How long a service that is told to stop waits for its last checkpoints."""

Maker = Callable[[], Role[Any]]
"""Makes an empty role. Each partition that this process runs gets its own."""


def host(
    service: str,
    make: Maker,
    kafka: Kafka,
    serving: Serving,
    guests: Mapping[str, Maker] | None = None,
    guest_work: Mapping[str, Work] | None = None,
) -> None:
    """Run the role that `make` gives. The service ends if that role refuses its settings or lacks a right.

    `guests` are more roles in the same process, and `guest_work` is other work. Whatever goes wrong with a
    guest is a fault of that guest alone.
    """
    name = make().name

    async def run_role(make: Maker, name: str, lifecycle: Lifecycle, partitions: int, is_guest: bool) -> None:
        PART.set(Part(name))
        with watching(partial(threads.stall, name)):
            # Making the first role may be slow, as it may initialise a GPU.
            if await lifecycle.unless_stopped(threads.aside(name, make)):
                await GroupMember(Job(kafka, partitions, make), lifecycle, may_refuse=not is_guest).run()

    others = {n: partial(run_role, m, n, is_guest=True) for n, m in (guests or {}).items()}

    async def work(lifecycle: Lifecycle, partitions: int) -> None:
        if name.startswith("worker"):
            done, groups = asyncio.Event(), clients.connection("The list of Kafka's groups")
            await lifecycle.unless_stopped(groups.keep_up(partial(_refuse_overlap, name, kafka, done), done))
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
            if stall := threads.stall(role, DRAIN_S):
                # Python would wait for that thread for ever.
                log.error("%s did not stop. %s", role, stall, exc_info=sys.exception())
                os._exit(1)


async def _start(work: Work, lifecycle: Lifecycle, partitions: int) -> None:
    """Run the work. The service is not ready until the work has added a readiness check."""
    own = Lifecycle(lifecycle.stopping)
    lifecycle.checks.append(lambda: own.ready)
    await work(own, partitions)


async def _as_guest(
    name: str, work: Work, lifecycle: Lifecycle, partitions: int, is_awaited: bool = True
) -> None:
    """Run the work, and again whenever it raises. If it `is_awaited`, the service's readiness needs it."""
    PART.set(Part(name))
    connection = Connection(f"The {name}", (Exception,), passes=clients.passes)
    own = Lifecycle(lifecycle.stopping)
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


class GroupMember(ConsumerRebalanceListener):  # type: ignore[misc]
    """Keeps a runner going for each partition of one role that the consumer group gives this process."""

    def __init__(self, job: Job, lifecycle: Lifecycle, may_refuse: bool = True) -> None:
        """If it `may_refuse`, unfit settings or a missing right raise. Otherwise they become a fault."""
        self._job, self._life = job, lifecycle
        self._refusals = (InputError, *clients.DENIALS) if may_refuse else ()
        role = job.make_role()
        self._name, self._partitioned = role.name, role.partitioned
        self._stops: dict[int, asyncio.Event] = {}
        self._runners: dict[int, Runner] = {}
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._settled = asyncio.Event()
        self._group = clients.connection(f"The consumer group of {self._name}")
        lifecycle.checks.append(self._ready)

    def _ready(self) -> bool:
        runners = [self._runners.get(partition) for partition in self._stops]
        return self._settled.is_set() and all(runner and runner.ready for runner in runners)

    async def run(self) -> None:
        try:
            await self._group.keep_up(self._stay_in_group, self._life.stopping)
        finally:
            for task in self._tasks.values():
                task.cancel()
            await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    async def _stay_in_group(self) -> None:
        async with clients.group_consumer(
            self._job.kafka,
            f"corrfl-{self._name}",
            partition_assignment_strategy=(RangePartitionAssignor,),
            heartbeat_interval_ms=500,
            rebalance_timeout_ms=DRAIN_S * 1000,
        ) as self._consumer:
            self._consumer.subscribe([topics.CONTROL], listener=self)
            self._group.connected()
            while not self._life.stopping.is_set():
                await self._consumer.getmany(timeout_ms=200)
                for task in self._tasks.values():
                    if task.done():
                        task.result()
            # Drain before leaving the group, so that the next owner finds a fresh checkpoint.
            await self._drain()

    def on_partitions_revoked(self, revoked: Any) -> None:
        """Work goes on through a rebalance. Most partitions come straight back."""
        self._settled.clear()

    async def on_partitions_assigned(self, assigned: Any) -> None:
        self._consumer.pause(*assigned)
        mine = {place.partition for place in assigned if self._partitioned or not place.partition}
        # Lost partitions get no last checkpoint: their new owners are starting now, and would fence it.
        for partition in self._stops.keys() - mine:
            del self._stops[partition]
            self._tasks.pop(partition).cancel()
        for partition in mine - self._stops.keys():
            self._stops[partition] = asyncio.Event()
            self._tasks[partition] = asyncio.create_task(
                self._keep_running(partition, self._stops[partition])
            )
        log.info("%s has partitions %s", self._name, sorted(mine))
        self._settled.set()

    async def _keep_running(self, partition: int, stop: asyncio.Event) -> None:
        PART.set(Part(self._name, partition))
        name = f"Partition {partition} of {self._name}"
        connection = Connection(name, (Exception,), self._refusals, passes=clients.passes)

        async def attempt() -> None:
            await self._settled.wait()
            self._runners[partition] = runner = Runner(self._job, partition)
            try:
                await runner.run(stop, connection.connected)
            finally:
                if self._runners.get(partition) is runner:
                    del self._runners[partition]

        await connection.keep_up(attempt, stop)

    async def _drain(self) -> None:
        """Let each partition finish its batch and write a checkpoint, if it can."""
        for partition, stop in self._stops.items():
            stop.set()
            if not ((runner := self._runners.get(partition)) and runner.can_checkpoint):
                self._tasks[partition].cancel()
        if self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=DRAIN_S)
