"""Made-up reports, as the services would send them."""

import asyncio
import time
from types import SimpleNamespace

from corrfl_schemas.control import Group, Replay, Roster
from corrfl_schemas.encode import encode
from corrfl_schemas.messages import topic_of
from corrfl_schemas.scores import (
    Errors,
    GroupReport,
    GroupStatus,
    Outage,
    OutageReport,
    RoomReport,
    ServiceReport,
    TrainerReport,
)
from corrfl_stream.services.kafka import clients
from corrfl_stream.services.kafka.sink import send, to_records

START = 25_800_000
GROUPS = ("m1", "m2", "m3")


def errors(**mae_ppm):
    return Errors(forecasts=100, sums_ppm={model: 100 * ppm for model, ppm in mae_ppm.items()})


def trainer(room, minute, states=None, replay=False):
    states = states or dict.fromkeys(GROUPS, "up")
    roster = Roster(
        room=room,
        start=START,
        groups={name: Group(channels=(f"{name} channel",), nodes={f"{name} node": 1}) for name in states},
        replay=Replay(end=START + 10**6, speed=1) if replay else None,
    )
    groups = {
        name: GroupStatus(
            state=state,
            uplink_bytes=10 * minute,
            uplink_weights=minute,
            downlink_bytes=minute,
            rebuilt_models=0,
            coverage=0.5,
            corrfl_share=0.5,
            fallback=None,
        )
        for name, state in states.items()
    }
    return TrainerReport(
        room=room,
        time=START + minute,
        roster=roster,
        groups=groups,
        losses={"l1": 1, "l2": 2, "l3": 3},
        correlations={"m1-m2": 0.5, "m1-m3": 0.5, "m2-m3": 0.5},
        device="cpu",
    )


def combiner(room, minute):
    return RoomReport(
        room=room,
        time=START + minute,
        horizon_min=5,
        errors=errors(room=4, last_value=5),
        labels_up=True,
        co2_ppm=500,
        forecast_ppm=510,
    )


def worker(room, minute, group="m3", mae_ppm=6):
    return GroupReport(
        room=room,
        group=group,
        time=START + minute,
        readings=minute,
        late_readings=0,
        errors=errors(live=mae_ppm, last_value=7),
        forecast_ppm=505,
        heartbeats=minute,
        heartbeat_bytes=minute,
    )


def outage(room, minute, start=0):
    return OutageReport(
        room=room,
        time=START + minute,
        outage=Outage(group="m3", start=START + start, bytes=1000),
        errors=errors(published=8, corrfl=8.5, frozen=10, connected=7.5, peers=7, last_value=9),
        forecasts_ppm={"published": 520, "frozen": 530, "last_value": 500},
    )


def service(name, age_s=0):
    return ServiceReport(
        service=name,
        partition=0,
        sent_at_s=time.time() - age_s,
        lag_records=0,
        step_s=0.1,
        delay_s=0.1,
        dead_letters=0,
    )


def whole_room(room, minute):
    workers = [worker(room, minute, group) for group in GROUPS]
    return [trainer(room, minute), combiner(room, minute), outage(room, minute), *workers]


def record(value, key=b""):
    return SimpleNamespace(key=key, value=value, offset=0, timestamp=int(time.time() * 1000))


def feed(board, *messages):
    for message in messages:
        key, (value,) = encode(message)
        board.read(topic_of(message), record(value, key))


def announce(kafka, messages):
    async def write():
        async with clients.producer(kafka) as producer:
            await send(producer, to_records(messages, kafka.partitions))

    asyncio.run(write())
