"""MQTT messages and the time go in; each minute, a reading for each node and the CO₂ measured come out.

The devices' state holds many minutes, from which ages are taken. The wall clock can jump, so those minutes
are the gateway's own count, which only goes forward. Only messages have the wall clock's stamps.
"""

from dataclasses import replace

import numpy as np

from corrfl_producers.mqtt.complaints import complaints
from corrfl_producers.mqtt.device import Device
from corrfl_producers.mqtt.hubs import Hubs
from corrfl_producers.mqtt.naming import Naming
from corrfl_producers.mqtt.payloads import Statement, read_availability, read_statement
from corrfl_producers.mqtt.profiles import HUB_STATE, TopicKind
from corrfl_producers.mqtt.room import RoomDevices, RoomMember
from corrfl_producers.mqtt.topics import (
    MAX_TOPIC_CHARS,
    NOT_READ,
    Address,
    address_under,
    hub_of_state,
    is_of_a_hub,
    may_be_part_of_a_device,
    node_name,
    own_topic,
)
from corrfl_producers.mqtt.wiring import Entries, Entry, Wiring
from corrfl_schemas.blocks import Labels, Readings
from corrfl_schemas.control import RetireOrder, Roster
from corrfl_schemas.fields import minute_at
from corrfl_schemas.liveness import DeadLetter, Event
from corrfl_schemas.messages import Message

DISCONNECTED_MIN = 5
"""Values are held this long without the MQTT broker, which covers its restart."""
JUMP_MIN = 10
"""Minutes are not filled in across a longer jump of the clock."""


