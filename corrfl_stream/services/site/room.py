"""One room's roles, and their clock. No I/O.

Each room has roles of its own, so that it is stored by itself and its faults are its own.
"""

import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from corrfl_schemas.control import Roster
from corrfl_schemas.messages import Message
from corrfl_schemas.outlook import Outlook, Outlooks
from corrfl_schemas.sharing import RoomWeights, SharedWeights
from corrfl_stream.air.choices import Choices
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.afresh import UNSHAPED, start_afresh
from corrfl_stream.roles.combiner.role import Combiner
from corrfl_stream.roles.core.codec import Precision
from corrfl_stream.roles.core.retired import WHOLE_ROOM
from corrfl_stream.roles.core.role import Role
from corrfl_stream.roles.core.timing import Timeouts
from corrfl_stream.roles.driver import Driver
from corrfl_stream.roles.outlook.role import OutlookMaker
from corrfl_stream.roles.outlook.room import OPENING_S
from corrfl_stream.roles.trainer.averager import Averager
from corrfl_stream.roles.worker.role import Worker
from corrfl_stream.services.site.inputs import messages_of
from corrfl_stream.state.roles import carry_over
from corrfl_stream.state.site import RoomInput
from corrfl_stream.state.warm_start import LearnedRooms, SavedState

log = logging.getLogger(__name__)

SERVICES = ("worker", "averager", "combiner", "outlook")
"""The parts of a site that its page and metrics report on."""
LEARNING = ("worker", "outlook")
"""The roles that can start warm."""


@dataclass(frozen=True)
class RoleSettings:
    recipe: Recipe = field(default_factory=Recipe)
    timeouts: Timeouts = field(default_factory=Timeouts)
    precision: Precision = "4bit"
    choices: Choices = field(default_factory=Choices)


