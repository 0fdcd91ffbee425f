"""MQTT messages and the time go in; one reading a node a minute, and the labels, come out."""

import logging
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from corrfl_producers.mqtt.device import Device, Holds
from corrfl_producers.mqtt.labeller import Labeller, Sensor
from corrfl_producers.mqtt.payloads import read_availability, read_report
from corrfl_schemas.blocks import Labels, Readings
from corrfl_schemas.control import Roster
from corrfl_schemas.limits import MAX_NAME_CHARS, MAX_NODES
from corrfl_schemas.liveness import DeadLetter
from corrfl_schemas.messages import Message

log = logging.getLogger(__name__)

SETTLE_MIN = 2
"""A node's channels are fixed by its first readings, so those wait until no more appear."""
DEAF_MIN = 5
"""Values are held this long without the MQTT broker, which covers its restart."""
JUMP_MIN = 10
"""Minutes are not filled in across a longer jump of the clock."""
MAX_DEVICES = 4 * MAX_NODES
"""In a room, with the lamps and plugs that a `*` also matches."""
HUB_STATE = "bridge/state"
"""Under Zigbee2MQTT's base topic. Its devices still say `online` after it has died."""


@dataclass(frozen=True)
class Wiring:
    sensors: Mapping[str, Sequence[str]]
    """By room, each device's topic. A `*` stands for any part of one level."""
    labels: Sequence[str] = ()
    """The nodes whose CO₂ is preferred."""
    channels: Mapping[str, str] = field(default_factory=dict)
    holds: Holds = field(default_factory=Holds)
    ours: Sequence[str] = ()
    """The topics under which the bridge itself publishes."""

    @property
    def subscriptions(self) -> list[str]:
        topics = [topic for room in self.sensors.values() for topic in room]
        filters = {"/".join("+" if "*" in level else level for level in t.split("/")) for t in topics}
        hubs = {f"{topic.split('/')[0]}/{HUB_STATE}" for topic in filters if "/" in topic}
        return sorted({f"{topic}/#" for topic in filters} | hubs)


@dataclass
class Site:
    """One room's devices."""

    room: str
    devices: list[tuple[int, Device]] = field(default_factory=list)
    """Each with its place in the user's list."""
    labeller: Labeller = field(default_factory=Labeller)
    enrolled: frozenset[str] = frozenset()
    started: bool = False


