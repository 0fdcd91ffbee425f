"""Starting to learn afresh, for models of another shape.

The rooms keep their rosters, their place in time and who is up. So each service can be restarted by itself,
in any order, and what the others have yet to read still makes sense to them.
"""

from typing import Any

from corrfl_schemas.weights import Kind
from corrfl_stream.roles.core.role import Role

UNSHAPED = ("outlook",)
"""The roles whose learning does not depend on the forecaster's shape."""

_KEPT = {
    "trainer": ("watermarks", "liveness", "announcer", "hearings"),
    "combiner": ("watermarks", "labels", "announcer", "last_label", "labels_up"),
}


def start_afresh(old: Role[Any], new: Role[Any], now_s: float) -> None:
    """Give a new role the old one's rooms, with nothing learned but what `new.warm` has."""
    new.step([room.roster for room in old.rooms.values() if room.roster.groups], now_s, caught_up=False)
    new.retired = old.retired
    for name, room in new.rooms.items():
        before = old.rooms[name]
        _keep(before, room, _KEPT.get(new.name, ()))
        if new.name == "trainer":
            room.records = [record for record in before.records if record.kind is not Kind.UPDATE]
        if new.name.startswith("worker"):
            for group_name, group in room.groups.items():
                _keep(before.groups[group_name], group, ("watermarks", "inboxes", "forecasts"))
                _keep(before.groups[group_name].exchange, group.exchange, ("seq",))


def _keep(old: object, new: object, names: tuple[str, ...]) -> None:
    for name in names:
        setattr(new, name, getattr(old, name))
