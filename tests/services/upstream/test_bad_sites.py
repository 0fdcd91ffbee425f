"""A site is trusted with its own rooms alone, and it trusts the trainer with no more than a model."""

import json
import random
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from corrfl_schemas import topics
from corrfl_schemas.control import Group, RetireOrder, Roster
from corrfl_schemas.errors import InputError
from corrfl_schemas.limits import MAX_SITE_BYTES_A_MINUTE, MAX_SITE_RECORD_BYTES, MAX_SITE_ROOMS
from corrfl_schemas.upstream import GroupRecord, RebuiltModel, RoomList, RoomUpdate, SiteHeartbeat
from corrfl_schemas.weights import Encoding, Kind, Packed, WeightsRecord
from corrfl_stream.federation.combiner.role import Combiner
from corrfl_stream.federation.membership.register import Register
from corrfl_stream.federation.worker.role import Worker
from corrfl_stream.roles.core.timing import Timeouts
from corrfl_stream.roles.outlook.role import OutlookMaker
from corrfl_stream.roles.saving import save
from corrfl_stream.services.monitor.page.render import render
from corrfl_stream.services.upstream.client import kafka_of
from corrfl_stream.settings.site import Upstream
from testbed.centre import LEARNING, MOTION, Centre, rebuilt, site
from testbed.site_stand import START

GROUPS = {"m1": Group(channels=("pir",), nodes={"desk": 1})}


def packed(*messages):
    return [message.model_dump_json().encode() for message in messages]


def opening(room, **roster):
    listed = Roster(**{"room": room, "start": START, "groups": GROUPS} | roster)
    return RoomUpdate(room=room, start=START, time=START, roster=listed)


@cache
def honest():
    """All that a site sends up to an outage."""
    with TemporaryDirectory() as folder:
        centre = Centre()
        centre.join(site(Path(folder)))
        return centre.run(40).run(20, {"north": MOTION}).sent["north"]


def heard():
    centre = Centre()
    centre.minute = START + 200
    centre.hear("north", honest())
    return centre


def test_a_site_cannot_speak_for_another_sites_room_nor_for_one_on_kafka():
    centre = heard()
    centre.trainer.step([Roster(room="hall@south", start=START, groups=GROUPS)], 0, caught_up=True)
    before = list(save(centre.trainer))[1]
    claim = opening("lab", site="north").model_copy(
        update={"roster": opening("lab@north", site="north").roster}
    )
    lies = [RoomList(site="north", rooms=()), claim, opening("lab@north"), opening("hall")]
    centre.hear("south", packed(*lies))
    assert list(save(centre.trainer))[1] == before
    assert centre.trainer.rooms["hall@south"].roster.site is None
    assert list(centre.trainer.rooms)[2:] == ["lab@south", "lab@north@south"]
    assert centre.refusals == ["a room whose readings are on Kafka has this name"]


def test_no_other_role_takes_up_a_sites_room():
    rosters, recipe = heard().topics[topics.CONTROL], LEARNING.recipe
    assert [roster.site for roster in rosters] == ["north"]
    for role in (
        Worker(recipe, Timeouts(), None, "exact"),
        Combiner(recipe, Timeouts()),
        OutlookMaker(recipe, Timeouts()),
    ):
        assert role.step(rosters, 0, caught_up=True) == [] and not role.rooms


def test_the_centre_can_retire_a_sites_room_but_not_its_devices():
    centre, register = heard(), Register()
    register.note(*centre.topics[topics.CONTROL])
    with pytest.raises(InputError, match="Retire its devices there"):
        register.order("lab@north", "desk", False, centre.minute)
    centre.write(
        centre.trainer.step([register.order("lab@north", None, False, centre.minute)], 0, caught_up=True)
    )
    centre.hear("north", honest())
    assert not centre.trainer.rooms and not centre.board.ledger.rooms
    centre.trainer.step([RetireOrder(room="lab@north", time=centre.minute, undo=True)], 0, caught_up=True)
    centre.hear("north", honest())
    assert list(centre.trainer.rooms) == ["lab@north"]


def test_what_is_past_a_limit_is_refused_with_it():
    centre = Centre()
    centre.hear(
        "north", [b"{", b" " * (MAX_SITE_RECORD_BYTES + 1), *packed(opening("r" * 60), SiteHeartbeat())]
    )
    assert [
        str(limit) in reason
        for limit, reason in zip(("JSON", MAX_SITE_RECORD_BYTES, 64), centre.refusals, strict=True)
    ] == [True] * 3
    assert "Trouble with its messages" in render({0: centre.board}, 60 * START)

    centre = Centre()
    centre.hear("north", packed(*(opening(f"room{n}", groups={}) for n in range(MAX_SITE_ROOMS + 1))))
    assert centre.refusals == [f"a site has at most {MAX_SITE_ROOMS} rooms"]

    centre = Centre()
    centre.hear("north", [packed(SiteHeartbeat())[0].ljust(MAX_SITE_RECORD_BYTES)] * 60)
    assert centre.refusals == [f"a site may send {MAX_SITE_BYTES_A_MINUTE} bytes a minute"]
    centre.minute += 1
    centre.hear("north", packed(opening("lab")))
    assert list(centre.trainer.rooms) == ["lab@north"]


