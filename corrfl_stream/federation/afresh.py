"""Dropping what the roles have learned, so that they can go on with models of another shape.

The rooms keep their rosters, their place in time and who is up. So each service can be restarted by itself,
in any order, and what the others have yet to read still makes sense to them.
"""

from typing import Any

from corrfl_stream.roles.core.role import Role

UNSHAPED = ("outlook", "sharing")
"""The roles whose learning does not depend on the forecaster's shape."""


def start_afresh(old: Role[Any], new: Role[Any], now_s: float) -> None:
    """Give a new role the old one's rooms, with nothing learned but what `new.warm` has."""
    new.step([room.roster for room in old.rooms.values()], now_s, caught_up=False)
    new.retired = old.retired
    for name, room in new.rooms.items():
        # The referee's shadows start again from the files.
        if hasattr(room, "take_place_of"):
            room.take_place_of(old.rooms[name])
