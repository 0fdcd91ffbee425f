"""Small made-up rooms that teach each other, and their outlooks."""

from dataclasses import replace

import numpy as np

from corrfl_schemas.outlook import BASES
from corrfl_stream.offline.borrowing import without_co2
from corrfl_stream.offline.outlooks import outlooks_of
from testbed.rooms import small_room

DAY = 1440
NODES = {"air": ("co2",), "door": ("pir",), "wall": ("temperature",)}


def changed(room, change):
    """`change` takes each of the room's series to another."""
    labels = change(room.labels) if room.has_co2 else room.labels
    return replace(room, nodes=tuple(map(change, room.nodes)), labels=labels)


def teacher(name, days=2, seed=0, later_min=0, gaps=None):
    room = replace(small_room(int(days * DAY), NODES, name, seed, gaps), simulated=False)
    return changed(room, lambda series: replace(series, minutes=series.minutes + later_min))


def bare(name="bare", **how):
    return without_co2(teacher(name, seed=9, **how))


def stuffier(room, times, since=0):
    """With its rise in CO₂ multiplied from this minute on."""

    def change(series):
        scaled = np.where(
            series.minutes[:, None] >= since, 420 + times * (series.values - 420), series.values
        )
        return replace(series, values=scaled) if series.channels == ("co2",) else series

    return changed(room, change)


def outlooks(rooms, name="bare", **how):
    return outlooks_of(rooms, **how)[name][0]


def bases(run):
    return [BASES[basis] for basis in run.basis]
