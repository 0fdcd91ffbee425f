"""`Controller`, as a program calls it."""

import doctest
import os
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest

from corrfl_producers.room import Room as Recording
from corrfl_producers.room import Series
from corrfl_schemas.errors import InputError
from corrfl_stream.air import Controller, controller
from corrfl_stream.air.readings import device_rows
from corrfl_stream.offline.outlooks import outlook_of
from corrfl_stream.storage import files
from corrfl_stream.trust.labels import label_room
from testbed.plants import DAY, MONDAY, PLANTS, Crowd, Room, lessons, only, play, sound, stepping
from testbed.wired_room import TRAINED, WiredSite, trained

NOW = datetime(2026, 3, 2, 9, 41, tzinfo=UTC)


def test_the_modules_example_is_true():
    assert doctest.testmod(controller) == (0, 4)


def failing(room):
    """Two sensors and motion. The first sticks, the second dies, and motion is sent only when it changes."""
    moved_before = None

    def devices(ppm, moved):
        nonlocal moved_before
        said = {"wall": {"co2": 777 if 560 <= room.minute < 800 else ppm}}
        said |= {"desk": {"co2": ppm - 60}} if room.minute < 700 else {}
        said |= {"door": {"pir": moved}} if moved != moved_before or room.minute % 60 == 0 else {}
        moved_before = moved
        return said

    return devices


@pytest.mark.parametrize("plant", ["classroom", "office"])
def test_it_gives_what_a_site_gives_for_the_same_payloads(tmp_path, plant):
    rooms = [Room(PLANTS[plant], lessons(seed=1)) for _ in range(2)]
    deciders = stepping(Controller("lab")), WiredSite(tmp_path, rooms[1], ("wall", "desk", "door"))
    ours, sites = (
        play(room, decide, 1000, failing(room)) for room, decide in zip(rooms, deciders, strict=True)
    )
    assert ours == sites
    assert {"measured", "estimated"} == {outlook.basis for outlook in ours}


def test_it_gives_what_a_backtest_gives_for_the_same_readings():
    room, said = Room(PLANTS["classroom"], lessons(seed=1)), []
    devices = failing(room)

    def recorded(ppm, moved):
        said.append(devices(ppm, moved) | {"door": {"pir": moved}})
        return said[-1]

    def series(name, channel):
        rows = {MONDAY + at: float(minute[name][channel]) for at, minute in enumerate(said) if name in minute}
        return Series(name, (channel,), np.array(list(rows)), np.array(list(rows.values()))[:, None])

    ours = play(room, stepping(Controller("lab")), 2 * DAY, recorded)
    nodes = series("desk", "co2"), series("door", "pir"), series("wall", "co2")
    assert (
        list(outlook_of(Recording("lab", nodes, label_room("lab", nodes, "wall").labels))[0].each()) == ours
    )


def test_one_that_is_saved_and_loaded_goes_on_as_if_it_had_not_stopped(tmp_path):
    room, original = trained()
    play(room, stepping(original), TRAINED + 600)
    original.save(tmp_path / "lab")
    twin, loaded = room.copy(), Controller.load(tmp_path / "lab")
    until = TRAINED + DAY
    assert play(twin, stepping(loaded), until, only("door")) == play(
        room, stepping(original), until, only("door")
    )
    assert (tmp_path / "lab").stat().st_mode & 0o077 == 0


def test_its_settings_are_saved_with_it(tmp_path):
    Controller("lab", threshold=800, label="desk", timezone="Europe/Rome").save(tmp_path / "lab")
    outlook = Controller.load(tmp_path / "lab").step(NOW, {"wall": {"co2": 700}, "desk": {"CO2": 790}})
    assert (outlook.room, outlook.threshold, outlook.ahead[0].co2) == ("lab", 800, 790)


