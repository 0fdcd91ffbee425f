"""MQTT messages and the time go in; one reading a node a minute, and the labels, come out."""

import re

from corrfl_producers.mqtt.complaints import complaints
from corrfl_producers.mqtt.hubs import Hubs
from corrfl_producers.mqtt.naming import Naming
from corrfl_producers.mqtt.payloads import read_availability, read_statement
from corrfl_producers.mqtt.room import RoomDevices, RoomMember
from corrfl_producers.mqtt.topics import HUB_STATE, device_topic, is_of_a_hub
from corrfl_producers.mqtt.wiring import Wiring
from corrfl_schemas.control import Roster
from corrfl_schemas.fields import minute_at
from corrfl_schemas.liveness import DeadLetter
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
        self._disconnected_at = None if connected else self._disconnected_at or self.minute

    def hear(self, topic: str, payload: bytes, retained: bool = False) -> None:
        """A message of the open minute, so call `close` first."""
        if any(f"{topic}/".startswith(f"{own}/") for own in self.wiring.ours):
            return
        room, member = (None, None) if is_of_a_hub(topic) else self._find(topic.split("/"))
        try:
            if topic.endswith(HUB_STATE):
                self._hubs.take(
                    topic.removesuffix(HUB_STATE), read_availability(payload), retained, self.minute
                )
            elif member:
                device, member.seen_at = member.device, self.minute
                statement = read_statement(topic[len(device.topic) :].split("/")[1:], payload)
                arrival = self._hubs.arrival(device.topic, statement, retained, self.minute)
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
            return room.add(topic, place, found, self.minute)
        except ValueError as error:
            letter = DeadLetter(topic=topic[:200], reason=str(error), room=room.name, service="bridge")
            self._refusals.setdefault(f"+{room.name}" if found else topic, letter)
            return None

    def close(self, now_s: float) -> list[list[Message]]:
        """The messages of each minute that has ended."""
        now, closed = minute_at(now_s), []
        while self.minute < now or self.minute > now + JUMP_MIN:
            messages: list[Message] = [*self._refusals.values()]
            closed.append(
                messages + [m for r in self.rooms.values() for m in r.close(self.minute, self._reaches)]
            )
            self._refusals = {}
            self.minute = now if abs(now - self.minute) > JUMP_MIN else self.minute + 1
        return closed

    def _reaches(self, device: str) -> bool:
        hearing = self._disconnected_at is None or self.minute - self._disconnected_at <= DISCONNECTED_MIN
        return hearing and self._hubs.reaches(device)

    def complaints(self) -> list[str]:
        """What looks wrong with the wiring, once the devices have had time to speak."""
        with_co2 = {sensor.name for room in self.rooms.values() for sensor in room.panel.sensors}
        return [complaint for room in self.rooms.values() for complaint in complaints(room)] + [
            f"--label {node}: no such node sends CO₂" for node in self.wiring.labels if node not in with_co2
        ]
