"""One room's devices, and the messages that a closed minute makes of them."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from corrfl_producers.mqtt.device import Device
from corrfl_producers.mqtt.holds import Holds
from corrfl_producers.mqtt.room_names import room_named
from corrfl_producers.mqtt.wiring import Wiring
from corrfl_producers.vocabulary.words import slug
from corrfl_schemas.blocks import OFFLINE, Labels, Readings
from corrfl_schemas.control import RetireOrder, Roster
from corrfl_schemas.limits import MAX_LABEL_SENSORS, MAX_NAME_CHARS, MAX_NODES, MAX_NUMBER
from corrfl_schemas.liveness import DeadLetter, Event
from corrfl_schemas.messages import Message
from corrfl_schemas.sensing import FORGET_MIN, MOST_PPM, NEVER, PLAUSIBLE_PPM

log = logging.getLogger(__name__)

MAX_DEVICES = 4 * MAX_NODES
"""With the lamps and plugs that a `*` also matches."""
REMIND_MIN = 60
"""A fault that lasts is reported this often."""


@dataclass
class RoomMember:
    device: Device
    place: int
    """The place in the user's list of the first entry that it came by."""
    found: bool
    """False if its own topic is listed. Otherwise it is forgotten when it is long gone."""
    seen_at: int
    first_topic: str = ""
    """The topic on which it was found."""
    places: set[int] = field(default_factory=set)
    """The places of all the entries that it has come by."""
    found_below: bool = False
    """Its entry does not spell out its topic, but stands for a whole branch or house."""
    co2_doubt: str = ""
    """Why its CO₂ is not used, if it may be another room's."""
    channels: tuple[str, ...] = ()
    """Of its last reading that had any."""
    had_co2: bool = False
    sent_at: int = NEVER
    reported: dict[str, int] = field(default_factory=dict)
    """When each of its faults was."""


