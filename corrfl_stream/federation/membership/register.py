"""The rosters and orders that stand, against which a user's order to retire is checked."""

from dataclasses import dataclass, field

from corrfl_schemas.control import RetireOrder, Roster
from corrfl_schemas.errors import InputError


@dataclass
class Register:
    rosters: dict[str, Roster] = field(default_factory=dict)
    orders: dict[tuple[str, str | None], RetireOrder] = field(default_factory=dict)

    def note(self, message: object) -> None:
        if isinstance(message, Roster):
            self.rosters[message.room] = message
        elif isinstance(message, RetireOrder):
            self.orders[message.room, message.node] = message

    def order(
        self, room: str, node: str | None, undo: bool, minute: int, unlisted: bool = False
    ) -> RetireOrder:
        """The order to publish, or an InputError. `unlisted` says that the room exists without a roster."""
        roster, before = self.rosters.get(room), self.orders.get((room, node))
        if undo:
            if not before or before.undo or not before.for_good:
                raise InputError(f"{node or room} is not retired for good, so there is nothing to undo.")
        elif not (unlisted and node is None) and (not roster or roster.retired):
            rooms = sorted(name for name, other in self.rosters.items() if not other.retired)
            raise InputError(f"There is no room {room}. There are: {', '.join(rooms[:20]) or 'none'}.")
        elif node and roster and not roster.group_of(node):
            nodes = ", ".join(roster.channels_by_node) or "none"
            raise InputError(f"{room} has no node {node}. It has: {nodes}.")
        elif node and roster and roster.site:
            raise InputError(f"{room} belongs to the site {roster.site}. Retire its devices there.")
        elif node and roster and roster.replay:
            raise InputError("A replay keeps its nodes. Use `corrfl outage` to silence a group.")
        return RetireOrder(room=room, node=node, time=minute, undo=undo)

    def is_done(self, order: RetireOrder) -> bool:
        roster = self.rosters.get(order.room)
        is_gone = roster and (roster.retired or (order.node and not roster.group_of(order.node)))
        return order.undo or bool(is_gone)