class SiteRoom:
    def __init__(self, name: str, settings: RoleSettings) -> None:
        self.name, self.settings = name, settings
        self.minute = 0
        """The last that was closed."""
        self.now_s = 0.0
        """The roles' clock. It counts the minutes closed, so it stands still while the site is down."""
        self.failed_at: int | None = None
        self.weights: RoomWeights | None = None
        """The last that it sent to teach the other rooms."""
        self.warm: dict[str, dict[str, bytes]] = {kind: {} for kind in LEARNING}
        """What each role is to start the room from, until it has, as in a `SavedState`."""
        self._make_roles()

    def _make_roles(self) -> None:
        recipe, timeouts, precision = self.settings.recipe, self.settings.timeouts, self.settings.precision
        self.worker = Worker(recipe, timeouts, None, precision)
        self.averager = Averager(recipe, timeouts, precision)
        self.outlook = OutlookMaker(recipe, timeouts, self.settings.choices)
        self.roles: list[Role[Any]] = [self.worker, self.averager, Combiner(recipe, timeouts), self.outlook]
        for role in (self.worker, self.outlook):
            role.warm = LearnedRooms(role.name, self.warm[role.name], recipe)

    @property
    def roster(self) -> Roster | None:
        return room.roster if (room := self.averager.rooms.get(self.name)) else None

    @property
    def is_retired(self) -> bool:
        return WHOLE_ROOM in self.averager.retired.rooms.get(self.name, {})

    @property
    def is_heard(self) -> bool:
        """Whether a reading has ever come from the room."""
        return bool(self.outlook.rooms)

    @property
    def is_meeting_nodes(self) -> bool:
        return bool(self.worker.discoveries)

    def start_from(self, saved: SavedState) -> bool:
        """Whether it has anything for a role that has yet to begin."""
        cold = [role.name for role in self.roles if not role.rooms and self.warm.get(role.name) == {}]
        parts = {kind: part for kind in cold if (part := saved.parts.get(kind, {}).get(self.name))}
        for kind, part in parts.items():
            self.warm[kind][self.name] = part
        return bool(parts)

    def take_up(self, settings: RoleSettings, afresh: bool) -> None:
        """Go on under other settings. `afresh` drops the models that have the forecaster's shape."""
        before, self.settings = self.roles, settings
        if afresh:
            self.warm["worker"].clear()
        self._make_roles()
        for old, new in zip(before, self.roles, strict=True):
            if afresh and new.name not in UNSHAPED:
                start_afresh(old, new, self.now_s)
            else:
                carry_over(old, new)

    def obey(self, given: RoomInput) -> list[Message]:
        """Carry out orders between two minutes."""
        return self._attempt(list(given.orders), None) or []

    def close(self, start: int, run: Sequence[RoomInput]) -> list[Message]:
        """All that the roles make of the minutes from `start`. Whatever fails, an outlook is among it."""
        if start <= self.minute:
            self._reopen()
        self.minute, self.now_s = start + len(run) - 1, self.now_s + 60 * len(run)
        if run[0].co2 is None and self.outlook.rooms:
            run = [given.model_copy(update={"co2": math.nan}) for given in run]
        # No more can come for these minutes, which the outlook believes two minutes on.
        out = self._attempt(list(messages_of(self.name, start, run)), self.minute + 2)
        if out is None:
            return [Outlooks.of([self._knowing_nothing()])]
        self.weights = next((m for m in reversed(out) if isinstance(m, RoomWeights)), self.weights)
        return list(_lived(out, start))

    def learn_from(self, answers: Iterable[SharedWeights]) -> None:
        """Between two minutes."""
        if room := self.outlook.rooms.get(self.name):
            for answer in answers:
                room.rounds.receive(answer)

    def _attempt(self, messages: list[Message], clock_min: int | None) -> list[Message] | None:
        """None if it fails even with new roles."""
        for _ in range(2):
            try:
                return self._play(messages, clock_min)
            except Exception:
                log.exception("%s failed, and starts again from what it has learned", self.name)
                self.failed_at = self.minute
                self._reopen()
        return None

    def _play(self, messages: list[Message], clock_min: int | None) -> list[Message]:
        out: list[Message] = []
        driver = Driver(self.roles, out.append)
        driver.publish(messages)
        driver.sweep(self.now_s, clock_min)
        if any(room.opened_s is not None for room in self.outlook.rooms.values()):
            driver.sweep(self.now_s + OPENING_S, clock_min)
        driver.report()
        for role in self.roles:
            if role.name in self.warm and (role.rooms or self.is_retired):
                self.warm[role.name].clear()
        return out

    def _reopen(self) -> None:
        """Drop all that is in flight. The room then starts as a new one would, but warm."""
        before = self.roles
        for role in (role for role in before if role.name in LEARNING):
            try:
                self.warm[role.name] |= SavedState.of(role).parts.get(role.name, {})
            except Exception:
                log.exception("What the %s had learned of %s cannot be used", role.name, self.name)
        self._make_roles()
        for old, new in zip(before, self.roles, strict=True):
            new.retired = old.retired

    def _knowing_nothing(self) -> Outlook:
        return Outlook(
            room=self.name,
            time=self.minute,
            basis="none",
            age_min=None,
            ahead=(),
            threshold=self.settings.choices.of(self.name).policy.threshold_ppm,
            risk=None,
            ventilate=True,
        )

    def stored_settings(self) -> RoleSettings:
        """Those that its roles run under, which after a restore are the checkpoint's."""
        return replace(self.settings, timeouts=self.worker.timeouts, precision=self.worker.precision)


def _lived(messages: Iterable[Message], start: int) -> Iterator[Message]:
    """Less the outlooks that fill in the time for which the site was down. Nobody ever had those."""
    for message in messages:
        if not isinstance(message, Outlooks) or message.minutes[0] >= start:
            yield message
        elif message.minutes[-1] >= start:
            yield message.part(slice(int(message.minutes.searchsorted(start)), None))
