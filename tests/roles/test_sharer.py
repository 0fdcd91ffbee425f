"""The sharer, as live rooms and hostile senders meet it."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from corrfl_schemas import topics
from corrfl_schemas.decode import decode
from corrfl_schemas.encode import encode
from corrfl_schemas.sensing import FORGET_MIN
from corrfl_schemas.sharing import MAX_RISE_PPM, Fit, RoomWeights
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.core.timing import Timeouts
from corrfl_stream.roles.saving import restore, save
from corrfl_stream.roles.sharing.role import Sharer
from testbed.rooms import START
from testbed.world import BROKER_CLOCK_MS, Record


def fit(total_ppm, *signs):
    weights = dict.fromkeys(signs or ["presence"], (total_ppm / 4,) * 4)
    return Fit(weights_ppm=weights, empty_ppm=20, miss_ppm=30)


def teaches(room, *fits, minute=0, **more):
    return RoomWeights(room=room, time=START + minute, fits=fits, **{"asks": False} | more)


def answer(sharer, minute=360, room="bare", **more):
    (given,) = sharer.step([teaches(room, minute=minute, asks=True, **more)], 0, False)
    return given


def told(*messages):
    sharer = Sharer(Recipe(), Timeouts())
    assert not sharer.step(messages, 0, False)
    return sharer


def totals(shared):
    return {tuple(fit.weights_ppm): sum(fit.weights_ppm["presence"]) for fit in shared.fits}


HONEST = [teaches(name, fit(ppm)) for name, ppm in (("a", 160), ("b", 200), ("c", 240))]
RISES = st.floats(0, MAX_RISE_PPM)
SIGNS = st.sets(st.sampled_from(["light", "sound", "warmth"])).map(lambda more: ["presence", *sorted(more)])


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(SIGNS, st.tuples(RISES, RISES, RISES, RISES), RISES), min_size=1, max_size=8))
def test_whatever_one_room_sends_and_however_often_the_answer_stays_among_the_others(wild):
    fits = [
        Fit(weights_ppm=dict.fromkeys(signs, row), empty_ppm=ppm, miss_ppm=ppm) for signs, row, ppm in wild
    ]
    shared = answer(told(*HONEST, *(teaches("wild", *fits, minute=minute) for minute in range(20))))
    (only,) = shared.fits
    assert only.weights_ppm.keys() == {"presence"} and 178 <= sum(only.weights_ppm["presence"]) <= 222
    assert (only.empty_ppm, only.miss_ppm) == (20, 30)


def test_against_a_single_honest_room_wild_weights_count_only_up_to_the_limit():
    wild = Fit(weights_ppm={"presence": (MAX_RISE_PPM,) * 4}, empty_ppm=0, miss_ppm=0)
    assert totals(answer(told(HONEST[1], teaches("wild", wild)))) == {("presence",): (200 + MAX_RISE_PPM) / 2}


@pytest.mark.parametrize(
    "change",
    [
        lambda m: m["fits"][0].update(weights_ppm={"presence": [1e9, 0, 0, 0]}),
        lambda m: m["fits"][0].update(weights_ppm={"presence": [-1, 0, 0, 0]}),
        lambda m: m["fits"][0].update(weights_ppm={"presence": [1, 2]}),
        lambda m: m["fits"][0].update(weights_ppm={"valve": [1, 2, 3, 4]}),
        lambda m: m["fits"][0].update(empty_ppm=float("nan")),
        lambda m: m.update(fits=m["fits"] * 9),
        lambda m: m.update(time="2190-01-01T00:00:00Z"),
    ],
)
def test_weights_past_their_limits_are_refused(change):
    change(message := json.loads(encode(HONEST[0])[1][0]))
    record = Record(b"/a", json.dumps(message).encode(), 0, BROKER_CLOCK_MS)
    sharer = told()
    (letter,) = sharer.step(decode(topics.ROOM_WEIGHTS, [record]), 0, False)
    assert letter.topic == topics.ROOM_WEIGHTS and not answer(sharer).fits


def test_a_live_room_gets_at_once_the_others_newest_weights_from_before_its_minute():
    sharer = told(teaches("a", fit(100)), teaches("a", fit(200), minute=360), teaches("own", fit(900)))
    assert totals(answer(sharer, 360, "own")) == {("presence",): 100}
    assert totals(answer(sharer, 361)) == {("presence",): 200}
    assert not answer(sharer, 0, "behind").fits
    assert not answer(sharer, 361, "simulated", simulated=True).fits


def test_a_room_that_has_long_sent_nothing_is_forgotten():
    sharer = told(*HONEST)
    assert answer(sharer, FORGET_MIN).teachers == 3
    assert answer(sharer, FORGET_MIN + 1).teachers == 0
    assert list(sharer.pools["real"].rooms) == ["bare"]


def test_it_goes_on_from_its_stored_state():
    restore(again := told(), save(first := told(*HONEST, teaches("new"))))
    assert answer(again) == answer(first) and answer(again).teachers == 3