def test_it_is_saved_on_windows_which_has_no_fchmod_and_cannot_open_a_folder(tmp_path, monkeypatch):
    def open_no_folder(path, flags, mode=0o777):
        if os.path.isdir(path):
            raise PermissionError(path)
        return os.open(path, flags, mode)

    monkeypatch.setattr(files, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(files, "os", SimpleNamespace(open=open_no_folder, fsync=os.fsync))
    Controller("lab", threshold=800).save(tmp_path / "lab")
    assert Controller.load(tmp_path / "lab").step(NOW, {"wall": {"co2": 700}}).threshold == 800


def test_a_file_that_is_no_controller_is_refused(tmp_path):
    (tmp_path / "lab").write_text("co2\n700\n")
    with pytest.raises(InputError, match="was not written by Controller"):
        Controller.load(tmp_path / "lab")


def test_minutes_that_are_left_out_count_as_silent_ones():
    every, some = Controller("lab"), Controller("lab")
    for minute in range(300):
        said = {"wall": {"co2": 500 + 2 * minute}, "door": {"pir": 1}} if minute % 5 == 0 else {}
        outlook = every.step(NOW + timedelta(minutes=minute), said)
        assert not said or some.step(NOW + timedelta(minutes=minute), said) == outlook
    assert some.step(NOW + timedelta(days=400), {}).basis == "usual"


def test_with_nothing_to_go_by_it_ventilates():
    outlook = Controller("lab").step(NOW, {"wall": {"co2": None, "temperature": float("nan")}})
    assert (outlook.basis, outlook.ventilate, outlook.reason) == ("none", True, "unknown")


@pytest.mark.parametrize(
    ("time", "said", "cause"),
    [
        (NOW, {}, "is not after the last step"),
        (datetime(2026, 3, 3), {}, "timezone"),
        (NOW + timedelta(hours=1), {"wall": {"co2": "high"}}, "wall.co2"),
        (NOW + timedelta(hours=1), {f"n{n}": {} for n in range(65)}, "at most 64"),
    ],
)
def test_a_step_that_makes_no_sense_is_refused_with_its_cause(time, said, cause):
    room = Controller("lab")
    room.step(NOW, {})
    with pytest.raises(ValueError, match=cause):
        room.step(time, said)


@pytest.mark.parametrize("setting", [{"threshold": 10}, {"timezone": "Rome/Europe"}, {"ventilate_risk": 2}])
def test_a_bad_setting_is_refused_by_name(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        Controller("lab", **setting)


@pytest.mark.parametrize(
    ("plant", "changes_per_h"), [("classroom", 40 / 7), ("office", 2), ("bedroom", 40 / 18)]
)
def test_it_learns_what_its_fan_does(plant, changes_per_h):
    assert trained(plant)[1].state.fan.learned.changes_per_h == pytest.approx(changes_per_h, rel=0.3)


def test_it_learns_that_no_fan_answers():
    room, lab = (
        Room(PLANTS["classroom"]._replace(fan_m3_per_h=0, room_m3=30), lessons(seed=1)),
        Controller("lab"),
    )
    play(room, stepping(lab), 10 * DAY)
    assert lab.state.fan.learned.changes_per_h == 0


def test_a_motion_sensor_that_has_missed_a_days_use_is_no_evidence_of_an_empty_room():
    room, lab = trained()
    play(room, stepping(lab), TRAINED + DAY, lambda ppm, _: {"wall": {"co2": ppm}, "door": {"pir": 0}})
    play(room, stepping(lab), TRAINED + 3 * DAY, lambda *_: {"door": {"pir": 0}})
    assert room.stuffy(TRAINED + DAY) == 0


@pytest.mark.parametrize("noise_ppm", [2, 8])
def test_a_sensor_that_sticks_among_people_is_set_aside_however_noisy_it_stays(noise_ppm):
    room, lab = trained()
    play(room, stepping(lab), TRAINED + 420)
    play(
        room,
        stepping(lab),
        TRAINED + 2 * DAY,
        lambda _, moved: sound(round(room.random.normal(430, noise_ppm)), moved),
    )
    assert room.stuffy(TRAINED + 780) == 0


@pytest.mark.parametrize("bedtime_min", [19 * 60, 23 * 60])
def test_a_guest_in_a_room_that_has_never_had_a_sleeper_gets_air(bedtime_min):
    people, seen = np.zeros((2, 4 * DAY))
    people[2 * DAY + bedtime_min : 3 * DAY + 420], seen[2 * DAY + bedtime_min :][:15] = 1, 0.7
    room, lab = Room(PLANTS["bedroom"], Crowd(people, seen)), Controller("lab")
    play(room, stepping(lab), 2 * DAY)
    play(room, stepping(lab), 4 * DAY, only("door"))
    assert room.stuffy() == 0 and room.fan_share(2 * DAY, 2 * DAY + bedtime_min) == 0


def test_once_the_cleaner_has_been_seen_to_leave_a_late_visit_runs_no_fan_all_night():
    crowd = lessons(seed=1)
    crowd.seen.reshape(-1, DAY)[:, 21 * 60 : 21 * 60 + 10] = 0.7
    room, lab = Room(PLANTS["classroom"], crowd), Controller("lab")
    play(room, stepping(lab), 3 * DAY)
    play(room, stepping(lab), 4 * DAY + 420, only("door"))
    assert room.fan_share(3 * DAY + 22 * 60) == 0


def test_a_value_that_a_device_no_longer_says_lapses_though_the_device_goes_on():
    room, lab = trained()
    play(room, stepping(lab), TRAINED + 60)
    outlooks = play(room, stepping(lab), TRAINED + 720, lambda *_: {"door": {f"x{room.minute}": 1}})
    assert room.stuffy(TRAINED) == 0 and outlooks[-1].reason == "usual_use"


def test_a_spare_keeps_its_offset_however_long_the_first_sensor_is_dead():
    lab, ppm = Controller("lab"), 800 + 50 * np.sin(np.arange(DAY) / 9).round(2)
    lab.advance(MONDAY, DAY, {"wall": ppm, "spare": ppm - 110}, device_rows([{"wall": {"co2": 800}}] * DAY))
    for day in range(1, 40):
        labels = lab.advance(MONDAY + day * DAY, DAY, {"spare": ppm - 110}, {}).labels
    assert labels == pytest.approx(ppm) and "wall" not in lab.state.devices


def test_the_timetable_outlasts_a_long_holiday():
    _, lab = trained(devices=("wall",))
    start = MONDAY + TRAINED
    lab.advance(start, 56 * DAY, {"wall": np.random.default_rng(0).normal(420, 8, 56 * DAY).round()}, {})
    blind = lab.advance(start + 56 * DAY, DAY, {}, {}).outlooks.ventilate
    assert blind[9 * 60 : 15 * 60].all() and not blind[: 6 * 60].any()
