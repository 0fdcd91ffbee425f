"""What waits to go up, and what has come down. It holds a bounded amount, in memory only. No I/O."""

import logging
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import get_args

from corrfl_schemas.messages import Message
from corrfl_schemas.sharing import SharedWeights
from corrfl_schemas.upstream import (
    DOWN,
    DailyErrors,
    GroupRecord,
    RebuiltModel,
    RoomList,
    RoomUpdate,
    SiteHeartbeat,
    TrainerSettings,
    Trouble,
    Up,
    short_name,
)
from corrfl_stream.air.estimate.week import DAY_MIN
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.reporting.room import RoomLedger
from corrfl_stream.roles.core.codec import Precision
from corrfl_stream.services.relay.relay import settings_of
from corrfl_stream.services.site.room import SiteRoom
from corrfl_stream.services.upstream.told import ToldRoom

log = logging.getLogger(__name__)

LIST_EVERY_MIN = 60
"""The trainer answers each list of rooms with its settings."""
NOT_YET = "The link upstream is not up yet."
NO_TRAINER = "Kafka upstream takes what is sent, but no trainer answers. Is `corrfl trainer` running there?"
UNANSWERED_MIN = 3


@dataclass
class Mailbox:
    site: str
    recipe: Recipe
    precision: Precision
    failure: str | None = NOT_YET
    """Why there is no link, while there is none."""
    _filled: Callable[[], object] | None = None
    _outgoing: list[Up] = field(default_factory=list)
    _listed: dict[str, str] = field(default_factory=dict)
    """The rooms' own names, by those that go up."""
    _told: dict[str, ToldRoom] = field(default_factory=dict)
    _errors: dict[str, DailyErrors] = field(default_factory=dict)
    """As of the last midnight. They are kept once sent, as a link that breaks may have lost them."""
    _incoming: dict[tuple[str, str], RebuiltModel | SharedWeights] = field(default_factory=dict)
    _differing: list[str] = field(default_factory=list)
    """The trainer's flags, where they are not the site's."""
    _minute: int = 0
    _asked_at: int | None = None
    """The minute of the first list that the trainer has yet to answer."""

    @property
    def trouble(self) -> str | None:
        if self.failure:
            return f"{self.failure} The site goes on by itself."
        if self._asked_at and self._minute - self._asked_at >= UNANSWERED_MIN:
            return NO_TRAINER
        if self._differing:
            return f"The trainer upstream runs with {' '.join(self._differing)}, which this site must share."
        return None

    def open(self, filled: Callable[[], object] | None = None) -> None:
        """`filled` is called whenever there is something to send."""
        self.failure, self._filled, self._differing, self._asked_at = None, filled, [], None

    def close(self, failure: str) -> None:
        self.failure, self._outgoing, self._listed, self._told = failure, [], {}, {}

    def collect(
        self,
        minute: int,
        rooms: Mapping[str, SiteRoom],
        ledgers: Mapping[str, RoomLedger],
        troubles: Iterable[str],
    ) -> None:
        """Call whenever a minute has passed, and as the link opens."""
        before, self._minute = self._minute or minute, minute
        if minute // DAY_MIN != before // DAY_MIN:
            self._errors = _daily_errors(rooms, ledgers, minute - minute % DAY_MIN)
            self._told = {}  # In case the trainer has lost anything.
        if self.failure:
            return
        listed = {short_name(name, self.site): name for name in rooms}
        if minute != before or not self._listed:
            kinds = {*troubles, *["settings"] * bool(self._differing)}
            self._outgoing.append(SiteHeartbeat(troubles=tuple(k for k in get_args(Trouble) if k in kinds)))
        if listed != self._listed or minute // LIST_EVERY_MIN != before // LIST_EVERY_MIN:
            self._outgoing.append(RoomList(site=self.site, rooms=tuple(listed)))
            self._asked_at = self._asked_at or minute
        self._listed = listed
        self._outgoing += filter(None, (self._update(short, rooms[name]) for short, name in listed.items()))
        if self._outgoing and self._filled:
            self._filled()

    def _update(self, short: str, site_room: SiteRoom) -> RoomUpdate | None:
        if not (room := site_room.averager.rooms.get(site_room.name)):
            return None
        roster, told = room.roster, self._told.get(short)
        first = not told or told.roster != roster
        if not told or first:
            told = self._told[short] = ToldRoom(roster)
        records = tuple(map(GroupRecord.of, told.records(room, self.precision)))
        estimator = None if site_room.weights is told.estimator else site_room.weights
        told.estimator = site_room.weights
        if not (first or records or estimator):
            return None
        return RoomUpdate(
            room=short,
            start=roster.start,
            time=room.frontier,
            roster=roster if first else None,
            records=records,
            estimator=estimator,
            errors=self._errors.get(roster.room) if first else None,
        )

    def send(self) -> list[bytes]:
        """The values for the topic up. If they do not arrive, `close` makes up for it."""
        outgoing, self._outgoing = self._outgoing, []
        return [message.model_dump_json(exclude_none=True).encode() for message in outgoing]

    def deliver(self, value: bytes) -> None:
        """A record of the topic down. Only the newest model of each group waits."""
        try:
            message = DOWN.validate_json(value)
        except ValueError as error:
            log.warning("dropped what came from upstream: %s", str(error)[:300])
            return
        if isinstance(message, TrainerSettings):
            self._compare(message)
        elif (name := self._listed.get(message.room)) and (told := self._told.get(message.room)):
            group = message.record.group if isinstance(message, RebuiltModel) else ""
            if not group or group in told.roster.groups:
                self._incoming[name, group] = message.model_copy(update={"room": name})

    def _compare(self, trainer: TrainerSettings) -> None:
        ours = dict(settings_of(self.recipe))
        differing = [f"--{name} {value}" for name, value in trainer if value != ours[name]]
        if self._differing and not differing:
            self._told = {}  # It may have refused all that it was told.
        self._differing, self._asked_at = differing, None

    def take(self) -> list[Message]:
        incoming, self._incoming = self._incoming, {}
        return list(incoming.values())


def _daily_errors(
    rooms: Iterable[str], ledgers: Mapping[str, RoomLedger], midnight: int
) -> dict[str, DailyErrors]:
    totals = {name: ledgers[name].live_errors() for name in rooms if name in ledgers}
    return {
        name: DailyErrors(room=name, time=midnight, forecast=forecast, groups=groups)
        for name, (forecast, groups) in totals.items()
        if forecast
    }