class Gateway:
    def __init__(self, wiring: Wiring, now_s: float) -> None:
        self.wiring = wiring
        self.minute = _nearest_minute(now_s)
        """The open one."""
        self.sites = {room: Site(room) for room in wiring.sensors}
        self._devices: dict[str, tuple[Site, Device]] = {}
        self._patterns: list[tuple[re.Pattern[str], Site, int]] = []
        self._dead_hubs: set[str] = set()
        self._deaf_at: int | None = None
        self._refusals: dict[str, DeadLetter] = {}
        """The first of each device in this minute."""
        for room, topics in wiring.sensors.items():
            for place, topic in enumerate(topics):
                if "*" in topic:
                    pattern = re.compile("[^/]*".join(map(re.escape, topic.split("*"))))
                    self._patterns.append((pattern, self.sites[room], place))
                else:
                    self._add(topic, self.sites[room], place)

    def enrol(self, roster: Roster) -> None:
        """What the system already knows of a room need not settle again."""
        if site := self.sites.get(roster.room):
            site.enrolled = frozenset(node for group in roster.groups.values() for node in group.nodes)
            site.labeller.interval_min, site.started = roster.label_interval_min, True

    def listening(self, connected: bool) -> None:
        self._deaf_at = None if connected else self._deaf_at or self.minute

    def hear(self, topic: str, payload: bytes, retained: bool = False) -> None:
        """A message of the open minute, so call `close` first."""
        if any(f"{topic}/".startswith(f"{own}/") for own in self.wiring.ours):
            return
        hub, _, below = topic.partition("/")
        found = None if below.startswith("bridge/") else self._find(topic.split("/"))
        try:
            if below == HUB_STATE:
                online = read_availability(payload)
                self._dead_hubs = self._dead_hubs | {hub} if online is False else self._dead_hubs - {hub}
            elif found:
                device = found[1]
                levels = topic[len(device.topic) :].split("/")[1:]
                if report := read_report(levels, payload, self.wiring.channels):
                    device.take(report, retained, self.minute)
        except ValueError as error:
            letter = DeadLetter(
                topic=topic[:200],
                reason=str(error)[:300],
                room=found[0].room if found else None,
                service="bridge",
                excerpt=payload[:200].decode(errors="replace"),
            )
            self._refusals.setdefault(found[1].topic if found else HUB_STATE, letter)

    def _find(self, levels: list[str]) -> tuple[Site, Device] | None:
        above = ["/".join(levels[:count]) for count in range(len(levels), max(0, len(levels) - 4), -1)]
        for topic in above:
            if topic in self._devices:
                return self._devices[topic]
        for topic in above:
            for pattern, site, place in self._patterns:
                if pattern.fullmatch(topic):
                    return self._add(topic, site, place)
        return None

    def _add(self, topic: str, site: Site, place: int) -> tuple[Site, Device] | None:
        device = Device(topic)
        if len(site.devices) >= MAX_DEVICES:
            reason = f"a room has at most {MAX_DEVICES} devices; list them instead of using *"
        elif not 0 < len(device.node) <= MAX_NAME_CHARS or not device.node.isprintable():
            reason = f"a node's name has 1 to {MAX_NAME_CHARS} printable characters; rename the device"
        elif any(other.node == device.node for _, other in site.devices):
            reason = f"the room already has a node named {device.node}; rename the device"
        else:
            site.devices.append((place, device))
            site.devices.sort(key=lambda d: (d[1].node not in self.wiring.labels, d[0], d[1].node))
            self._devices[topic] = site, device
            return site, device
        letter = DeadLetter(topic=topic[:200], reason=reason, room=site.room, service="bridge")
        self._refusals.setdefault(f"+{site.room}", letter)
        return None

    def close(self, now_s: float) -> list[list[Message]]:
        """The messages of each minute that has ended."""
        now, closed = _nearest_minute(now_s), []
        while self.minute < now or self.minute > now + JUMP_MIN:
            messages: list[Message] = [*self._refusals.values()]
            closed.append(messages + [m for site in self.sites.values() for m in self._close(site)])
            self._refusals = {}
            self.minute = now if abs(now - self.minute) > JUMP_MIN else self.minute + 1
        return closed

    def _close(self, site: Site) -> list[Message]:
        minute, holds = self.minute, self.wiring.holds
        hearing = self._deaf_at is None or minute - self._deaf_at <= DEAF_MIN
        readings = [
            (
                device,
                device.close(minute, holds, hearing and device.topic.split("/")[0] not in self._dead_hubs),
            )
            for _, device in site.devices
        ]
        sensors = [
            Sensor(device.node, values["co2"], device.channels["co2"].taken_at, bool(device.online))
            for device, values in readings
            if "co2" in values
        ]
        source = site.labeller.source
        co2 = site.labeller.label(minute, sensors, holds.co2_min)
        if site.labeller.source != source:
            log.info("%s: the labels come from %s", site.room, site.labeller.source)
        # The roster takes the labels' interval from a room's first minutes, so those begin with a label.
        site.started |= not math.isnan(co2)
        if not site.started:
            return []
        stamp = np.array([minute])
        messages: list[Message] = [Labels(site.room, stamp, np.array([co2]))]
        for device, values in readings:
            settled = bool(values) and minute - device.grown_at >= SETTLE_MIN
            if not device.sending and (settled or device.node in site.enrolled):
                device.sending = True
                log.info("%s: %s is node %s, with %s", site.room, device.topic, device.node, list(values))
            if device.sending:
                row = np.array([list(values.values())], np.float64)
                messages.append(Readings(site.room, device.node, tuple(values), stamp, row))
        return messages

    def complaints(self) -> list[str]:
        """What looks wrong with the wiring, once the devices have had time to speak."""
        devices = [device for _, device in self._devices.values()]
        said = [
            f"{site.room}: no reading has come from {topic}; check it with `corrfl bridge --scan`"
            for site in self.sites.values()
            for place, topic in enumerate(self.wiring.sensors[site.room])
            if not any(device.channels for at, device in site.devices if at == place)
        ]
        said += [
            f"{site.room}: no CO₂ has come yet, so nothing is sent for it"
            for site in self.sites.values()
            if not site.started
        ]
        with_co2 = {device.node for device in devices if "co2" in device.channels}
        return said + [
            f"--label {n}: no such node sends CO₂" for n in self.wiring.labels if n not in with_co2
        ]


def _nearest_minute(now_s: float) -> int:
    return int(now_s + 30) // 60
