"""Seeded runs of cuts, deaths, replacements and restarts. The page must agree with the raw input."""

import json
import math
import random
import re
from collections import defaultdict
from datetime import UTC, datetime
from itertools import pairwise

import pytest

from corrfl_schemas import topics
from corrfl_schemas.fields import to_minute
from corrfl_schemas.sensing import HOLD_MIN
from corrfl_stream.services.monitor.metrics import metrics_text
from corrfl_stream.services.monitor.page.render import render
from testbed.rooms import START, small_room
from testbed.site_stand import Stand
from testbed.watched import WatchedReplay

_FACTS = """() => {
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const text = (node) => node?.textContent.trim().replace(/\\s+/g, " ") ?? "";
  const one = (selector) => text(document.querySelector(selector));
  return {
    level: one("#level"), basis: one("#basis"), adjusted: one("#adjusted"), apart: one("#apart"),
    headlines: all("#story :is(h2, h3)").map(text),
    devices: Object.fromEntries(all("#devices tbody tr").map((r) => [r.id.slice(7), all("td", r).map(text)])),
    lanes: Object.fromEntries(all("#co2 .lane").map((l) => [text(l.firstChild), all("title", l).map(text)])),
    events: all("#events li").map((row) => [...row.children].map(text)),
    cards: all(".outage").map((card) => [text(card.querySelector("h2")), text(card.querySelector(".note"))]),
    unscored: all("#unscored p:not(.note)").map(text),
    line: document.querySelector("#co2 .frame .measured")?.getAttribute("d") ?? "",
    ticks: all("#co2 .frame text[text-anchor=end]").map((tick) => [tick.getAttribute("y"), text(tick)]),
  };
}"""


def facts_of(page, board, now_s):
    page.set_content(render({0: board}, now_s, "lab"))
    return page.evaluate(_FACTS)


def minutes_in(text):
    stamps = re.findall(r"\d{4}-\d\d-\d\d \d\d:\d\d", text)
    return [to_minute(datetime.fromisoformat(stamp).replace(tzinfo=UTC)) for stamp in stamps]


def lane(facts, label):
    return [tuple(minutes_in(period)) for period in facts["lanes"].get(label, ())]


def told(facts, *sentences):
    """The minutes of the events that begin with one of these sentences."""
    return sorted(minutes_in(time)[0] for time, words in facts["events"] if words.startswith(sentences))


def has_age(text, age_min):
    words = (
        "just now" if age_min < 1 else f"{age_min} min ago" if age_min < 120 else f"{age_min / 60:.0f} h ago"
    )
    return re.search(rf"(^|, ){words}$", text)


def peak_ppm(facts):
    """The highest point of the measured line, read off the chart's own axis, and how well it can be read."""
    (y0, low), *_, (y1, high) = [
        (float(y[:-1]), float(label.replace(",", ""))) for y, label in facts["ticks"]
    ]
    top, ppm_a_unit = min(map(float, re.findall(r",(-?[\d.]+)", facts["line"]))), (high - low) / (y0 - y1)
    return low + (y0 - top) * ppm_a_unit, 0.2 * ppm_a_unit


