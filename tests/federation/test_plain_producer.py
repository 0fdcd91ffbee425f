"""A sender of nothing but readings and labels: no roster, no marks, no clock."""

import json

from corrfl_schemas import topics
from corrfl_schemas.fields import to_iso
from testbed.plain_sender import ROOM, live, send
from testbed.rooms import START
from testbed.world import World


def test_groups_are_found_and_named_and_no_reading_is_lost_meanwhile():
    world = send(live(), range(100))
    assert world.summary()["groups"] == {"m1": ["a", "b"], "m2": ["c"], "m3": ["d"]}
    assert [f.time for f in world.messages(topics.ROOM_FORECASTS)] == list(range(START, START + 100))
    assert world.events() == world.reasons() == []


def test_a_group_that_stops_is_rebuilt_and_the_room_forecast_waits_for_it_only_briefly():
    world = send(live(), range(100))
    for minute in range(100, 130):
        send(world, [minute], nodes="abc")
        assert world.messages(topics.ROOM_FORECASTS)[-1].time >= START + minute - 3
    assert world.events() == [("group_missing", "m3")]
    assert world.ledger().rooms["lab"].trainer.groups["m3"].rebuilt_models >= 4
    assert send(world, range(130, 140)).events()[1:] == [("group_back", "m3")]


def test_a_node_and_a_group_join_later_and_every_name_stays():
    world = send(send(live(), range(200)), range(200, 300), nodes="abcdef")
    summary = world.summary()
    assert summary["groups"] == {"m1": ["a", "b", "f"], "m2": ["c"], "m3": ["d"], "m4": ["e"]}
    assert world.events() == [("group_joined", "m4")]
    assert summary["live"]["m4"]["forecasts"] > 80
    learners = world.processes["worker"].role.rooms["lab"].groups["m1"].cohort.learners
    assert learners["a"].batches > 2 * learners["f"].batches > 0


def test_sensors_that_report_every_ten_minutes_are_not_missing_in_between():
    world = send(live(), range(400), every=10)
    assert world.ledger().rooms["lab"].trainer.roster.groups["m3"].interval_min == 10
    assert world.events() == []
    assert 35 <= world.summary()["live"]["m3"]["forecasts"] <= 40


def test_nodes_and_groups_past_the_limits_are_refused_by_name():
    world = send(live(), range(10))
    for minute in range(10, 20):
        for node in range(70):
            values = {"temperature": 20} if node >= 6 else {f"gas{node}": 1}
            reading = {"room": "lab", "node": f"n{node}", "time": to_iso(START + minute), "values": values}
            world.append(topics.READINGS, b"lab", json.dumps(reading).encode())
        send(world, [minute])
    groups = world.summary()["groups"]
    assert (len(groups), sum(map(len, groups.values()))) == (8, 64)
    assert {reason.split(": ")[1][:27] for reason in world.reasons()} == {
        "a room has at most 64 nodes",
        "a room has at most 8 groups",
    }


def test_a_long_timeout_lets_a_group_report_only_on_change():
    world = send(World([ROOM], replay=False, timeout_s=1800), range(60))
    assert send(send(world, range(60, 85), nodes="cd"), range(85, 90)).events() == []
    assert send(world, range(90, 125), nodes="cd").events() == [("group_missing", "m1")]
