"""Doing what a refusal says gives the readings."""

import re
from pathlib import Path

import pytest

from corrfl_producers.options import ReadOptions
from corrfl_schemas.errors import InputError
from corrfl_stream.load import load_rooms, survey
from testbed.tables import at, table, wide

INPUTS = Path(__file__).with_name("inputs")


class User:
    """Somebody with a folder and a refusal, who does only what it says."""

    def __init__(self, folder, files):
        self.folder, self.options = folder, {}
        for name, text in files.items():
            (folder / name).write_text(text)
        with pytest.raises(InputError) as refusal:
            load_rooms(folder)
        self.told = str(refusal.value)

    def sets(self, setting, value=None):
        """Under the section that the message names, and to the value that it shows unless one is given."""
        assert setting in self.told
        shown = re.search(rf'{setting} = ("[^"]*"|[\w-]+)', self.told)
        section = re.search(r"under (\[.*\]) in corrfl.toml", self.told)[1]
        (self.folder / "corrfl.toml").write_text(f"{section}\n{setting} = {value or shown[1]}\n")

    def corrects(self, said, old, new):
        """In the layout that `inspect --write` starts."""
        assert "corrfl inspect --write" in self.told and said in self.told
        layout = self.folder / "corrfl.toml"
        survey(self.folder, ReadOptions()).write_layout(layout)
        settings = layout.read_text().partition("version = 1")[2]
        assert old in settings
        layout.write_text(settings.replace(old, new, 1))

    def gives(self, option, value):
        assert f"--{option.replace('_', '-')}" in self.told
        self.options[option] = value

    def rewrites(self, said, name, text):
        assert said in self.told
        (self.folder / name).write_text(text)


def times(*stamps):
    return table("time,co2", (f"{stamp},{600 + i}" for i, stamp in enumerate(stamps)))


TWO_IN_ONE = table("time,co2", (f"{at(5 * (i // 2))},{600 + 500 * (i % 2)}" for i in range(12)))
NAMESAKES = {
    f"{n}.csv": table("time,device,co2", (f"{at(i)},air,{co2}" for i in range(6)))
    for n, co2 in (("a", 600), ("b", 900))
}
NIGHT = [f"2024-10-27 0{hour}:00" for hour in (1, 2, 2, 3)]

