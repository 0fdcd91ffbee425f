"""Moves a service's rooms, with all their state, after partitions have been added.

A room's partition follows from its name and the number of partitions. Whoever runs partition 0 does the
move, while the others wait:

1. Fence the writer of every old partition, and recover each.
2. Hand each room to its new partition.
3. Stage every partition's checkpoint, and make them all current in one transaction.

What was unread stays where it was written, and senders take a while to notice new partitions. So for
`OTHER_LANES_S` each partition also reads the others, for its own rooms' records.
"""

import logging
import time
from typing import Any

from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.checkpoints import Checkpoints, Saved, make_current
from corrfl_stream.services.kafka.feed import lane_of, place_of
from corrfl_stream.services.kafka.progress import RoleProgress
from corrfl_stream.services.kafka.recovery import Job, recover
from corrfl_stream.services.kafka.sink import to_records

log = logging.getLogger(__name__)

OTHER_LANES_S = 900
"""Kafka's clients look for new partitions every five minutes."""


async def read_after_move(job: Job, checkpoints: Checkpoints, producer: Any, consumer: Any) -> Saved | None:
    """The partition's checkpoint, for the partitions that there are now."""
    saved = first = await checkpoints.read()
    if checkpoints.partition and not saved:
        # It may be a new partition, whose rooms are yet to come, or have come since we looked.
        first = await Checkpoints(job.kafka, checkpoints.service, 0).read()
        saved = await checkpoints.read()
    if not first or first.manifest.partitions == job.partitions:
        return saved
    if checkpoints.partition or first.manifest.partitions > job.partitions:
        raise ConnectionError("it waits for its rooms to be moved")
    await _move(job, checkpoints.service, first.manifest.partitions, producer, consumer)
    return await checkpoints.read()


async def _move(job: Job, service: str, before: int, producer: Any, consumer: Any) -> None:
    log.warning("%s moves its rooms from %d to %d partitions", service, before, job.partitions)
    shares: list[RoleProgress] = []
    for partition in range(job.partitions):
        checkpoints = Checkpoints(job.kafka, service, partition)
        if 0 < partition < before:
            async with clients.producer(job.kafka, checkpoints.fence):
                pass
        shares.append(await recover(job, checkpoints, await checkpoints.read(), consumer))
    unread: dict[Any, int] = {}
    for share in shares[:before]:
        for lane, offset in share.offsets.items():
            place = place_of(lane, share.partition)
            unread[place] = min(offset, unread.get(place, offset))
    news, now_s, moved_at_s = [], max(share.now_s for share in shares), time.time()
    for share in shares:
        for name, room in list(share.role.rooms.items()):
            if (home := shares[clients.partition_of(name, job.partitions)]) is not share:
                share.role.hand_over(name, home.role)
                # The trainer owns the rosters, and their readers look on the room's partition.
                news += [room.roster] if service == "trainer" else []
        share.offsets |= {lane_of(place, share.partition): offset for place, offset in unread.items()}
        share.partitions, share.now_s, share.moved_at_s = job.partitions, now_s, moved_at_s
    staged = [await share.stage(producer) for share in shares]
    news += [message for share in shares for message in share.news]
    await make_current(producer, staged, to_records(news, job.partitions))