class RoomDevices:
    def __init__(self, name: str, wiring: Wiring) -> None:
        self.name, self.wiring = name, wiring
        self.members: dict[str, RoomMember] = {}
        """By topic, in the order in which their CO₂ is preferred."""
        self.labelled = False
        self._co2_silent_from: int | None = None
        self._enrolled: frozenset[str] = frozenset()
        self._out: list[Message] = []

    def enrol(self, roster: Roster) -> None:
        groups = () if roster.retired else roster.groups.values()
        before, self._enrolled = self._enrolled, frozenset(node for group in groups for node in group.nodes)
        for member in self.members.values():
            if member.device.node in before - self._enrolled:
                member.channels = ()

    def add(self, device: Device, place: int, found: bool, minute: int) -> RoomMember:
        """Raises ValueError, with the reason."""
        if not 0 < len(device.node) <= MAX_NAME_CHARS or not device.node.isprintable():
            raise ValueError(
                f"a node's name has 1 to {MAX_NAME_CHARS} printable characters; rename the device"
            )
        for other in self.members.values():
            if other.device.node == device.node:
                raise ValueError(f"{other.device.topic} already is the room's node {device.node}; rename one")
        if len(self.members) >= MAX_DEVICES:
            idle = [
                m for m in self.members.values() if not m.device.channels.sources or self._is_gone(m, minute)
            ]
            if not (oldest := min((m for m in idle if m.found), key=_seen_at, default=None)):
                raise ValueError(f"a room has at most {MAX_DEVICES} devices; list them instead of using *")
            self._forget(oldest, minute)
        self.members[device.topic] = member = RoomMember(device, place, found, minute)
        self.note_place(member, place)
        return member

    def note_place(self, member: RoomMember, place: int) -> None:
        """Note that a device has come by the entry at this place in the list."""
        if place not in member.places:
            member.places.add(place)
            member.place, labels = min(member.places), self.wiring.labels
            members = sorted(
                self.members.values(), key=lambda m: (m.device.node not in labels, m.place, m.device.node)
            )
            self.members = {member.device.topic: member for member in members}

    def _is_gone(self, member: RoomMember, minute: int) -> bool:
        unheard_min = minute - member.seen_at
        return unheard_min > (0 if member.sent_at < minute - 1 else self.wiring.holds.silent_min)

    def _forget(self, member: RoomMember, minute: int) -> None:
        del self.members[member.device.topic]
        if member.channels:
            log.warning("%s: %s has long been silent, so it retires", self.name, member.device.topic)
            self._out.append(
                RetireOrder(room=self.name, node=member.device.node, time=minute, for_good=False)
            )

    def close(self, minute: int, reaches: Callable[[str], bool]) -> list[Message]:
        """`reaches` tells whether a device's messages could have come through."""
        values = {t: m.device.close(minute, self._holds(m), reaches(t)) for t, m in self.members.items()}
        self._doubt_other_rooms_co2()
        for topic, member in self.members.items():
            if member.co2_doubt:
                values[topic].pop("co2", None)
        sensors = self._measured(minute, reaches)
        if any("co2" in own for own in values.values()):
            self._co2_silent_from = None
        elif sensors and self._co2_silent_from is None:
            self._co2_silent_from = minute
        stamp, readings = np.array([minute]), []
        for topic, member in self.members.items():
            if own := values[topic]:
                self._note_channels(member, tuple(own))
                member.sent_at = minute
            elif member.sent_at == minute - 1 and member.device.online is not False:
                log.warning("%s: %s has fallen silent", self.name, member.device.node)
            if member.channels or member.device.node in self._enrolled:
                row = np.array([list(own.values())], np.float64)
                readings.append(Readings(self.name, member.device.node, tuple(own), stamp, row))
            self._report(member, minute)
        self._drop_gone(minute)
        out, self._out = self._out, []
        retired = {order.node for order in out if isinstance(order, RetireOrder)}
        sensors = {node: ppm for node, ppm in sensors.items() if node not in retired}
        labels = (
            [Labels(self.name, stamp, np.array([np.nan]), sensors=sensors)]
            if readings or self._enrolled
            else []
        )
        return [*out, *labels, *(block for block in readings if block.node not in retired)]

    def _doubt_other_rooms_co2(self) -> None:
        """Set aside the CO₂ that one entry has caught from what may be several rooms."""
        by_place: dict[int, list[RoomMember]] = {}
        for member in self.members.values():
            by_place.setdefault(member.place, []).append(member)
            member.co2_doubt = ""
        for place, members in by_place.items():
            entry = self.wiring.sensors[self.name][place]
            rooms = {m.device.node: m.device.room_of(m.device.co2) for m in members if m.device.co2}
            if not rooms or not self._spans_rooms(entry, members, set(rooms.values())):
                continue
            chosen = {rooms[node] for node in self.wiring.labels if node in rooms} - {""}
            for member in members:
                node, co2 = member.device.node, member.device.co2
                if co2 and node not in self.wiring.labels and rooms[node] not in chosen:
                    member.co2_doubt = (
                        f"{co2.name} may be another room's CO₂, as {entry} stands for more than this room. "
                        f'List each room\'s own topics, as `--scan` proposes, or choose with label = "{node}"'
                    )
                    if not rooms.keys() & self.wiring.labels:
                        member.device.channels.refusals["another room's CO₂"] = member.co2_doubt

    def _spans_rooms(self, entry: str, members: list[RoomMember], co2_rooms: set[str]) -> bool:
        """`co2_rooms` has the room that each CO₂ sensor's name mentions, or "" for none."""
        if room_named(entry) or f"_{slug(self.name)}_" in f"_{slug(entry)}_":
            return False  # The user has picked these devices by their room.
        sensors = [member for member in members if member.device.co2]
        if len(co2_rooms - {""}) > 1 or (len(sensors) > 1 and any(m.found_below for m in sensors)):
            return True
        own_room = room_named(self.name)
        if (
            not own_room
            or co2_rooms <= {"", own_room}
            or any(m.device.co2.named_by_user for m in sensors if m.device.co2)
        ):
            return False
        # The CO₂'s name mentions another room, and the entry is a branch or has some of this room's devices.
        return any(m.found_below for m in sensors) or any(
            m.device.room_of(s) == own_room for m in members for s in m.device.channels.chosen.values()
        )

    def _holds(self, member: RoomMember) -> Holds:
        """A device that fell silent together with the room's CO₂ is not taken at its word that it is online.

        Their hub may have hung, and a motion sensor's last word would then keep the fan off for days.
        """
        holds, silent_from = self.wiring.holds, self._co2_silent_from
        if silent_from is None or member.device.spoke_at > silent_from:
            return holds
        return replace(holds, online_min=min(holds.online_min, holds.silent_min))

    def _measured(self, minute: int, reaches: Callable[[str], bool]) -> dict[str, NDArray[np.float64]]:
        """By CO₂ sensor, the preferred first, what it measured in this minute. Nothing here judges that."""
        sensors = {}
        for member in self.members.values():
            device, source = member.device, None if member.co2_doubt else member.device.co2
            member.had_co2 = member.had_co2 or source is not None
            if source and source.freshness.taken_at == minute and abs(source.value) <= MAX_NUMBER:
                sensors[device.node] = source.value
                self._note_co2(device, source.value)
            elif member.had_co2:
                gone = not source or device.online is False or not reaches(device.topic)
                sensors[device.node] = OFFLINE if gone else np.nan
        return {node: np.array([ppm]) for node, ppm in list(sensors.items())[:MAX_LABEL_SENSORS]}

    def _note_co2(self, device: Device, ppm: float) -> None:
        if not PLAUSIBLE_PPM[0] <= ppm <= MOST_PPM:
            device.channels.refusals["CO₂"] = (
                f"CO₂ reads {ppm:g}, which no air in a room has, so it is no label"
            )
        elif not self.labelled:
            self.labelled = True
            log.info("%s: its first CO₂ comes from %s", self.name, device.node)

    def _note_channels(self, member: RoomMember, channels: tuple[str, ...]) -> None:
        device = member.device
        if channels != member.channels:
            log.info("%s: %s is node %s, with %s", self.name, device.topic, device.node, ", ".join(channels))
        member.channels = channels

    def _report(self, member: RoomMember, minute: int) -> None:
        device = member.device
        member.reported = {fault: at for fault, at in member.reported.items() if minute - at < REMIND_MIN}
        refusals = {
            name: why for name, why in device.channels.refusals.items() if name not in member.reported
        }
        if refusals and len(member.reported) < MAX_DEVICES:
            reason = f"{device.node}: {'; '.join(refusals.values())}"[:600]
            self._out.append(
                DeadLetter(topic=device.topic[:200], reason=reason, room=self.name, service="bridge")
            )
            member.reported |= dict.fromkeys(refusals, minute)
        for change in [change for change in device.channels.changes if change not in member.reported][:1]:
            log.warning("%s: %s: %s", self.name, device.node, change)
            detail = f"{device.node}: {change}"
            self._out.append(
                Event(kind="node_changed", room=self.name, node=device.node, time=minute, detail=detail)
            )
            member.reported[change] = minute
        device.channels.refusals, device.channels.changes = {}, []

    def _drop_gone(self, minute: int) -> None:
        """Devices that a `*` once found are dropped when they are long gone, or their places are needed."""
        gone = sorted(
            (m for m in self.members.values() if m.found and self._is_gone(m, minute)), key=_seen_at
        )
        excess = sum(bool(member.channels) for member in self.members.values()) - MAX_NODES
        for member in gone:
            if minute - member.seen_at > FORGET_MIN or (excess > 0 and member.channels):
                excess -= bool(member.channels)
                self._forget(member, minute)


def _seen_at(member: RoomMember) -> int:
    return member.seen_at
