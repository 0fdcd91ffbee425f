"""Sharing on the services' clocks: in replays at any pace, and live."""

import random
from dataclasses import replace

import numpy as np
import pytest

from corrfl_producers.replay import Replayer, rosters_of, sources
from corrfl_schemas import topics
from corrfl_schemas.blocks import Readings
from corrfl_schemas.outlook import Outlooks
from corrfl_schemas.sharing import MAX_RISE_PPM, Fit, SharedWeights
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.offline.outlooks import outlooks_of
from corrfl_stream.roles.core.timing import Timeouts
from corrfl_stream.roles.driver import Driver
from corrfl_stream.roles.outlook.role import OutlookMaker
from corrfl_stream.roles.sharing.role import Sharer
from corrfl_stream.roles.sharing.rounds import WAIT_S
from corrfl_stream.roles.warm_start import SavedState
from testbed.live_outlook import Live, motion
from testbed.rooms import START
from testbed.sharing_rooms import DAY, bare, stuffier, teacher
from testbed.world import Process, World


def outlook_role():
    return OutlookMaker(Recipe(), Timeouts())


def sharer():
    return Sharer(Recipe(), Timeouts())


def test_any_pace_of_each_room_and_any_crashes_give_the_backtests_outlooks():
    rooms = [teacher("a", later_min=-3), stuffier(teacher("b", 1.6, seed=1, later_min=200), 2), bare()]
    world, chance = World(rooms, replay=False), random.Random(0)
    processes = [Process(world, outlook_role), Process(world, sharer)]
    producers = [[Replayer([room], source) for source in sources([room])] for room in rooms]
    world.publish(rosters_of(rooms, speed=None))
    while len(world.topics[topics.OUTLOOK]) < sum(room.end - room.start for room in rooms):
        own = chance.choice(producers)
        until_min = own[0].elapsed_min + chance.randrange(500)
        world.publish(block for replayer in own for block in replayer.play(until_min))
        process = chance.choice(processes)
        process.turn(crash=chance.choice([None] * 4 + ["before", "after"]))
        if not process.running:
            process.restart()
        process.checkpoint()
    made = [record.value.decode() for record in sorted(world.topics[topics.OUTLOOK], key=lambda r: r.key)]
    assert made == [row for run, _ in outlooks_of(rooms).values() for row in run.rows()]
    assert '"borrowed"' in made[-1]
    processes[1].turn()
    assert not processes[1].role.pools


def test_a_replayed_room_waits_only_so_long_for_one_that_has_stopped():
    rooms, heard = [teacher("a"), teacher("stops"), bare()], []
    driver = Driver([role := outlook_role(), sharer()], heard.append)
    driver.publish(rosters_of(rooms, speed=None))
    for room in rooms:
        for source in sources([room]):
            driver.publish(Replayer([room], source).play(100 if room.name == "stops" else 2 * DAY))
    driver.sweep(WAIT_S - 1, None)
    driver.sweep(WAIT_S, None)
    assert role.rooms["bare"].frontier < START + DAY
    for seconds in (2, 3, 4):
        driver.sweep(seconds * WAIT_S, None)
    assert role.rooms["bare"].frontier == START + 2 * DAY


def shared(minute, ppm, teachers=3):
    fit = Fit(weights_ppm={"presence": (0, 0, 0, 0)}, empty_ppm=ppm, miss_ppm=30)
    return SharedWeights(room="lab", time=START + minute, fits=(fit,), teachers=teachers)


def test_a_live_room_never_waits_and_takes_an_answer_at_any_minute():
    answers = {
        20: [shared(5, 10)],
        30: [shared(35, 50), shared(35, 90, teachers=1)],
        40: [shared(45, 0).model_copy(update={"fits": ()}), shared(10**6, 99)],
    }
    live = Live().run(50, lambda minute: [*answers.get(minute, []), motion(minute)])
    assert live.minutes == list(range(50)) and max(live.delays_s) <= 10
    levels = [outlook.ahead[0].co2 if outlook.ahead else None for outlook in live.outlooks]
    assert levels == [None] * 20 + [430] * 15 + [470] * 15


@pytest.mark.parametrize("sign", ["presence", "warmth"])
@pytest.mark.parametrize("weight_ppm, empty_ppm", [(0, 0), (MAX_RISE_PPM, 0), (MAX_RISE_PPM, MAX_RISE_PPM)])
def test_the_wildest_weights_give_a_valid_outlook_that_ventilates_a_room_in_use(sign, weight_ppm, empty_ppm):
    fit = Fit(weights_ppm={sign: (weight_ppm,) * 4}, empty_ppm=empty_ppm, miss_ppm=weight_ppm)
    answer = SharedWeights(room="lab", time=START, fits=(fit,), teachers=0)

    def cooling(minute):
        values = np.array([[1.0, 25 - minute / 2]])
        return [answer, Readings("lab", "door", ("pir", "temperature"), np.array([START + minute]), values)]

    for outlook in Live().run(20, cooling).outlooks[1:]:
        assert outlook.basis == "borrowed" and outlook.ventilate
        assert all(300 < entry.low <= entry.co2 <= entry.high < 40_000 for entry in outlook.ahead)


def test_a_warm_start_keeps_the_shared_weights():
    live = Live().run(10, lambda minute: [shared(5, 10), motion(minute)])
    SavedState.of(live.role).warm(role := outlook_role())
    role.step([Readings("lab", "door", ("pir",), np.array([START]), np.array([[0.0]]))], 0, True)
    (run,) = (message for message in role.step([], 10, True) if isinstance(message, Outlooks))
    assert next(run.each()).basis == "borrowed"


def test_a_new_live_room_soon_borrows_from_one_that_started_warm_with_it():
    rooms, role = [teacher("a"), bare()], outlook_role()
    driver = Driver([role, sharer()], lambda _: None)
    driver.publish(rosters_of(rooms, speed=None))
    driver.publish(block for source in sources(rooms) for block in Replayer(rooms, source).play(2 * DAY))
    driver.settle()
    SavedState.of(role).warm(role := outlook_role())
    driver = Driver([role, sharer()], lambda _: None)
    for minute in range(20):
        driver.publish(replace(motion(minute), room=room) for room in ("a", "new"))
        driver.sweep(60 * minute, START + minute)
    assert role.rooms["new"].latest.basis == "borrowed"
