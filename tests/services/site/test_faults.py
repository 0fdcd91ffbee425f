"""Outlooks go on, one a minute, when the clock jumps, the sensors fall silent or a role fails."""

import pytest

from corrfl_schemas import topics
from corrfl_schemas.fields import to_iso
from corrfl_stream.air.controller import BlockController
from corrfl_stream.federation.worker.group import GroupWorker
from corrfl_stream.services.site.clock import SiteClock
from testbed.site_stand import LAB, START, Stand


def times(stand, room="lab"):
    return [outlook["time"] for outlook in stand.outlooks(room)]


def minutes(start, count):
    return [to_iso(start + n) for n in range(count)]


def trouble(stand, kind):
    stand.site.look()
    return stand.site.board.troubles[kind]


def test_the_first_outlook_comes_as_the_minute_of_the_first_reading_ends(tmp_path):
    stand = Stand(tmp_path).run(2, but=["lab/air", "lab/desk", "lab/door"]).run(1, but=["lab/desk"])
    assert [(o["time"], o["basis"]) for o in stand.outlooks()] == [(to_iso(START + 2), "measured")]


def test_outlooks_go_on_when_every_device_falls_silent(tmp_path):
    stand = Stand(tmp_path).run(20).run(200, but=["lab/air", "lab/desk", "lab/door"]).die()
    assert times(stand) == minutes(START, 220)
    assert stand.outlooks()[-1]["basis"] == "usual"
    assert Stand(tmp_path, stand.minute).history().tobytes() == stand.history().tobytes()


@pytest.mark.parametrize("booted_at", [START - 45, 0])
def test_a_machine_that_boots_in_the_past_counts_on_until_its_clock_is_set(tmp_path, booted_at):
    Stand(tmp_path).run(10).die()
    stand = Stand(tmp_path, booted_at).run(5)
    assert times(stand) == minutes(START + 10, 5)
    assert "behind" in trouble(stand, "clock")
    stand.minute = START + 500
    stand.side.close_minutes()
    assert times(stand.run(5))[5:] == minutes(START + 500, 5)
    assert not trouble(stand, "clock") and stand.outlooks()[-1]["basis"] == "measured"


def test_a_first_start_in_1970_finds_its_way_to_the_present(tmp_path):
    stand = Stand(tmp_path, 0).run(6)
    assert len(times(stand)) == 6
    stand.minute = START
    stand.side.close_minutes()
    assert times(stand.run(10))[6:] == minutes(START, 10)
    assert to_iso(START + 9).encode() in stand.published[topics.ROOM_FORECASTS][-1]


def test_a_clock_that_was_a_year_ahead_is_followed_back_with_what_was_learned(tmp_path):
    stand = Stand(tmp_path, START + 525_600).run(60)
    stand.minute, trained = START, stand.rooms["lab"].air.state.estimator.learned.totals[0]
    stand.run(60).die()
    assert len(times(stand)) >= 119 and times(stand)[-25:] == minutes(START + 35, 25)
    assert stand.outlooks()[-1]["basis"] == "measured"
    assert stand.rooms["lab"].air.state.estimator.learned.totals[0] >= trained > 0
    assert to_iso(START + 59).encode() in stand.published[topics.ROOM_FORECASTS][-1]
    assert stand.site.board.ledger.rooms["lab"].outlook.time == START + 60
    assert Stand(tmp_path, stand.minute).learned() == stand.learned()


def test_a_small_step_back_is_made_up_without_a_minute_twice():
    wall_s, steady_s = START * 60, 0
    clock = SiteClock(lambda: wall_s, lambda: steady_s)
    seen = [clock()]
    wall_s -= 120
    for _ in range(25):
        wall_s, steady_s = wall_s + 60, steady_s + 60
        seen.append(clock())
    assert seen == sorted(set(seen)) and seen[-1] == wall_s


def test_of_several_minutes_that_pass_at_once_only_the_last_is_published(tmp_path):
    stand = Stand(tmp_path).run(5)
    stand.minute += 3
    assert times(stand.run(1)) == [*minutes(START, 5), to_iso(START + 8)]


def fail_in_lab(monkeypatch, kind):
    advance = kind.advance

    def fail(self, *arguments):
        if (self.room if kind is BlockController else self.roster.room) == "lab":
            raise ZeroDivisionError
        return advance(self, *arguments)

    monkeypatch.setattr(kind, "advance", fail)


def test_a_worker_that_fails_stops_no_outlook(tmp_path, monkeypatch):
    stand = Stand(tmp_path).run(10)
    fail_in_lab(monkeypatch, GroupWorker)
    assert times(stand.run(10)) == minutes(START, 20)
    assert {outlook["basis"] for outlook in stand.outlooks()} == {"measured"}
    assert "lab met an error" in trouble(stand, "software")


def test_a_worker_that_fails_changes_no_outlook(tmp_path, monkeypatch):
    sound = Stand(tmp_path / "sound").run(40).run(5, but=["lab/air"]).run(15)
    stand = Stand(tmp_path / "failing").run(40)
    fail_in_lab(monkeypatch, GroupWorker)
    assert stand.run(5, but=["lab/air"]).run(15).outlooks() == sound.outlooks()


def test_a_room_whose_outlook_fails_is_ventilated_and_harms_no_other(tmp_path, monkeypatch):
    stand = Stand(tmp_path, sensors=f"{LAB},hall=hall/air").run(10)
    with monkeypatch.context() as broken:
        fail_in_lab(broken, BlockController)
        stand.run(3)
    assert times(stand.run(2)) == times(stand, "hall") == minutes(START, 15)
    assert [(o["basis"], o["ventilate"]) for o in stand.outlooks()[10:13]] == [("none", True)] * 3
    assert {o["basis"] for o in [*stand.outlooks("hall"), *stand.outlooks()[13:]]} == {"measured"}


def test_a_listed_room_that_has_never_been_heard_is_named_until_it_is(tmp_path):
    stand, silent = Stand(tmp_path, sensors=f"{LAB},hall=hall/air"), ["hall/air"]
    assert not trouble(stand.run(2, but=silent), "sensors")
    assert "has ever come from hall." in trouble(stand.run(2, but=silent), "sensors")
    assert not trouble(stand.run(1), "sensors")
