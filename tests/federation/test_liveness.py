"""Which silences are outages, and which are not."""

import numpy as np
import pytest

from corrfl_schemas import topics
from corrfl_schemas.control import OutageOrder
from corrfl_schemas.weights import Kind
from testbed.rooms import NODES, START, small_room
from testbed.world import World

MISSING, BACK = ("group_missing", "m3"), ("group_back", "m3")


def running(minutes=900, **options):
    return World([small_room(minutes)], **options).run(20)


def rebuilt(world, group="m3"):
    return [r for r in world.messages(topics.MODELS) if r.kind is Kind.REBUILT and r.group == group]


def learner(world, node="d", group="m3"):
    return world.processes[f"worker-{group}"].role.rooms["lab"].groups[group].cohort.learners[node]


def test_a_stopped_producer_is_missed_at_the_timeout_and_rebuilt_at_once_and_at_every_step():
    world = running()
    world.stop_producer("m3")
    assert world.run(3).events() == []
    assert world.run(0.5).events() == [MISSING]
    assert rebuilt(world)[0].time == START + 160
    times = [record.time for record in rebuilt(world.run(10))]
    assert times[1:] == list(range(START + 168, START + world.elapsed_min + 1, 8))


def test_the_timeout_fires_when_no_message_at_all_arrives():
    world = running()
    for source in list(world.producers):
        world.stop_producer(source)
    assert world.run(4).events() == [("room_silent", None)]
    assert not any(rebuilt(world, group) for group in ("m1", "m2", "m3"))


def test_a_group_goes_on_from_the_last_published_model_when_its_readings_return():
    world = running()
    world.stop_producer("m3")
    world.run(30)
    own = learner(world).weights
    published = (
        world.processes["worker-m3"]
        .role.rooms["lab"]
        .groups["m3"]
        .exchange.downlink.in_effect(START + world.elapsed_min, made_since=0)
    )
    world.start_producer("m3")
    world.run(1, minutes_a_second=2)
    assert world.events() == [MISSING, BACK]
    assert np.array_equal(learner(world).weights, published)
    assert not np.allclose(own, published, atol=1e-3)


def test_a_worker_that_was_down_catches_up_with_its_own_weights():
    world, undisturbed = running(), running()
    world.processes["worker-m3"].running = False
    assert world.run(20).events() == [MISSING]
    assert len(rebuilt(world)) > 10
    world.processes["worker-m3"].restart()
    assert world.finish().events() == [MISSING, BACK]
    assert np.array_equal(learner(world).weights, learner(undisturbed.finish()).weights)
    assert world.reasons() == []


def test_a_real_outage_is_found_when_the_trainer_restarts_in_the_middle_of_it():
    world = running()
    world.stop_producer("m3")
    world.run(1).processes["trainer"].running = False
    world.run(5).processes["trainer"].restart()
    assert world.run(20).events() == [MISSING]
    world.processes["trainer"].restart()
    before = len(rebuilt(world))
    assert world.run(5).events() == [MISSING]
    assert len(rebuilt(world)) == before + 5


def test_a_trainer_that_was_down_reports_no_outage():
    world = running()
    world.processes["trainer"].running = False
    world.run(20).processes["trainer"].restart()
    assert world.finish().events() == []


def test_a_trainer_that_is_behind_reports_no_outage():
    world = running()
    trainer = world.processes.pop("trainer")
    for _ in range(100):
        world.run(0.5)
        trainer.turn(cut=lambda start, end: min(start + 1, end))
    assert trainer.offsets[topics.HEARTBEATS] < len(world.topics[topics.HEARTBEATS]) - 100
    assert world.events() == []


def test_a_broker_that_is_down_for_a_minute_is_no_outage_though_the_others_return_later():
    world = running()
    producers, world.producers = world.producers, {}
    for process in world.processes.values():
        process.cut_off_s = world.wall_s
    world.run(60, minutes_a_second=0)
    for process in world.processes.values():
        process.cut_off_s = None
    world.run(8, minutes_a_second=0)
    world.producers = producers
    assert world.finish().events() == []


def test_a_slow_handover_is_excused_but_a_worker_that_never_starts_is_not():
    world = running()
    worker = world.processes["worker-m3"]
    worker.running = False
    world.publish(worker.role.greeting())
    assert world.run(10).events() == []
    for _ in range(10):
        world.publish(worker.role.greeting())
        world.run(1)
    assert world.events() == [MISSING]


