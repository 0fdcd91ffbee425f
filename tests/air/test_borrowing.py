"""What a room makes of the other rooms' weights."""

from dataclasses import replace

import numpy as np
import pytest

from corrfl_producers.replay import CO2_SENSOR
from corrfl_schemas.control import OutageOrder
from corrfl_schemas.encode import encode
from corrfl_schemas.sensing import OUTDOOR_PPM
from corrfl_schemas.sharing import RoomWeights
from corrfl_stream.air.sharing.borrower import YOUNG_MIN
from corrfl_stream.offline.outlooks import play
from corrfl_stream.settings.outlook import Ventilation
from testbed.rooms import START
from testbed.sharing_rooms import DAY, bare, bases, changed, outlooks, stuffier, teacher

TAUGHT = slice(DAY + 800, None)
"""A fit takes a day, and is given out at the round after it was sent."""


@pytest.fixture(scope="module")
def borrowed():
    return outlooks([teacher("a"), bare()])


def with_motion(room, motion):
    def change(series):
        return replace(series, values=motion(series.values)) if series.channels == ("pir",) else series

    return changed(room, change)


def lost(room, start, end):
    return [OutageOrder(room=room, group=CO2_SENSOR, start=START + start, end=START + end)]


def test_a_room_without_co2_knows_nothing_until_it_is_taught_and_then_follows_its_use(borrowed):
    first, *_, last = borrowed.each()
    assert (first.basis, first.ahead, first.risk, first.ventilate) == ("none", (), None, True)
    assert (last.basis, last.age_min, len(last.ahead)) == ("borrowed", None, 4)
    assert set(bases(borrowed)[TAUGHT]) == {"borrowed"}
    truth = teacher("bare", seed=9).labels.values[TAUGHT, 0]
    co2, low, high = borrowed.ahead[TAUGHT, 0].T
    assert np.abs(co2 - truth).mean() < 0.7 * np.abs(truth.mean() - truth).mean()
    assert ((low <= truth) & (truth <= high)).mean() >= 0.8


def test_neither_a_teachers_floor_nor_the_unit_of_motion_matters(borrowed):
    def raised(series):
        return replace(series, values=series.values + 150) if series.channels == ("co2",) else series

    other = outlooks([changed(teacher("a"), raised), with_motion(bare(), lambda counts: 1.0 * (counts > 0))])
    assert np.allclose(other.ahead[TAUGHT, 0], borrowed.ahead[TAUGHT, 0], atol=3)


def test_it_is_ventilated_while_in_use_and_rests_near_outdoor_air_while_empty():
    used_from = 2 * DAY - 120
    room = with_motion(bare(), lambda counts: 1.0 * (np.arange(len(counts))[:, None] >= used_from))
    run = outlooks([teacher("a"), room])
    assert OUTDOOR_PPM <= run.ahead[used_from - 1, 0, 0] < OUTDOOR_PPM + 80
    assert not run.ventilate[used_from - 100 : used_from].any()
    assert run.ventilate[used_from + 15 :].all() and (run.ahead[-1, 0, 0] < 1000)
    lax = outlooks([teacher("a"), room], ventilation=Ventilation(threshold=5000))
    assert lax.ventilate[used_from:].all(), "a full room passes any threshold in the end"


def test_with_warmth_alone_the_risk_is_not_told_and_with_no_sign_nothing_is():
    gaps = {"door": [(2 * DAY - 300, 2 * DAY)], "wall": [(2 * DAY - 200, 2 * DAY - 1)]}
    warm, silent = outlooks([stuffier(teacher("a"), 1), bare(gaps=gaps)]).part(slice(-250, -49, 200)).each()
    assert (warm.basis, warm.risk, warm.ventilate, len(warm.ahead)) == ("borrowed", None, True, 4)
    assert (silent.basis, silent.risk, silent.ventilate, silent.ahead) == ("none", None, True, ())


def test_a_room_that_gets_a_sensor_is_measured_and_then_starts_from_the_shared_weights():
    fitted, died = 2 * DAY, 2 * DAY + 30
    new = teacher("new", 3, seed=9, gaps=dict.fromkeys(("air", "labels"), ((0, fitted),)))
    truth, orders = teacher("new", 3, seed=9).labels.values[died:, 0], lost("new", died, 3 * DAY)
    taught, alone = (outlooks(rooms, "new", orders=orders) for rooms in ([teacher("a", 3), new], [new]))
    assert [bases(taught)[minute] for minute in (fitted - 1, fitted, -1)] == [
        "borrowed",
        "measured",
        "estimated",
    ]
    errors = [np.abs(run.ahead[died:, 0, 0] - truth).mean() for run in (taught, alone)]
    assert errors[0] < 0.7 * errors[1]


def test_a_room_with_its_own_history_has_the_outlook_that_it_would_have_alone():
    old, orders = teacher("old", 4.5, seed=3), lost("old", YOUNG_MIN + 10, 5 * DAY)
    taught, alone = (
        outlooks(r, "old", orders=orders) for r in ([stuffier(teacher("a", 4.5), 5), old], [old])
    )
    assert bases(alone)[-1] == "estimated"
    assert list(taught.rows()) == list(alone.rows())


def test_simulated_rooms_do_not_teach_real_ones():
    simulated = [replace(teacher(name), simulated=True) for name in "ab"]
    assert set(bases(outlooks([*simulated, bare(), bare("other")]))) == {"none"}


@pytest.mark.parametrize("later_min", [0, 1, -1, 357, 500, -500, -400 * DAY])
def test_no_outlook_rests_on_another_rooms_later_minute(later_min):
    room, since = teacher("a", 3, later_min=later_min), START + min(later_min, 0) + 2 * DAY + 300
    same, changes = (outlooks([other, bare(days=3)]) for other in (room, stuffier(room, 4, since)))
    differs = np.flatnonzero((np.nan_to_num(same.ahead) != np.nan_to_num(changes.ahead)).any(axis=(1, 2)))
    # Neither by the calendar, nor by the time into the replay.
    assert differs[0] > max(since - START, since - room.start)
    assert bases(same)[differs[0] - 1] == "borrowed"


def test_a_room_of_a_later_year_teaches_nothing():
    assert set(bases(outlooks([teacher("a", later_min=400 * DAY), bare()]))) == {"none"}


def test_a_room_sends_little_and_seldom():
    heard = []
    play([teacher("a"), bare()], heard.append)
    sent = [message for message in heard if isinstance(message, RoomWeights) and message.room == "a"]
    assert [message.time - START for message in sent] == list(range(0, 2 * DAY, 360))
    assert [bool(message.fits) for message in sent[:4]] == [False] * 4 and sent[-1].fits
    assert max(len(encode(message)[1][0]) for message in sent) < 1000
