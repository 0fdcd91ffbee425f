"""Pieces of a simulated room."""

from dataclasses import replace
from functools import cache

from corrfl_producers.simulator import simulate_rooms

DAY = 1440


@cache
def whole_room():
    return simulate_rooms(days=11)[0]


def between(room, start_min, stop_min):
    """The minutes counted from the room's start."""

    def cut(series):
        rows = slice(*series.minutes.searchsorted((room.start + start_min, room.start + stop_min)))
        return replace(series, minutes=series.minutes[rows], values=series.values[rows])

    return replace(room, nodes=tuple(map(cut, room.nodes)), labels=cut(room.labels))
