"""A campus of grown rooms: a few simulated ones that have learned for weeks, each under many names."""

import random
import zlib
from collections import defaultdict

import numpy as np
import safetensors.numpy

from corrfl_producers.replay import Replayer, roster_of, sources
from corrfl_producers.simulator import simulate_rooms
from corrfl_schemas.encode import encode
from corrfl_schemas.messages import topic_of
from corrfl_stream.compiled import use_compiler
from corrfl_stream.offline.backtest import Backtest
from corrfl_stream.roles.core.timing import Timeouts
from corrfl_stream.roles.driver import Driver
from corrfl_stream.roles.saving import save
from corrfl_stream.roles.sharing.role import Sharer
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.checkpoints import Checkpoints, make_current
from corrfl_stream.services.kafka.progress import RoleProgress
from corrfl_stream.storage.model import VERSION

ORIGINALS = 3
DAY = 1440
NOON = 720
"""It is a dispatch step, and the rooms also share their weights then."""


class Campus:
    def __init__(self, count, partitions, minutes, minutes_to_step, days=28):
        """The run starts `minutes_to_step` before noon, after the rooms have learned for `days`."""
        use_compiler()
        rooms = simulate_rooms(days + 1, ORIGINALS)
        self.partitions = partitions
        self.originals = {f"room{i:05}": rooms[i % ORIGINALS].name for i in range(count)}
        run = Backtest(rooms)
        self.roles = [run.worker, run.trainer, run.combiner, run.outlook]
        driver = Driver([*self.roles, Sharer(run.worker.recipe, Timeouts())], lambda _: None)
        driver.publish(roster_of(room, None).model_copy(update={"replay": None}) for room in rooms)
        replayers = [Replayer(rooms, source) for source in sources(rooms)]
        grown_min = days * DAY + NOON - minutes_to_step
        for until_min in (*range(DAY, grown_min, DAY), grown_min):
            driver.publish(block for replayer in replayers for block in replayer.play(until_min))
            driver.settle()
        (self.start,) = {room.start + grown_min for room in rooms}
        self._blocks = [
            [block for replayer in replayers for block in replayer.play(grown_min + minute + 1)]
            for minute in range(minutes)
        ]

    async def store(self, kafka):
        """Write the checkpoints that services would have left. Returns their bytes."""
        size = 0
        for role in self.roles:
            for partition in range(self.partitions):
                checkpoints = Checkpoints(kafka, role.name, partition)
                manifest = RoleProgress(role, checkpoints, self.partitions).manifest()
                parts = list(self.parts(role, partition))
                size += sum(map(len, parts))
                async with clients.producer(kafka, checkpoints.fence) as producer:
                    staged = await checkpoints.stage(producer, manifest, iter(parts))
                    await make_current(producer, [staged], {})
        return size

    def parts(self, role, partition=0):
        """The role's saved state on one partition."""
        common, *rooms = save(role)
        by_original = dict(zip(role.rooms, rooms, strict=True))
        yield common
        for name, original in self.originals.items():
            if clients.partition_of(name, self.partitions) == partition:
                yield _renamed(by_original[original], original, name)

    def sends(self, minute):
        """For each second of that minute of the run, (room, topic, value) of all that is sent in it.

        Each sensor keeps a second of its own.
        """
        records = defaultdict(list)
        for block in self._blocks[minute]:
            records[block.room] += [(topic_of(block), value) for value in encode(block)[1]]
        dice, seconds = random.Random(0), [[] for _ in range(60)]
        for name, original in self.originals.items():
            for topic, value in records[original]:
                dice.choice(seconds).append((name, topic, value.replace(original.encode(), name.encode())))
        return seconds


def _renamed(part, old, new):
    arrays = safetensors.numpy.load(part)
    tree = zlib.decompress(arrays["tree"].tobytes()).replace(f'"{old}"'.encode(), f'"{new}"'.encode())
    arrays["tree"] = np.frombuffer(zlib.compress(tree, 1), np.uint8)
    return safetensors.numpy.save(arrays, {"version": str(VERSION)})
