"""What the monitor knows of one partition: the newest report of every kind, room by room. No I/O.

Reading a record twice changes nothing, and everything here has a fixed bound.
"""

import math
import re
import struct
from collections import deque
from dataclasses import dataclass, field

from pydantic import BaseModel, ConfigDict, Field

from corrfl_schemas.decode import FUTURE_MIN, Record, decode
from corrfl_schemas.limits import MAX_GROUPS, MAX_NAME_CHARS, MAX_ROOMS
from corrfl_schemas.liveness import DeadLetter, Event
from corrfl_schemas.scores import GroupReport, OutageReport, RoomReport, ServiceReport, TrainerReport
from corrfl_stream.services.kafka.clients import partition_of

TRAIL_POINTS = 720
MOST_EVENTS = 50
MOST_SERVICES = 32
MOST_REPORT_BYTES = 64_000
MOST_NUMBERS = 64
"""Models, losses or correlations in one report. Each becomes a series."""
FOR_OTHERS = (b"/brief", b"/trace", b"/referee")
"""Keys on the scores topic that are not worth decoding."""
POINT = struct.Struct("<if")
"""Minute and value. NaN is a gap."""

_BEYOND_A_FLOAT = re.compile(rb":\s*-?\d{19}")


class RoomBoard(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    trainer: TrainerReport | None = None
    combiner: RoomReport | None = None
    workers: dict[str, GroupReport] = Field(default_factory=dict)
    outages: dict[str, OutageReport] = Field(default_factory=dict)
    """Each group's latest."""
    events: list[Event] = Field(default_factory=list)
    trails: dict[str, bytes] = Field(default_factory=dict)
    """The newest points of the page's charts, packed so that a thousand rooms stay small."""

    def note(self, message: TrainerReport | RoomReport | GroupReport | OutageReport | Event) -> None:
        match message:
            case Event():
                self._note_event(message.model_copy(update={"detail": message.detail[:200]}))
            case TrainerReport(time=time, groups=groups):
                _check_size(message.losses, message.correlations, groups=len(groups))
                if not self.trainer or self.trainer.time <= time:
                    self.trainer = message
                    self._extend("uplink", time, sum(group.uplink_bytes for group in groups.values()))
                    self._extend("downlink", time, sum(group.downlink_bytes for group in groups.values()))
            case RoomReport(time=time):
                _check_size(message.errors.sums_ppm)
                if not self.combiner or self.combiner.time <= time:
                    self.combiner = message
                    self._extend("co2", time, message.co2_ppm)
                    self._extend("room", time, message.forecast_ppm)
            case GroupReport(time=time, group=group):
                _check_size(message.errors.sums_ppm, groups=len({*self.workers, group}))
                if self.workers.get(group, message).time <= time:
                    self.workers[group] = message
            case OutageReport():
                self._note_outage(message)

    def _note_outage(self, report: OutageReport) -> None:
        group = report.outage.group
        _check_size(report.errors.sums_ppm, report.forecasts_ppm, groups=len({*self.outages, group}))
        if ("frozen" in report.errors.sums_ppm) != ("published" in report.errors.sums_ppm):
            raise ValueError("an outage's errors need both `frozen` and `published`")
        held = self.outages.get(group, report)
        if (held.outage.start, held.time) <= (report.outage.start, report.time):
            self.outages[group] = report
            for model in ("published", "frozen", "last_value"):
                self._extend(f"{group}/{model}", report.time, report.forecasts_ppm.get(model))

    def _note_event(self, event: Event) -> None:
        """Faust also reads aborted transactions, whose events are then made again, perhaps a little later."""
        if event in self.events:
            return
        last = next((held for held in reversed(self.events) if held.group == event.group), None)
        if last and last.kind == event.kind:
            self.events.remove(last)
        self.events = sorted([*self.events, event], key=lambda held: held.time)[-MOST_EVENTS:]

    def _extend(self, name: str, minute: int, value: float | None) -> None:
        trail = self.trails.get(name, b"")
        last_minute, last_value = POINT.unpack(trail[-POINT.size :]) if trail else (0, math.nan)
        if minute > last_minute and not (value is None and math.isnan(last_value)):
            point = POINT.pack(minute, value if value is not None and abs(value) < 1e38 else math.nan)
            self.trails[name] = trail[-(TRAIL_POINTS - 1) * POINT.size :] + point


def _check_size(*numbers: dict[str, float], groups: int = 0) -> None:
    if groups > MAX_GROUPS:
        raise ValueError(f"a room has at most {MAX_GROUPS} groups")
    if any(len(named) > MOST_NUMBERS for named in numbers):
        raise ValueError(f"a report has at most {MOST_NUMBERS} models, losses or correlations")


@dataclass
class Board:
    partition: int
    partitions: int
    rooms: dict[str, RoomBoard] = field(default_factory=dict)
    services: dict[str, ServiceReport] = field(default_factory=dict)
    offsets: dict[str, int] = field(default_factory=dict)
    """By topic, the next record to read."""
    refused: int = 0
    unsaved: set[str] = field(default_factory=set)
    """Rooms."""
    letters: deque[DeadLetter] = field(default_factory=lambda: deque(maxlen=1000))
    """Not yet published."""

    def read(self, topic: str, record: Record) -> None:
        self.offsets[topic] = record.offset + 1
        if (record.key or b"").endswith(FOR_OTHERS):
            return
        try:
            self._read(topic, record)
        except ValueError as error:
            self.refused += 1
            excerpt = (record.value or b"")[:200].decode(errors="replace")
            self.letters.append(
                DeadLetter(
                    topic=topic, reason=str(error), service="monitor", offset=record.offset, excerpt=excerpt
                )
            )

    def _read(self, topic: str, record: Record) -> None:
        if len(value := record.value or b"") > MOST_REPORT_BYTES:
            raise ValueError(f"too large: {len(value)} bytes, and the limit is {MOST_REPORT_BYTES}")
        if _BEYOND_A_FLOAT.search(value):
            raise ValueError("a number has over 18 digits")
        match message := decode(topic, [record])[0]:
            case DeadLetter(reason=reason):
                raise ValueError(reason)
            case ServiceReport(service=service):
                if len(service) > MAX_NAME_CHARS or len({*self.services, service}) > MOST_SERVICES:
                    raise ValueError(
                        f"at most {MOST_SERVICES} services, named in {MAX_NAME_CHARS} characters"
                    )
                self.services[service] = message
            case TrainerReport() | RoomReport() | GroupReport() | OutageReport() | Event():
                # It would outrank every true report until its time came.
                if message.time > record.timestamp // 60_000 + 6 * FUTURE_MIN:
                    raise ValueError("its time is in the future; check the sender's clock")
                room = self.rooms.get(message.room) or self._new_room(message.room)
                room.note(message)
                self.rooms[message.room] = room
                self.unsaved.add(message.room)

    def _new_room(self, name: str) -> RoomBoard:
        if (right := partition_of(name, self.partitions)) != self.partition:
            raise ValueError(f"on partition {self.partition}, not {right}")
        if len(self.rooms) >= MAX_ROOMS:
            raise ValueError(f"a partition has at most {MAX_ROOMS} rooms")
        return RoomBoard()


Boards = dict[int, Board]
"""By partition, those that this monitor owns."""
