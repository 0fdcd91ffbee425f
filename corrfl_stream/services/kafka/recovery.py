"""From a checkpoint and its journal back to a running role, whatever has become of its input and settings."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from corrfl_schemas.errors import InputError
from corrfl_schemas.liveness import Event
from corrfl_stream.federation.afresh import UNSHAPED, start_afresh
from corrfl_stream.roles.checkpoint import Shape, misfit
from corrfl_stream.roles.core.failures import reason_of
from corrfl_stream.roles.core.role import Role
from corrfl_stream.roles.saving import carry_over, isolate_rooms, restore
from corrfl_stream.services.faults import LastingError
from corrfl_stream.services.kafka.checkpoints import Checkpoints, Saved, allowed_shape
from corrfl_stream.services.kafka.feed import Feed, place_of
from corrfl_stream.services.kafka.metadata import describe
from corrfl_stream.services.kafka.progress import RoleProgress
from corrfl_stream.services.kafka.threads import threads_of
from corrfl_stream.settings.network import Kafka

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Job:
    kafka: Kafka
    partitions: int
    make_plain_role: Callable[[], Role[Any]]

    def make_role(self) -> Role[Any]:
        isolate_rooms(role := self.make_plain_role())
        return role


async def topic_ids(job: Job, consumer: Any, inputs: Iterable[str]) -> dict[str, str]:
    """Call after fencing. It raises if the job is out of date, which then must not write a checkpoint."""
    facts = await describe(consumer, names := list(inputs))
    if any(name not in facts or facts[name].partitions != job.partitions for name in names):
        raise ConnectionError("its topics are changing")
    return {name: topic.id for name, topic in facts.items() if topic.id}


async def recover(job: Job, checkpoints: Checkpoints, saved: Saved | None, consumer: Any) -> RoleProgress:
    role = job.make_role()
    ids = await topic_ids(job, consumer, role.inputs)
    if not saved:
        starts = await _bounds(consumer.beginning_offsets, role.inputs, checkpoints.partition)
        return RoleProgress(role, checkpoints, job.partitions, starts, ids)
    manifest, old = saved.manifest, job.make_role()
    old.recipe = manifest.recipe.working({})
    if afresh := await _starts_afresh(job.kafka, old, role):
        vars(old)["warm"] = {}
    aside = partial(threads_of(role.name).aside, role.name)
    try:
        await aside(restore, old, saved.parts)
    except InputError:
        raise
    except Exception as error:
        what = f"The checkpoint of {role.name} on partition {checkpoints.partition}"
        raise LastingError(f"{what} cannot be read: {reason_of(error)}") from error
    kept = manifest.model_dump(exclude={"version", "generation", "chunks", "recipe"})
    progress = RoleProgress(old, checkpoints, **kept)
    await aside(progress.replace_blamed)
    losses = await _replay(progress, saved, ids, consumer)
    if afresh:
        log.warning("%s starts learning afresh on partition %d", role.name, progress.partition)
        await aside(start_afresh, old, role, progress.now_s)
    else:
        await aside(carry_over, old, role)
    progress.role, progress.topic_ids = role, ids
    if losses:
        _tell_losses(progress, losses)
    log.info(
        "%s resumed partition %d after %d journalled batches", role.name, progress.partition, len(saved.steps)
    )
    return progress


async def _starts_afresh(kafka: Kafka, old: Role[Any], new: Role[Any]) -> bool:
    """Raises if what was learned does not fit, and the user has not said to drop it."""
    if new.name in UNSHAPED or not (
        reason := misfit(f"the checkpoint of {new.name}", old.recipe, new.recipe)
    ):
        return False
    wanted, allowed = Shape.under(new.recipe), await allowed_shape(kafka)
    if not allowed or allowed.flags != wanted.flags:
        raise InputError(
            f"{reason} Use that, or start learning afresh, which keeps all other data: run "
            f"`{kafka.command('relearn', *wanted.flags)}`, and start this again."
        )
    return True


async def _bounds(ask: Any, lanes: Iterable[str], partition: int) -> dict[str, int]:
    places = {lane: place_of(lane, partition) for lane in lanes}
    answer = await ask(list(places.values()))
    return {lane: answer[place] for lane, place in places.items()}


async def _replay(progress: RoleProgress, saved: Saved, ids: dict[str, str], consumer: Any) -> dict[str, str]:
    """Step through the journal with the records that are still there. Returns, by lane, what was lost."""
    lanes = list(dict.fromkeys([*progress.role.inputs, *progress.offsets]))
    starts = await _bounds(consumer.beginning_offsets, lanes, progress.partition)
    ends = await _bounds(consumer.end_offsets, lanes, progress.partition)
    first = starts | progress.offsets
    last = first | {lane: offset for step in saved.steps for lane, offset in step.offsets.items()}
    losses, new = {}, set()
    for lane in lanes:
        topic = lane.partition("@")[0]
        # Without ids, a new topic shows only while it is shorter than the old one was.
        ids_differ = len({ids.get(topic), progress.topic_ids.get(topic)} - {None}) > 1
        if ids_differ or ends[lane] < last[lane]:
            new.add(lane)
            losses[lane] = f"{topic} was deleted and made again"
        elif starts[lane] > first[lane]:
            losses[lane] = f"{starts[lane] - first[lane]} records of {topic} expired or were deleted"
    progress.offsets = {lane: starts[lane] if lane in losses else first[lane] for lane in lanes}
    feed, name = Feed(consumer, progress.partition, progress.offsets), progress.role.name
    for step in saved.steps:
        left = {lane: at for lane, at in step.offsets.items() if lane not in new and at > starts[lane]}
        messages = progress.decode(await feed.again(left))
        out = await threads_of(name).aside(name, progress.step, messages, step._replace(offsets=left))
        # A step in which a room fails is committed with a checkpoint, so no journal has told of these.
        progress.news += [m for m in out if isinstance(m, Event) and m.kind == "room_failed"]
    return losses


def _tell_losses(progress: RoleProgress, losses: dict[str, str]) -> None:
    role, what = progress.role, "; ".join(dict.fromkeys(losses.values()))
    detail = f"Input of the {role.name} is lost: {what}. It goes on with what it had learned."
    log.error("Partition %d: %s", progress.partition, detail)
    progress.lost_inputs += 1
    progress.news += [
        Event(kind="input_lost", room=name, time=room.frontier, detail=detail)
        for name, room in role.rooms.items()
    ]
    role.lose_input({lane.partition("@")[0] for lane in losses})