class Gateway:
    def __init__(self, wiring: Wiring, now_s: float) -> None:
        self.wiring = wiring
        self.minute = minute_at(now_s)
        """The open one."""
        self.counted = self.minute
        """The same minute by the gateway's own count."""
        self.rooms = {name: RoomDevices(name, wiring) for name in wiring.sensors}
        self._entries = Entries(wiring.sensors)
        self._naming, self._hubs = Naming(wiring.channels), Hubs()
        self._disconnected_at: int | None = None
        self._refusals: dict[str, DeadLetter] = {}
        """By device, the first that it caused in this minute."""
        for topic, entry in self._entries.by_topic.items():
            try:
                self.rooms[entry.room].add(Device(topic), entry.place, False, self.counted)
            except ValueError as error:
                if not may_be_part_of_a_device(topic):
                    self._refuse(topic, topic, entry.room, error)

    def enrol(self, roster: Roster) -> None:
        """A node that the roles wait for gets progress marks even before it has spoken."""
        if room := self.rooms.get(roster.room):
            room.enrol(roster)

    def listening(self, connected: bool) -> None:
        self._disconnected_at = None if connected else self._disconnected_at or self.counted

    def hear(self, topic: str, payload: bytes, retained: bool = False) -> None:
        """A message of the open minute, so call `close` first."""
        if len(topic) > MAX_TOPIC_CHARS or any(f"{topic}/".startswith(f"{own}/") for own in self.wiring.ours):
            return
        if is_of_a_hub(topic):
            try:
                if (hub := hub_of_state(topic)) is not None:
                    self._hubs.take(hub, read_availability(payload, of_a_hub=True), retained, self.counted)
            except ValueError as error:
                self._refuse(HUB_STATE, topic, None, error, payload)
        elif found := self._entries.find(topic := own_topic(topic, payload)):
            entry, listed = found
            address = self._address(entry, listed, topic, payload)
            if address.kind is not TopicKind.IGNORED and (
                member := self._member(entry, listed, topic, address)
            ):
                try:
                    statement = _shifted(read_statement(address, payload), 60 * (self.counted - self.minute))
                    arrival = self._hubs.arrival(address.device, statement, retained, self.counted)
                    member.device.take(statement, arrival, self._naming)
                except ValueError as error:
                    self._refuse(address.device, topic, entry.room, error, payload)
                    if not member.device.channels.sources:
                        member.device.channels.left_out["a message"] = str(error)[:300]

    def _address(self, entry: Entry, listed: str, topic: str, payload: bytes) -> Address:
        own = self.rooms[entry.room].members.get(listed)
        is_device = own is not None and bool(own.device.channels.sources)
        address = address_under(listed, topic, payload, is_device, entry.can_name)
        if address.kind is TopicKind.STATE and not payload.lstrip().startswith((b"{", b"[")):
            # A bare value is read on any topic whose last level the user has named.
            if self._naming.names(node_name(address.device), name := topic.rpartition("/")[2]):
                return replace(address, kind=TopicKind.VALUE, path=(name,))
            if topic != address.device and listed != topic:
                return Address(address.device, TopicKind.OTHER, (name,), NOT_READ)
        return address

    def _member(self, entry: Entry, listed: str, topic: str, address: Address) -> RoomMember | None:
        """The room's record of the device, which is made if it is new. None if the room cannot take it."""
        room = self.rooms[entry.room]
        if not (member := room.members.get(address.device)):
            is_listed = address.device == entry.topic
            if any(m.device.node == address.node and not m.found for m in room.members.values()):
                # The entities office_* keep out of the way of a listed zigbee2mqtt/office.
                address = replace(address, node=address.device.replace("/", "_"))
            try:
                member = room.add(
                    Device(address.device, address.node), entry.place, not is_listed, self.counted
                )
            except ValueError as error:
                self._refuse(
                    address.device if is_listed else f"+{room.name}", address.device, room.name, error
                )
                return None
        if not member.first_topic:
            member.first_topic, member.found_below = topic, address.device != listed
        member.seen_at = self.counted
        room.note_place(member, entry.place)
        return member

    def _refuse(
        self, key: str, topic: str, room: str | None, error: ValueError, payload: bytes = b""
    ) -> None:
        if key not in self._refusals:
            excerpt = payload[:200].decode(errors="replace")
            self._refusals[key] = DeadLetter(
                topic=topic[:200], reason=str(error)[:300], room=room, service="bridge", excerpt=excerpt
            )

    def found_on(self, room: str, node: str) -> str:
        """The topic on which a node was found, if its entry does not spell out its name. Otherwise ""."""
        members = self.rooms[room].members.values()
        return next((m.first_topic for m in members if m.device.node == node and m.found_below), "")

    def close(self, now_s: float) -> list[list[Message]]:
        """The messages of each minute that has ended."""
        now, closed = minute_at(now_s), []
        while self.minute < now or self.minute > now + JUMP_MIN:
            messages: list[Message] = [*self._refusals.values()]
            messages += [m for room in self.rooms.values() for m in room.close(self.counted, self._reaches)]
            closed.append(
                messages if self.counted == self.minute else [_at(m, self.minute) for m in messages]
            )
            self._refusals = {}
            step_min = now - self.minute if abs(now - self.minute) > JUMP_MIN else 1
            self.minute += step_min
            # A jump ahead may be time that has really passed, so it ends every hold. But nobody listened
            # meanwhile, so it must not count as the long silence for which a device is retired.
            self.counted += max(1, min(step_min, self.wiring.holds.longest_min + 1))
        return closed

    def _reaches(self, device: str) -> bool:
        hearing = self._disconnected_at is None or self.counted - self._disconnected_at <= DISCONNECTED_MIN
        return hearing and self._hubs.reaches(device)

    def complaints(self) -> list[str]:
        """What looks wrong with the wiring, once the devices have had time to speak."""
        with_co2 = {m.device.node for room in self.rooms.values() for m in room.members.values() if m.had_co2}
        return [complaint for room in self.rooms.values() for complaint in complaints(room)] + [
            f"--label {node}: no such node sends CO₂" for node in self.wiring.labels if node not in with_co2
        ]


def _shifted(statement: Statement, by_s: int) -> Statement:
    """The statement, with the stamps that its device gave moved by that much."""
    if not by_s:
        return statement
    values = [replace(v, stamp_s=v.stamp_s + by_s) if v.stamp_s else v for v in statement.values]
    return replace(statement, values=values)


def _at(message: Message, minute: int) -> Message:
    """A message of one minute, stamped with another."""
    if isinstance(message, Readings | Labels):
        return replace(message, minutes=np.array([minute]))
    if isinstance(message, Event | RetireOrder):
        return message.model_copy(update={"time": minute})
    return message