def test_a_worker_that_restarts_and_then_has_to_wait_still_says_that_it_hears_its_nodes():
    world = World([small_room(600)], timeout_s=3).run(10)
    world.processes["worker-m1"].restart()
    world.run(1)
    world.stop_producer("labels")
    assert ("group_missing", "m1") not in world.run(20).events()


def test_a_group_that_waits_for_the_trainer_after_a_replays_last_reading_is_not_left_out():
    world = World([small_room(200)], timeout_s=3).run(15)
    world.processes["trainer"].running = False
    world.run(20).processes["trainer"].running = True
    last = world.run(5).messages(topics.ROOM_FORECASTS)[-1]
    assert (last.time, last.sources) == (START + 199, ("m1", "m2", "m3"))


def test_the_end_of_a_replay_is_not_an_outage():
    world = running(300).finish().run(100)
    assert [event.kind for event in world.messages(topics.EVENTS)] == ["replay_finished"]
    assert world.ledger().rooms["lab"].finished


def test_one_silent_node_is_a_smaller_average():
    world = World([small_room(gaps={"b": [(200, 400)]})]).finish()
    senders = {record.node for record in world.messages(topics.WEIGHTS) if record.time == START + 320}
    assert senders == {"a", "c", "d"}
    assert world.events() == []


def test_groups_that_return_from_a_silent_room_a_minute_apart_are_not_missing():
    gaps = {node: [(200, 300 + (node == "d"))] for node in NODES}
    assert World([small_room(gaps=gaps)]).finish().events() == [("room_silent", None), ("room_back", None)]


def test_a_group_that_does_not_return_with_its_room_is_missing():
    gaps = {node: [(200, 400 if node == "d" else 300)] for node in NODES}
    events = World([small_room(gaps=gaps)]).finish().events()
    assert events == [("room_silent", None), ("room_back", None), MISSING, BACK]


def test_a_flapping_group_does_not_flood_the_events_and_its_last_state_is_told():
    gaps = {"d": [(start, start + 6) for start in range(100, 500, 10)]}
    world = World([small_room(900, gaps=gaps)]).finish()
    assert world.events() == [MISSING, BACK] * 3 + [("group_flapping", "m3"), BACK]


@pytest.mark.parametrize("how", ["gap", "killed"])
def test_without_labels_the_nodes_say_so_keep_their_models_and_resume(how):
    world = World([small_room(900, gaps={"labels": [(160, 400)]} if how == "gap" else {})]).run(20)
    if how == "killed":
        world.stop_producer("labels")
    kept = learner(world.run(10)).weights
    world.run(20)
    assert np.array_equal(learner(world).weights, kept)
    beat = world.messages(topics.HEARTBEATS)[-1]
    assert (beat.fresh, beat.labels, beat.time) == (True, False, START + 400)
    if how == "killed":
        world.start_producer("labels")
    assert world.finish().events() == [("labels_missing", None), ("labels_back", None)]
    assert not np.array_equal(learner(world).weights, kept)


def test_a_room_with_one_group_runs_and_says_that_nothing_can_rebuild_it():
    order = OutageOrder(room="lab", group="m1", start=START + 200, end=START + 300)
    world = World([small_room(nodes={"d": NODES["d"]})], orders=[order]).finish()
    assert world.events() == [("single_group", None), ("room_silent", None), ("room_back", None)]
    assert "nothing can rebuild it" in world.summary()["notes"][0]
    assert world.summary()["live"]["m1"]["forecasts"] > 450


def test_forecasts_go_on_when_the_trainer_stays_down():
    world = running()
    world.processes["trainer"].running = False
    world.run(60)
    assert (
        max(f.time for f in world.messages(topics.FORECASTS) if f.group == "m1")
        == START + world.elapsed_min - 1
    )


def test_the_room_forecast_goes_on_every_minute_through_a_killed_group():
    world = running()
    world.stop_producer("m3")
    forecasts = world.finish().messages(topics.ROOM_FORECASTS)
    assert [f.time for f in forecasts] == list(range(START, START + 900))
    assert (forecasts[100].sources, forecasts[400].sources) == (("m1", "m2", "m3"), ("m1", "m2"))
    assert {f.age_min for f in forecasts[200:]} == {0}


def test_after_a_silence_of_all_the_first_to_return_does_not_run_away_from_the_rest():
    world = running()
    producers, world.producers = world.producers, {}
    world.run(10, minutes_a_second=0)
    for source in ("labels", "m1", "m2", "m3"):
        world.producers[source] = producers[source]
        world.run(0.5, minutes_a_second=100)
    assert world.finish().events() == [("room_silent", None), ("room_back", None)]
    assert world.summary()["live"] == running().finish().summary()["live"]
