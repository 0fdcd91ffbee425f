"""Copies of a service share the partitions through a consumer group.

The group only decides who runs which partition. Safety never rests on it: each partition has its own
transactional id, so whoever starts last fences the one before.
"""

import asyncio
import logging
from typing import Any

from aiokafka import ConsumerRebalanceListener
from aiokafka.coordinator.assignors.range import RangePartitionAssignor

from corrfl_schemas import topics
from corrfl_schemas.errors import InputError
from corrfl_stream.services.faults import PART, Part
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.recovery import Job
from corrfl_stream.services.kafka.runner import Runner
from corrfl_stream.services.lifecycle import Lifecycle
from corrfl_stream.services.reconnect import Connection

log = logging.getLogger(__name__)

SESSION_TIMEOUT_MS = 6000
"""The least that a broker allows by default. A killed copy's partitions move after this long."""
DRAIN_S = 20


class Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, job: Job, lifecycle: Lifecycle, may_refuse: bool = True) -> None:
        """Unless it `may_refuse`, a misfit of settings or a missing right is a fault, and does not raise."""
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
            await self._group.keep_up(self._belong, self._life.stopping)
        finally:
            for task in self._tasks.values():
                task.cancel()
            await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    async def _belong(self) -> None:
        async with clients.consumer(
            self._job.kafka,
            group_id=f"corrfl-{self._name}",
            partition_assignment_strategy=(RangePartitionAssignor,),
            session_timeout_ms=SESSION_TIMEOUT_MS,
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
            # Before leaving the group, so that the next owner finds a fresh checkpoint.
            await self._drain()

    def on_partitions_revoked(self, revoked: Any) -> None:
        """Work goes on through a rebalance. Most partitions come straight back."""
        self._settled.clear()

    async def on_partitions_assigned(self, assigned: Any) -> None:
        self._consumer.pause(*assigned)
        mine = {place.partition for place in assigned if self._partitioned or not place.partition}
        # Their new owners are starting at this moment, and would fence a last checkpoint.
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
