"""A zone that a file states is used, wherever it states it, and --timezone settles an ambiguous one."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from corrfl_schemas.errors import InputError
from testbed.tables import at, starts_at, table


def log(header="time", suffix="", title="", zone_column=""):
    """Readings from 09:00 on 14 March 2024, when America keeps summer time and Europe does not."""
    rows = (f"{at(5 * i, '%F %T')}{suffix},{600 + i},{zone_column}" for i in range(6))
    return {"a.csv": title + table(f"{header},co2,{zone_column and 'timezone'}", rows)}


@pytest.mark.parametrize(
    "files, timezone, utc_hour",
    [
        (log("Date-Time (MST)"), "Europe/Berlin", 16),
        (log("Date-Time (CST)"), "America/Chicago", 14),
        (log("Date-Time (CST)"), "America/Regina", 15),
        (log("Date-Time (MST)"), None, 16),
        (log("Time (BST)"), "Asia/Dhaka", 3),
        (log("Date-Time (EST/EDT)"), None, 13),
        (log("Date-Time (Pacific Daylight Time)"), None, 16),
        (log("timestamp_cet"), None, 8),
        (log("Time (+09:00)"), None, 0),
        (log("Time (ISO)"), "Europe/Berlin", 8),
        (log(suffix=" CST"), "Asia/Shanghai", 1),
        (log(suffix=" CST"), "Etc/GMT+6", 15),
        (log(suffix=" IST"), "Asia/Kolkata", 3.5),
        (log(suffix=" PST"), "Asia/Manila", 1),
        (log(suffix="\xa0AM\xa0EST"), None, 14),
        (log(suffix=" (JST)"), None, 0),
        (log(suffix=" BRT"), "America/Sao_Paulo", 12),
        (log(suffix=" America/Chicago"), None, 14),
        (log(suffix="+01:00[Europe/Berlin]"), None, 8),
        (log(suffix="-05:00 Chicago"), None, 14),
        (log(suffix=" GMT-0500 (Central Daylight Time)"), None, 14),
        (log(zone_column="CDT"), None, 14),
        (log(title="Time zone:,America/Denver\n"), "Europe/Berlin", 15),
        (log(title="Room 4\nAll times are in UTC+2,,\n"), None, 7),
        (log(title="Timezone,CST\n"), "America/Chicago", 14),
        (log(title="Time zone: -05:00\n"), "Europe/Berlin", 14),
        (log(title="Time zone: (UTC-05:00) Eastern Time (US & Canada)\n"), None, 13),
        (log(title="Building ET\nExported 2024-04-01 10:00 Asia/Tokyo\n"), "Europe/Berlin", 8),
        (log(title="Exported 2024-04-01 10:00 UTC\n"), "Europe/Berlin", 8),
        (log("Time (UTC)", title="Time zone: Asia/Tokyo\n"), None, 9),
    ],
)
def test_the_stated_zone_is_used(read, files, timezone, utc_hour):
    room = read(files, timezone=timezone)
    assert starts_at(room) == datetime(2024, 3, 14) + timedelta(hours=utc_hour) and not room.zone_assumed


@pytest.mark.parametrize(
    "files, timezone, message",
    [
        (log("Time (CST)"), None, r"line 2.*could be UTC-6 or UTC\+8\. Give.*--timezone"),
        (log(suffix=" IST"), "America/Denver", "but not America/Denver"),
        (log(suffix=" BRT"), None, "the zone BRT.*--timezone"),
    ],
)
def test_an_ambiguous_zone_is_asked_about(read, files, timezone, message):
    with pytest.raises(InputError, match=message):
        read(files, timezone=timezone)


@pytest.mark.parametrize(
    "night", [datetime(2024, 3, 30, 22, tzinfo=UTC), datetime(2024, 10, 26, 22, tzinfo=UTC)]
)
@pytest.mark.parametrize("clock", ["Europe/Berlin", "Etc/GMT-1"])
def test_cet_in_a_header_may_be_a_clock_that_keeps_summer_time(read, caplog, night, clock):
    times = [night + timedelta(minutes=10 * i) for i in range(36)]
    rows = (f"{time.astimezone(ZoneInfo(clock)):%F %T},{600 + i}" for i, time in enumerate(times))
    room = read({"a.csv": table("Time (CET),co2", rows)}, timezone="Europe/Berlin")
    np.testing.assert_array_equal(room.labels.minutes, [time.timestamp() // 60 for time in times])
    assert ("taken as CET" in caplog.text) == (clock == "Etc/GMT-1")


@pytest.mark.parametrize(
    "header, title", [("Time (CET)", ""), ("Zeit (MEZ)", ""), ("Time", "Time zone: CET\n")]
)
@pytest.mark.parametrize("timezone, utc_hour", [("Europe/Berlin", 7), ("Etc/GMT-1", 8), (None, 8)])
def test_the_users_zone_outranks_its_own_name_for_winter(read, caplog, header, title, timezone, utc_hour):
    rows = (f"2024-07-01 09:{5 * i:02},{600 + i}" for i in range(6))
    room = read({"a.csv": title + table(f"{header},co2", rows)}, timezone=timezone)
    assert starts_at(room) == datetime(2024, 7, 1, utc_hour) and "taken as" not in caplog.text