def spoiled(value, dice):
    message = json.loads(value)
    if message.get("records") and dice.random() < 0.5:
        update = RoomUpdate.model_validate_json(value)
        sound = WeightsRecord.parse(b"lab/m1/desk", update.records[0].value)
        change = dice.choice(
            [{name: n} for name in ("time", "seq", "base") for n in (0, START, START + 96, 2**32 - 1)]
            + [{"kind": kind} for kind in Kind]
            + [
                {"packed": Packed.of(np.full(n, x, np.float32), Encoding.FLOAT32)}
                for n, x in ((2, 1), (sound.packed.count or 2, 1e30))
            ]
        )
        record = GroupRecord(
            group=dice.choice(["m1", "m2", "m9"]), value=WeightsRecord(**vars(sound) | change).value
        )
        return packed(update.model_copy(update={"records": (*update.records[1:], record)}))[0]
    groups = [
        {},
        GROUPS,
        {"m1": Group(channels=("co2", "co2"), nodes={"a": 60}), "m7": GROUPS["m1"]},
        {"m1": GROUPS["m1"], "m2": GROUPS["m1"]},
    ]
    roster = opening(
        "lab", groups=dice.choice(groups), revision=dice.choice([0, 1, 2, 2**53]), retired=dice.random() < 0.1
    ).roster
    stamp = dice.choice(["1971-01-01T00:00:00Z", "2026-01-02T01:00:00Z", "2199-01-01T00:00:00Z"])
    change = dice.choice([{"roster": roster.model_dump(mode="json")}, {"time": stamp}, {"start": stamp}])
    return json.dumps(message | change).encode()


@pytest.mark.parametrize("seed", range(12))
def test_nothing_that_a_site_sends_stops_the_centre_or_touches_another_site(seed):
    centre, dice = heard(), random.Random(seed)
    before = list(save(centre.trainer))[1]
    updates = [value for value in honest() if b'"update"' in value]
    for value in updates:
        centre.hear(
            "south",
            [value, *(spoiled(dice.choice([value, updates[0]]), dice) for _ in range(dice.randrange(3)))],
        )
    assert list(save(centre.trainer))[1] == before
    assert "lab@north" in render({0: centre.board}, 60 * centre.minute)


def test_a_site_publishes_only_a_sound_model_for_a_group_that_is_silent(tmp_path):
    centre = Centre()
    north = centre.join(site(tmp_path))
    centre.run(20).run(10, {"north": MOTION})
    count, size = len(rebuilt(north)), rebuilt(north)[0].packed.count

    def offer(group="m1", weight=0.1, weights=size, start=START, ahead_min=0, stale_min=0):
        numbers = Packed.of(np.full(weights, weight, np.float32), Encoding.FLOAT32)
        record = WeightsRecord("lab", group, Kind.REBUILT, north.minute + ahead_min, 1, 0, numbers)
        centre.deliver(
            "north",
            RebuiltModel(
                room="lab",
                start=start,
                dispatched=START + 16 - stale_min,
                record=GroupRecord.of(record),
                fallback=None,
            ),
        )
        return len(rebuilt(north.run(1, MOTION))) - count

    north.site.mailbox.deliver(b"{")
    faults = [
        {"weight": 1e9},
        {"weight": np.nan},
        {"weights": 2},
        {"group": "m2"},
        {"group": "m9"},
        {"start": START - 1},
        {"ahead_min": 9},
        {"stale_min": 8},
    ]
    assert [offer(**fault) for fault in faults] == [0] * len(faults)
    assert north.rooms["lab"].failed_at is None
    assert offer() == 1


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"upstream": "kafka.example.org:9092"}, "without a login"),
        ({"upstream": "127.0.0.1:9092,kafka.example.org:9092", "tls": True}, "without a login"),
        ({"upstream": "127.0.0.1:9092", "sasl_username": "north"}, "needs a password"),
        ({"upstream": "127.0.0.1:9092", "sasl_username": "a@b", "sasl_password": "secret"}, "Add --site"),
    ],
)
def test_settings_that_could_leak_or_never_work_are_refused_before_any_connection(settings, says):
    with pytest.raises(InputError, match=says):
        kafka_of(Upstream(**settings), 1)
