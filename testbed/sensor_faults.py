"""Faults put into recorded rooms' CO₂ sensors, and what the rules of trust make of them."""

from dataclasses import replace

import numpy as np
import pandas as pd

from corrfl_producers.replay import Replayer, roster_of, sources
from corrfl_schemas.liveness import Event
from corrfl_schemas.outlook import Outlooks
from corrfl_schemas.sensing import DAY_MIN, PLAUSIBLE_PPM
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.core.timing import Timeouts
from corrfl_stream.roles.driver import Driver
from corrfl_stream.roles.outlook.role import OutlookMaker
from corrfl_stream.settings.outlook import Ventilation
from corrfl_stream.trust.labels import label_room

STARTS_PCT = (55, 65, 75, 85)


def co2_of(node):
    return node.values[:, node.channels.index("co2")]


def with_co2(node, co2):
    values = node.values.copy()
    values[:, node.channels.index("co2")] = co2
    return replace(node, values=values)


def sensor_of(room):
    return next(node for node in room.nodes if node.name == room.labels.name)


def set_aside(room):
    """The plausible readings of the room's sensor, and how many of them are no label."""
    node = sensor_of(room)
    plausible = node.minutes[(co2_of(node) >= PLAUSIBLE_PPM[0]) & (co2_of(node) <= PLAUSIBLE_PPM[1])]
    return len(plausible), len(np.setdiff1d(plausible, room.labels.minutes))


def outlook_of(room, end):
    """The present minute's CO₂ by minute, and the events."""
    said = []
    maker = OutlookMaker(Recipe(), Timeouts(), Ventilation().for_rooms([room]).choices([room]))
    driver = Driver([maker], said.append)
    driver.publish([roster_of(room, speed=None)])
    for source in sources([room]):
        driver.publish(Replayer([room], source).play(end - room.start))
    driver.settle()
    blocks = [pd.Series(m.ahead[:, 0, 0], m.minutes) for m in said if isinstance(m, Outlooks)]
    return pd.concat(blocks), [m for m in said if isinstance(m, Event)]


def stuck_day(room, start_pct):
    """The sensor repeats one reading for a day. Both errors are against what it would have read."""
    node, labels = sensor_of(room), room.labels
    row = len(labels.minutes) * start_pct // 100
    start, stuck_ppm = int(labels.minutes[row]), labels.values[row, 0]
    read_ppm = co2_of(node)[node.minutes.searchsorted(start)]  # Without what is added to a low sensor's.
    lying = with_co2(
        node, np.where((node.minutes >= start) & (node.minutes < start + DAY_MIN), read_ppm, co2_of(node))
    )
    nodes = tuple(lying if other is node else other for other in room.nodes)
    co2, events = outlook_of(
        replace(room, nodes=nodes, labels=label_room(room.name, nodes).labels), start + DAY_MIN
    )
    truth = pd.Series(labels.values[:, 0], labels.minutes).loc[start : start + DAY_MIN - 1]
    found = [event.time - start for event in events if event.kind == "sensor_stuck"]
    return {
        "room": room.name,
        "spread": labels.values.std(),
        "believing": (truth - stuck_ppm).abs().mean(),
        "outlook": (truth - co2[truth.index]).abs().mean(),
        "found_min": found[0] if found else np.inf,
    }


def stuck_days(rooms):
    """The busier rooms are the half whose CO₂ varies most."""
    days = pd.DataFrame(stuck_day(room, pct) for room in rooms for pct in STARTS_PCT)
    parts = {"busier half": days[days.spread > days.spread.median()], "all": days}
    table = pd.DataFrame(
        {
            "rooms": part.room.nunique(),
            "believing": part.believing.mean(),
            "outlook": part.outlook.mean(),
            "ratio": part.outlook.mean() / part.believing.mean(),
            "found after, median": part.found_min.median(),
            "found within an hour": f"{(part.found_min <= 60).sum()} of {len(part)}",
        }
        for part in parts.values()
    )
    return table.set_axis(list(parts))


def failovers(room):
    """The first sensor dies every six hours, from a day after the second began. One row a death."""
    first, (second,) = (
        sensor_of(room),
        (n for n in room.nodes if "co2" in n.channels and n.name != room.labels.name),
    )
    truth = pd.Series(co2_of(first), first.minutes).where(lambda ppm: ppm >= PLAUSIBLE_PPM[0])
    raw, rows = pd.Series(co2_of(second), second.minutes), []
    for death in range(int(second.minutes[0]) + DAY_MIN, int(second.minutes[-1]) - DAY_MIN, 360):
        dead = with_co2(first, np.where(first.minutes < death, co2_of(first), np.nan))
        labels = label_room(room.name, [dead, second], first.name).labels
        ours = pd.Series(labels.values[:, 0], labels.minutes).loc[death : death + DAY_MIN]
        errors = pd.DataFrame({"as read": raw, "ours": ours}).sub(truth, axis=0).dropna().abs()
        rows.append(pd.concat({"first label": errors.iloc[0], "first day": errors.mean()}))
    return pd.DataFrame(rows)
