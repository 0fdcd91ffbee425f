import numpy as np
import pandas as pd
import pytest

from corrfl_schemas.errors import InputError


def night(day, zone="Europe/Helsinki", step="10min"):
    """A night's file in local time, and the same in UTC."""
    times = pd.date_range(f"{day} 20:00", periods=80, freq=step, tz="UTC")
    local = [f"{time:%F %T},{500 + i}\n" for i, time in enumerate(times.tz_convert(zone))]
    return local, "time,co2\n" + "".join(f"{time},{500 + i}\n" for i, time in enumerate(times))


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("step", ["10min", "30min", "60min"])
@pytest.mark.parametrize(
    "day, zone",
    [
        ("2024-10-26", "Europe/Helsinki"),
        ("2024-03-30", "Europe/Helsinki"),
        ("2024-11-02", "America/New_York"),
    ],
)
def test_local_time_across_a_clock_change(read, assert_same, day, zone, step, direction):
    local, utc = night(day, zone, step)
    assert_same(
        read({"a.csv": "time,co2\n" + "".join(local[::direction])}, timezone=zone), read({"a.csv": utc})
    )


def test_clock_change_without_a_timezone_is_refused(read):
    with pytest.raises(InputError, match=r"a.csv, line 32: '2024-10-27 03:00:00' goes back.*--timezone"):
        read({"a.csv": "time,co2\n" + "".join(night("2024-10-26")[0])})


def test_repeated_hour_in_a_sorted_file_is_dropped_aloud(read, caplog):
    local, utc = night("2024-10-26")
    room, twin = (
        read({"a.csv": "time,co2\n" + "".join(sorted(local))}, timezone="Europe/Helsinki"),
        read({"a.csv": utc}),
    )
    kept = np.isin(twin.labels.minutes, room.labels.minutes)
    assert (~kept).sum() == 12 and (room.labels.values == twin.labels.values[kept]).all()
    assert "the clocks went back" in caplog.text


def test_time_that_the_zone_skipped_is_refused(read):
    with pytest.raises(InputError, match=r"line 3: '2024-03-31 03:30' never came in Europe/Helsinki"):
        read({"a.csv": "time,co2\n2024-03-31 02:50,500\n2024-03-31 03:30,510\n"}, timezone="Europe/Helsinki")


def test_bare_times_beside_zoned_ones_need_a_timezone(read, assert_same):
    local, utc = night("2024-06-01")
    files = {"a.csv": "time,co2\n" + "".join(local), "b.csv": utc}
    with pytest.raises(InputError, match=r"a.csv, line 2: the times have no zone.*b.csv.*--timezone"):
        read(files)
    assert_same(read(files, timezone="Europe/Helsinki"), read({"a.csv": utc, "b.csv": utc}))


@pytest.mark.parametrize("zone", ["UTC", "GMT+00:00", "Africa/Abidjan"])
def test_zone_in_the_header_outranks_the_option(read, zone):
    room = read(
        {"a.csv": f"Time ({zone}),co2\n2024-06-01 10:00,500\n2024-06-01 10:01,510\n"}, timezone="Asia/Tokyo"
    )
    assert room.start * 60 == pd.Timestamp("2024-06-01 10:00Z").timestamp()


def test_dates_that_could_be_either_need_the_order(read):
    files = {"a.csv": "time,co2\n\n01/02/2024 10:00,500\n01/02/2024 10:01,510\n"}
    with pytest.raises(InputError, match=r"a.csv, line 3: '01/02/2024 10:00'.*--date-order"):
        read(files)
    assert read(files, date_order="day").start - read(files, date_order="month").start == 30 * 1440


@pytest.mark.parametrize("stray", ["1970-01-01T00:00:05Z", "2106-02-07T06:28:15Z"])
def test_stray_stamp_is_dropped_aloud(read, assert_same, clean, caplog, stray):
    assert_same(read({"a.csv": f"{clean}{stray},500,20,40\n"}), read({"a.csv": clean}))
    assert "a.csv, line 202: a stray time" in caplog.text


def test_many_stamps_decades_away_are_refused_until_the_layout_bounds_the_room(read, assert_same, clean):
    files = {"a.csv": clean + "".join(f"2000-01-01T00:{m:02}:00Z,500,20,40\n" for m in range(50))}
    with pytest.raises(InputError, match=r"a.csv, line 202: with times on 2000-01-01.*start"):
        read(files)
    assert_same(read(files | {"corrfl.toml": "[rooms.office]\nstart = 2024-01-01"}), read({"a.csv": clean}))


def test_room_knows_its_zone_and_whether_utc_stood_in_for_one(read):
    local, utc = night("2024-06-01")
    bare = {"a.csv": "time,co2\n" + "".join(local)}
    rooms = [
        read(bare),
        read(bare, timezone="Europe/Helsinki"),
        read(bare | {"corrfl.toml": '[files."a.csv"]\ntimezone = "Asia/Tokyo"'}),
        read({"a.csv": utc}),
        read({"a.csv": utc, "corrfl.toml": 'timezone = "Europe/Helsinki"'}),
    ]
    assert [(room.timezone, room.zone_assumed) for room in rooms] == [
        (None, True),
        ("Europe/Helsinki", False),
        ("Asia/Tokyo", False),
        (None, False),
        ("Europe/Helsinki", False),
    ]


@pytest.mark.parametrize(
    "header, form",
    [
        ("time", "%y/%m/%d %H:%M"),
        ("time", "%y.%m.%d %H:%M:%S"),
        ("time", "%y-%b-%d %H:%M"),
        ("time", "%d/%m/%y %H:%M"),
        ("time", "%Y%m%d %H:%M"),
        ("time", "%Y%m%dT%H%M%SZ"),
        ("time", "%a %b %e %H:%M:%S %Y"),
        ("time", "%a %b %e %I:%M:%S %p UTC %Y"),
        ("time", "%H:%M:%S %d/%m/%Y"),
        ("date,time,half", "%F,%I:%M,%p"),
        ("time,half", "%F %I:%M:%S,%p"),
        ("time,half", "%F %H:%M,%p"),
        ("time,half", "%F %I:%M %p,%p"),
    ],
)
def test_a_loggers_own_way_of_writing_times(read, assert_same, rows, clean, header, form):
    lines = "".join(f"{time:{form}},{co2},{warmth},{damp}\n" for time, co2, warmth, damp in rows)
    assert_same(read({"a.csv": f"{header},co2,temperature,humidity\n{lines}"}), read({"a.csv": clean}))


@pytest.mark.parametrize(
    "header, order, day",
    [("time", None, "2011-03-24"), ("time", "year", "2024-03-11"), ("time (yy/mm/dd)", None, "2024-03-11")],
)
def test_one_day_has_its_year_first_only_if_that_is_said(read, header, order, day):
    room = read({"a.csv": f"{header},co2\n24/03/11 00:00,500\n24/03/11 00:01,510\n"}, date_order=order)
    assert room.start * 60 == pd.Timestamp(day, tz="UTC").timestamp()


def test_a_zone_may_be_typed_in_any_case(read, assert_same):
    local, utc = night("2024-06-01")
    room = read({"a.csv": "time,co2\n" + "".join(local)}, timezone="europe/helsinki")
    assert_same(room, read({"a.csv": utc}))
    assert room.timezone == "Europe/Helsinki"


def test_bounds_for_a_room_that_is_not_there_are_not_passed_over_in_silence(read, clean, caplog):
    read({"a.csv": clean, "corrfl.toml": "[rooms.Office]\nstart = 2024-03-13"})
    assert "corrfl.toml: there is no room 'Office'" in caplog.text
