"""The trainer without its autoencoder, and so without torch: rosters, who is up, FedAvg and peer delta."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from corrfl_schemas import topics
from corrfl_schemas.control import RetireOrder, Roster
from corrfl_schemas.liveness import DeadLetter, Event, Handover, Sighting
from corrfl_schemas.messages import Message
from corrfl_schemas.upstream import RebuiltModel
from corrfl_stream.federation.membership.roster import changes, revise
from corrfl_stream.federation.trainer.room import TrainerRoom
from corrfl_stream.learning.rebuild.peer_rebuilding import PeerRebuilding
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.core.codec import Precision
from corrfl_stream.roles.core.role import Role
from corrfl_stream.roles.core.timing import Moment, Timeouts
from corrfl_stream.roles.core.watermarks import Watermarks


class Averager(Role[TrainerRoom]):
    inputs = (topics.CONTROL, topics.WEIGHTS, topics.HEARTBEATS, topics.TO_SITES)

    def __init__(
        self, recipe: Recipe, timeouts: Timeouts, precision: Precision, name: str = "averager"
    ) -> None:
        super().__init__(name, recipe, timeouts, precision)
        self.orders: list[RetireOrder] = []
        """They wait until the control topic is read to its end, where a roster may have answered them."""

    def _open(self, roster: Roster) -> TrainerRoom:
        return TrainerRoom(self.recipe, roster, Watermarks(roster.start), PeerRebuilding(self.recipe))

    def _offer(self, name: str, message: Message, moment: Moment, out: list[Message]) -> None:
        """If the room fails, publish its roster again. One made just before the failure would be lost."""
        count = self.failed[name].count if name in self.failed else 0
        super()._offer(name, message, moment, out)
        if name in self.failed and self.failed[name].count > count and name in self.rooms:
            out.append(self.rooms[name].roster)

    def _take(self, room: str, message: Message, moment: Moment, out: list[Message]) -> None:
        if isinstance(message, Sighting):
            self._take_sighting(message, moment, out)
        elif not isinstance(message, RebuiltModel):
            super()._take(room, message, moment, out)
        elif room in self.rooms:
            try:
                self.rooms[room].pass_on(message, self.precision, out)
            except ValueError as error:
                out.append(DeadLetter(topic=topics.TO_SITES, room=room, reason=str(error)))

    def _take_sighting(self, sighting: Sighting, moment: Moment, out: list[Message]) -> None:
        # The sighting may have been on its way when one of its nodes was retired.
        nodes = {
            node: seen
            for node, seen in sighting.nodes.items()
            if not self.retired.ignores(sighting.room, node, moment.now_s)
        }
        why = "It has been silent for 30 days, or its place was needed. It joins again if it sends."
        self._revise(sighting.model_copy(update={"nodes": nodes}), why, moment, out)

    def _revise(self, sighting: Sighting, why_gone: str, moment: Moment, out: list[Message]) -> None:
        room = self.rooms.get(sighting.room)
        old = room.roster if room else None
        if old and old.replay:
            unlisted = {node: seen for node, seen in sighting.nodes.items() if not old.group_of(node)}
            sighting = Sighting(room=old.room, start=old.start, nodes=unlisted)
        if roster := revise(old, sighting, out):
            self._enrol(roster, moment, out)
            if sighting.room in self.rooms:
                out.append(roster)
            if room and old:
                out += changes(old, roster, room.frontier, why_gone)

    def _retire(self, order: RetireOrder, moment: Moment) -> None:
        super()._retire(order, moment)
        self.orders = [other for other in self.orders if (other.room, other.node) != (order.room, order.node)]
        self.orders += [] if order.undo else [order]

    def _close_room(self, room: str) -> None:
        super()._close_room(room)
        self.orders = [order for order in self.orders if order.room != room]

    def _carry_out_retirement(self, order: RetireOrder, moment: Moment, out: list[Message]) -> None:
        room = self.rooms.get(order.room)
        if room and room.roster.start > order.time:
            return  # It was for an earlier room of this name.
        if order.node and room and room.roster.site:
            return  # Its roster is made at its site.
        if order.node:
            gone = Sighting(room=order.room, start=order.time, nodes={}, gone=(order.node,))
            self._revise(gone, "It was taken out.", moment, out)
            return
        known = room.roster if room else Roster(room=order.room, start=order.time, groups={})
        self._retire_room(known, room.frontier if room else order.time, out)

    def _retire_room(self, roster: Roster, minute: int, out: list[Message]) -> None:
        last = roster.model_copy(update={"revision": roster.revision + 1, "retired": True})
        if room := self.rooms.get(roster.room):
            room.roster = last
            out += room.reports()
        out += [last, Event(kind="room_retired", room=roster.room, time=minute)]
        self._close_room(roster.room)

    def _advance(self, rooms: Sequence[TrainerRoom], moment: Moment, out: list[Message]) -> None:
        """Advance all rooms step by step, training them together in between. One error fails one room."""

        def steps_of(room: TrainerRoom) -> Iterator[PeerRebuilding]:
            yield from room.advance(moment, self.precision, out)

        running = {room.roster.room: steps_of(room) for room in rooms}
        while running:
            waiting: dict[str, PeerRebuilding] = {}
            for name, steps in running.items():
                try:
                    if rebuilding := next(steps, None):
                        waiting[name] = rebuilding
                except Exception as error:
                    self._fail(name, error, moment, out)
            errors = self._train(waiting)
            for name, failure in errors.items():
                self._fail(name, failure, moment, out)
            running = {name: running[name] for name in waiting if name not in errors}
        while moment.caught_up and self.orders:
            order = self.orders.pop(0)
            try:
                self._carry_out_retirement(order, moment, out)
            except Exception as error:
                self._fail(order.room, error, moment, out)

    def _train(self, rebuildings: Mapping[str, PeerRebuilding]) -> dict[str, Exception]:
        """Train these rooms' autoencoders, if they have any, and return the errors of those that failed."""
        return {}

    def _on_worker_handover(self, handover: Handover, moment: Moment) -> None:
        for room in self.rooms.values():
            room.watermarks.on_worker_handover(handover, moment.now_s)

    def lose_input(self, lost: Collection[str]) -> None:
        """Send key frames next. Part of the journal may be gone, and with it the base that a worker has."""
        for room in self.rooms.values():
            for group in room.groups.values():
                group.downlink.restart()
