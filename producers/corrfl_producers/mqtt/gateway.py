"""MQTT messages and the time go in; each minute, a reading for each node and the CO₂ measured come out.

The devices' state holds many minutes, from which ages are taken. The wall clock can jump, so those minutes
are the gateway's own count, which only goes forward. Only messages have the wall clock's stamps.
"""

import re
from dataclasses import replace

import numpy as np

from corrfl_producers.mqtt.complaints import complaints
from corrfl_producers.mqtt.hubs import Hubs
from corrfl_producers.mqtt.naming import Naming
from corrfl_producers.mqtt.payloads import Statement, read_availability, read_statement
from corrfl_producers.mqtt.room import RoomDevices, RoomMember
from corrfl_producers.mqtt.topics import HUB_STATE, device_topic, is_of_a_hub
from corrfl_producers.mqtt.wiring import Wiring
from corrfl_schemas.blocks import Labels, Readings
from corrfl_schemas.control import RetireOrder, Roster
from corrfl_schemas.fields import minute_at
from corrfl_schemas.liveness import DeadLetter, Event
from corrfl_schemas.messages import Message

DISCONNECTED_MIN = 5
"""Values are held this long without the MQTT broker, which covers its restart."""
JUMP_MIN = 10
"""Minutes are not filled in across a longer jump of the clock."""
MAX_LEVELS_BELOW = 3


class Gateway:
    def __init__(self, wiring: Wiring, now_s: float) -> None:
        self.wiring = wiring
        self.minute = minute_at(now_s)
        """The open one."""
        self.counted = self.minute
        """The same minute by the gateway's own count."""
        self.rooms = {name: RoomDevices(name, wiring) for name in wiring.sensors}
        self._listed: dict[str, RoomDevices] = {}
        """By the topic of each device that is listed by name."""
        self._patterns: list[tuple[re.Pattern[str], RoomDevices, int]] = []
        self._naming, self._hubs = Naming(wiring.channels), Hubs()
        self._disconnected_at: int | None = None
        self._refusals: dict[str, DeadLetter] = {}
        """The first of each device in this minute."""
        for name, topics in wiring.sensors.items():
            for place, topic in enumerate(map(device_topic, topics)):
                if "*" in topic:
                    pattern = re.compile("[^/]*".join(map(re.escape, topic.split("*"))))
                    self._patterns.append((pattern, self.rooms[name], place))
                elif self._add(topic, self.rooms[name], place, found=False):
                    self._listed[topic] = self.rooms[name]

    def enrol(self, roster: Roster) -> None:
        """A node that the roles wait for gets progress marks even before it has spoken."""
        if room := self.rooms.get(roster.room):
            room.enrol(roster)

    def listening(self, connected: bool) -> None:
        self._disconnected_at = None if connected else self._disconnected_at or self.counted

    def hear(self, topic: str, payload: bytes, retained: bool = False) -> None:
        """A message of the open minute, so call `close` first."""
        if any(f"{topic}/".startswith(f"{own}/") for own in self.wiring.ours):
            return
        room, member = (None, None) if is_of_a_hub(topic) else self._find(topic.split("/"))
        try:
            if topic.endswith(HUB_STATE):
                self._hubs.take(
                    topic.removesuffix(HUB_STATE), read_availability(payload), retained, self.counted
                )
            elif member:
                device, member.seen_at = member.device, self.counted
                statement = read_statement(topic[len(device.topic) :].split("/")[1:], payload)
                statement = _shifted(statement, 60 * (self.counted - self.minute))
                arrival = self._hubs.arrival(device.topic, statement, retained, self.counted)
                device.take(statement, arrival, self._naming)
        except ValueError as error:
            letter = DeadLetter(
                topic=topic[:200],
                reason=str(error)[:300],
                room=room.name if room else None,
                service="bridge",
                excerpt=payload[:200].decode(errors="replace"),
            )
            self._refusals.setdefault(member.device.topic if member else HUB_STATE, letter)
            if member and not member.device.channels.sources:
                member.device.channels.left_out["a message"] = letter.reason

    def _find(self, levels: list[str]) -> tuple[RoomDevices | None, RoomMember | None]:
        fewest = max(1, len(levels) - MAX_LEVELS_BELOW)
        above = ["/".join(levels[:count]) for count in range(len(levels), fewest - 1, -1)]
        for topic in above:
            if room := self._listed.get(topic):
                return room, room.members[topic]
        for topic in above:
            for pattern, room, place in self._patterns:
                if pattern.fullmatch(topic):
                    return room, room.members.get(topic) or self._add(topic, room, place, found=True)
        return None, None

    def _add(self, topic: str, room: RoomDevices, place: int, found: bool) -> RoomMember | None:
        try:
            return room.add(topic, place, found, self.counted)
        except ValueError as error:
            letter = DeadLetter(topic=topic[:200], reason=str(error), room=room.name, service="bridge")
            self._refusals.setdefault(f"+{room.name}" if found else topic, letter)
            return None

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