# The files, what the user does, and then the number of rooms and the first's labels: how many, and the first.
ADVICE = {
    "a day's number for a date": (
        {"a.csv": (INPUTS / "day-number/co2.csv").read_text()},
        lambda user: user.sets("first_date"),
        (1, 24, 522),
    ),
    "times of day alone": (
        {"a.csv": times("23:50", "23:55", "00:00", "00:05")},
        lambda user: user.sets("first_date"),
        (1, 4, 600),
    ),
    "seconds since the start": (
        {"a.csv": times(0, 60, 120)},
        lambda user: user.rewrites(
            "no date and time", "a.csv", times(*(f"2024-03-01 09:0{i}" for i in range(3)))
        ),
        (1, 3, 600),
    ),
    "times under no name": (
        {"a.csv": table("co2,x", (f"600,{1710406800 + 60 * i}" for i in range(3)))},
        lambda user: user.sets("time", '"x"'),
        (1, 3, 600),
    ),
    "two sensors, taken as one": ({"a.csv": TWO_IN_ONE}, lambda user: user.sets("one_sensor"), (1, 6, 600)),
    "two sensors, given a column": (
        {"a.csv": TWO_IN_ONE},
        lambda user: user.rewrites(
            "`room` column",
            "a.csv",
            TWO_IN_ONE.replace("co2", "co2,room").replace("600", "600,a").replace("1100", "1100,b"),
        ),
        (2, 6, 600),
    ),
    "two files, given rooms": (
        NAMESAKES,
        lambda user: user.corrects("own room", 'room = "', 'room = "a'),
        (2, 6, 600),
    ),
    "two files, given nodes": (
        NAMESAKES,
        lambda user: user.corrects("or node", '"air"', '"aa"'),
        (1, 6, 600),
    ),
    "two files, taken as one": (
        NAMESAKES,
        lambda user: user.corrects("one_sensor = true", 'node = "air"', 'node = "air"\none_sensor = true'),
        (1, 6, 600),
    ),
    "only an estimate of CO₂": (
        {"a.csv": wide({"eCO2": 600, "temp": 21})},
        lambda user: user.corrects(
            'channel = "co2" and use = true', "use = false", 'channel = "co2"\nuse = true'
        ),
        (1, 12, 600),
    ),
    "an unknown name": (
        {"a.csv": wide({"AI_07": 600})},
        lambda user: user.corrects('channel = "co2"', '"ai_07"', '"co2"'),
        (1, 12, 600),
    ),
    "CO₂ in per cent": (
        {"a.csv": wide({"co2": [0.06, 0.07]})},
        lambda user: user.corrects("another unit", '"ppm"', '"%"'),
        (1, 2, 600),
    ),
    "words among the numbers": (
        {"a.csv": wide({"co2": 600, 'temp {id=""a""}': ["E1", "E2", 21] * 4})},
        lambda user: user.sets("use"),
        (1, 12, 600),
    ),
    "a unit that does not convert": (
        {"a.csv": wide({"co2": 600, "temp": ["21 lux"] * 12})},
        lambda user: user.sets("unit", '"°C"'),
        (1, 12, 600),
    ),
    "decimals or thousands": (
        {"a.csv": wide({"co2": [600, 610], "light": [980, '"1,250"']})},
        lambda user: user.sets("decimal"),
        (1, 2, 600),
    ),
    "one peak that Grafana shortened": (
        {"a.csv": wide({"co2": [600] * 11 + ["1.02 K"]})},
        lambda user: user.rewrites(
            "unformatted", "a.csv", times(*(1710406800000 + 60000 * i for i in range(12)))
        ),
        (1, 12, 600),
    ),
    "a repeated hour": (
        {"a.csv": times(*NIGHT)},
        lambda user: user.gives("timezone", "Europe/Rome"),
        (1, 4, 600),
    ),
    "times with and without a zone": (
        {"a.csv": times("2024-03-14 09:00", "2024-03-14T09:01Z")},
        lambda user: user.gives("timezone", "UTC"),
        (1, 2, 600),
    ),
    "working days in either order": (
        {"a.csv": times("1/7/2021 09:00", "1/7/2021 09:05", "1/7/2021 09:10", "1/8/2021 09:00")},
        lambda user: user.gives("date_order", "month"),
        (1, 4, 600),
    ),
    "too many nodes": (
        {f"{n}.csv": times(at(2 * n), at(2 * n + 1)) for n in range(65)},
        lambda user: user.corrects("the same node", 'node = "1"', 'node = "0"'),
        (1, None, 600),
    ),
    "too many channels": (
        {"a.csv": wide({"co2": 600} | {f"x{n}": 5 for n in range(32)})},
        lambda user: user.corrects("use = false", 'channel = "x0"', "use = false"),
        (1, 12, 600),
    ),
    "a long name": (
        {"a" * 65 + ".csv": wide({"co2": 600})},
        lambda user: user.corrects("Rename it", 'node = "' + "a" * 65, 'node = "a'),
        (1, 12, 600),
    ),
    "a clock that was decades out": (
        {"a.csv": times(*(f"{year}-03-14 09:0{i}" for year in (2000, 2024) for i in range(5)))},
        lambda user: user.sets("start"),
        (1, 5, 605),
    ),
}


@pytest.mark.parametrize("files, follow, result", ADVICE.values(), ids=ADVICE)
def test_advice_works(tmp_path, files, follow, result):
    user = User(tmp_path, files)
    follow(user)
    rooms = load_rooms(tmp_path, ReadOptions(**user.options))
    labels = rooms[0].labels
    assert (len(rooms), result[1] and len(labels.minutes), labels.values[0, 0]) == result
    assert labels.minutes[-1] - labels.minutes[0] <= 1440