class Building:
    """A site of one room, with a record of all that its devices said and of each time that it was down."""

    def __init__(self, folder, seed):
        self.folder, self.random = folder, random.Random(seed)
        self.stand = Stand(folder, sensors="lab=lab/*")
        self.every_min = {"air 1": self.random.choice((1, 2, 5)), "desk 1": 1, "door 1": 5}
        """The devices that are alive."""
        self.cut_until = defaultdict(int)
        self.said = defaultdict(dict)
        self.downtimes, self.starts = [], []

    def pass_minute(self):
        minute, payloads = self.stand.minute, {}
        for name, every_min in self.every_min.items():
            if minute % every_min == 0 and minute >= self.cut_until[name]:
                values = {"temperature": round(21 + math.sin(minute / 13) + self.random.random() / 2, 1)}
                if name.startswith("air"):
                    values["co2"] = round(750 + 150 * math.sin(minute / 23) + self.random.uniform(-8, 8))
                payloads[f"lab/{name}"] = self.said[name][minute] = values
        self.stand.pass_minute(payloads)

    def cut(self):
        self.cut_until[self.random.choice(sorted(self.every_min))] = self.stand.minute + self.random.randint(
            2, 45
        )

    def kill_a_device(self):
        del self.every_min[
            self.random.choice([name for name in self.every_min if not name.startswith("air")])
        ]

    def replace_the_sensor(self):
        (old,) = (name for name in self.every_min if name.startswith("air"))
        self.every_min[new := f"air {int(old[4:]) + 1}"] = self.every_min.pop(old)
        self.cut_until[new] = self.stand.minute + self.random.choice((0, 0, 12))

    def restart(self):
        self.random.choice((self.stand.die, self.stand.die, self.stand.stop))()
        down, back = self.stand.minute, self.stand.minute + self.random.choice((0, 4, 11))
        self.downtimes += [(down, back)] * (back > down)
        self.starts.append(back)
        self.stand = Stand(self.folder, back, sensors="lab=lab/*")

    def check(self, page):
        self.stand.site.look()
        board, now = self.stand.site.board, self.stand.minute
        facts = facts_of(page, board, 60 * now)
        assert facts["devices"].keys() == self.said.keys()
        for name in self.said:
            self._check_device(facts, name, now)
        assert lane(facts, "Site down") == [span for span in self.downtimes if span[1] < now]
        assert not [words for _, words in facts["events"] if re.search(r"\bm\d\b|Every group", words)]
        co2 = {
            (name, at): own["co2"]
            for name in self.said
            for at, own in self.said[name].items()
            if "co2" in own
        }
        if facts["basis"].startswith("Measured"):
            name = re.match("Measured by (.*),", facts["basis"])[1]
            at = max(self.said[name])
            assert has_age(facts["basis"], now - at)
            assert re.search(r"\d+", facts["adjusted"] or facts["level"])[0] == str(co2[name, at])
            age = f'corrfl_sensor_age_seconds{{room="lab"}} {60.0 * (now - at)}\n'
            assert age in metrics_text({0: board}, 60 * now).decode()
        for start, end in lane(facts, "CO₂ sensor silent"):
            assert not any(start <= at < end for _, at in co2)
            assert not any(down <= start < back for down, back in self.downtimes)
        peak, within = peak_ppm(facts)
        # A new sensor is followed only once the old one has missed its readings.
        settled = {name: 0 if name == "air 1" else min(said) + 15 for name, said in self.said.items()}
        followed = [ppm for (name, at), ppm in co2.items() if at > settled[name]]
        assert max(followed) - within <= peak <= max(co2.values()) + within

    def _check_device(self, facts, name, now):
        (values, age, state), spoke = facts["devices"][name], sorted(self.said[name])
        assert [float(x) for x in re.findall(r" ([\d.]+)", values)] == [
            x for _, x in sorted(self.said[name][spoke[-1]].items())
        ]
        assert has_age(age, now - spoke[-1]), name
        named_silent = any(name in words and "silent" in words for words in facts["headlines"])
        if now - spoke[-1] <= 3:
            assert state != "Silent" and not named_silent
        else:
            assert state not in ("Reporting", "Followed for CO₂")
        silences = lane(facts, f"{name} silent")
        for start, end in silences:
            assert not any(start <= at < end for at in spoke) and (end in spoke or end == now)
            assert start - 1 in spoke or start in [back for _, back in self.downtimes]
        assert [start for start, _ in silences] == told(facts, f"{name} went silent", f"{name} has not been")
        assert [end for _, end in silences if end < now] == told(facts, f"{name} is reporting again")
        # Past every hold, a silence must be there.
        for before, after in pairwise([*spoke, now]):
            if after - before > HOLD_MIN + 5:
                assert any(start > before and end == after for start, end in silences), name


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 6, 7])
def test_a_buildings_page_agrees_with_what_its_devices_said(page, tmp_path, seed):
    building = Building(tmp_path, seed)
    happenings = (
        [building.cut, building.restart] * 3 + [building.replace_the_sensor] * 2 + [building.kill_a_device]
    )
    building.random.shuffle(happenings)
    for _ in range(30):
        building.pass_minute()
    for happen in happenings:
        happen()
        building.check(page)
        for minute in range(building.random.randint(15, 40)):
            building.pass_minute()
            if minute < 5 or minute % 6 == 0:
                building.check(page)
    building.stand.die()


def sent_by_node(replay):
    """The minutes of each node's readings, as they went over Kafka."""
    sent = defaultdict(list)
    for record in replay.world.topics[topics.READINGS]:
        if (reading := json.loads(record.value))["values"]:
            sent[reading["node"]].append(to_minute(datetime.fromisoformat(reading["time"])))
    return sent


def check_replay(page, replay):
    facts, sent = facts_of(page, replay.board, replay.now_s), sent_by_node(replay)
    room = replay.board.ledger.rooms["lab"]
    now = room.outlook.time - 1
    for node, minutes in sent.items():
        assert has_age(facts["devices"][node][1], max(0, now - max(minutes))), node
    for group, listed in room.roster.groups.items():
        minutes = sorted({minute for node in listed.nodes for minute in sent[node]})
        gaps = [(before + 1, after) for before, after in pairwise(minutes) if after - before > 3]
        silences = lane(facts, f"{group} silent")
        is_open = now - minutes[-1] > 3
        assert [start for start, _ in silences] == [start for start, _ in gaps] + [minutes[-1] + 1] * is_open
        closed = silences[: len(gaps)]
        # After a producer's own restart, the trainer counts its group as back from the next minute.
        assert {shown[1] - true[1] for shown, true in zip(closed, gaps, strict=True)} <= {0, 1}
        assert told(facts, f"{group} went silent") == [start for start, _ in silences]
        assert told(facts, f"{group} is reporting") == [end for _, end in closed]
        cards = [note for title, note in facts["cards"] if title == f"Error during {group}'s outage"]
        for note in cards + [line for line in facts["unscored"] if line.startswith(group)]:
            assert tuple(minutes_in(note.split(". ")[0])) in [*closed, (minutes[-1] + 1,)], note
    if facts["basis"].startswith("Measured"):
        assert bool(facts["apart"]) == facts["devices"]["d"][2].startswith("Silent")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_a_replays_page_agrees_with_what_its_producers_sent(page, seed):
    chance, replay = random.Random(seed), WatchedReplay([small_room(6000)]).run(8)
    world, cut = replay.world, set()
    for _ in range(11):
        source = chance.choice(("m1", "m2", "m3"))
        if source in cut:
            cut.remove(source)
            replay.order(source, False)
        elif source in world.stopped:
            world.start_producer(source)
        elif chance.random() < 0.75:
            cut.add(source)
            replay.order(source)
        else:
            world.stop_producer(source)
        if chance.random() < 0.3:
            process = world.processes[chance.choice(("trainer", "outlook", "referee"))]
            process.checkpoint()
            process.restart()
        room = replay.run(10).board.ledger.rooms["lab"]
        if min(room.trainer.time, room.outlook.time) < START + world.elapsed_min:
            replay.run(30)  # A service that has just started gives the producers longer.
        check_replay(page, replay)
