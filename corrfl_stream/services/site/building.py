"""A site's rooms and what the page shows of them, as its folder gives them back. It writes nothing."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from corrfl_schemas.blocks import RoomForecasts
from corrfl_schemas.control import RetireOrder, Roster
from corrfl_schemas.fields import minute_at, to_iso
from corrfl_schemas.liveness import Event
from corrfl_schemas.messages import Message
from corrfl_schemas.outlook import BASES, Outlooks
from corrfl_schemas.sharing import RoomWeights, SharedWeights
from corrfl_stream.roles.sharing.role import Sharer
from corrfl_stream.services.monitor.board import Board
from corrfl_stream.services.site.checkpoint import Damaged, read_checkpoint
from corrfl_stream.services.site.folder import Folder
from corrfl_stream.services.site.history import RoomHistory
from corrfl_stream.services.site.inputs import NOTHING, inputs_of, may_follow
from corrfl_stream.services.site.journal import Journal
from corrfl_stream.services.site.room import RoleSettings, SiteRoom
from corrfl_stream.services.site.stored import Entry, RoomInput
from corrfl_stream.storage.model import VERSION

log = logging.getLogger(__name__)

FAULT_SHOWN_MIN, LOSS_SHOWN_MIN = 60, 1440
MOST_LOSSES_TOLD = 3
LAST_ENTRIES = 10
"""How far back in the journal it looks for the last minute that was closed."""
LONGEST_RUN_MIN = 60
"""A replay of the journal gives a room up to this many minutes at once."""


class Building:
    def __init__(self, folder: Folder, names: Iterable[str], settings: RoleSettings, board: Board) -> None:
        """A room that has a checkpoint runs under that one's settings, and any other under these."""
        self.board = board
        self.rooms = {name: SiteRoom(name, settings) for name in names}
        self.histories = {name: RoomHistory(folder.history(name)) for name in self.rooms}
        board.history = lambda name, minute: self.histories[name].read(minute)
        self.covered: dict[str, int] = {}
        """By room, the last entry that its checkpoint covers, if it has one."""
        self.damaged: list[str] = []
        for name in self.rooms:
            self._restore(folder, name, settings)
        self.journal = Journal(folder.journal)
        self._losses = self._journal_losses()
        self.journal.number = max([self.journal.number, *self.covered.values()])
        self._replay(dict.fromkeys(self.rooms, 0) | self.covered)
        for name, room in self.rooms.items():
            if name in self.damaged or (room.is_heard and name not in self.covered):
                what = "damaged" if name in self.damaged else "missing"
                self._losses.append(
                    f"The checkpoint of {name} was {what}. It knows only what the journal held."
                )
        for loss in self._losses:
            log.error("%s", loss)
        self._closed_min = 0
        """How many minutes have been closed since the start."""

    @property
    def minute(self) -> int:
        """The last that was closed, or 0."""
        return max((room.minute for room in self.rooms.values()), default=0)

    @property
    def trouble(self) -> str | None:
        since = self.minute - FAULT_SHOWN_MIN
        if failed := [
            name for name, room in self.rooms.items() if since < (room.failed_at or since) <= self.minute
        ]:
            return f"{failed[0]} met an error in the last hour, and started again. The log has the details."
        return None

    @property
    def loss(self) -> str | None:
        """What the folder had lost at the start. It is told for a day."""
        return (
            " ".join(self._losses[:MOST_LOSSES_TOLD]) or None if self._closed_min < LOSS_SHOWN_MIN else None
        )

    def _journal_losses(self) -> list[str]:
        if not self.covered:
            return []
        # A room that is back on the list has an old checkpoint, and had no minutes meanwhile to lose.
        newest = [
            entry for _, entry in self.journal.entries(self.journal.number - LAST_ENTRIES) if entry.closes
        ]
        if not (running := [name for name in self.covered if not newest or name in newest[-1].rooms]):
            return []
        oldest = min(running, key=self.covered.__getitem__)
        since = to_iso(self.rooms[oldest].minute)
        if self.journal.number < max(self.covered.values()):
            return [f"The journal was emptied or overwritten, so any minutes after {since} are lost."]
        if lacking := self.journal.lacking(after=self.covered[oldest]):
            return [f"The journal lacks {lacking} of its entries after {since}, so those minutes are lost."]
        return []

    def _restore(self, folder: Folder, name: str, settings: RoleSettings) -> None:
        try:
            self.rooms[name], ledger, self.covered[name] = read_checkpoint(
                folder.checkpoint(name), name, settings
            )
        except FileNotFoundError:
            return
        except Damaged as error:
            log.error("The checkpoint of %s cannot be read: %s", name, error)
            self.damaged.append(name)
            return
        if ledger:
            self.board.ledger.rooms[name] = ledger

    def _replay(self, covered: Mapping[str, int]) -> None:
        runs: dict[str, list[RoomInput]] = defaultdict(list)
        stops: dict[str, int] = {}

        def play(name: str) -> None:
            if run := runs.pop(name, None):
                self._close(name, stops[name] - len(run), run, stops[name] * 60 - 30)

        for number, entry in self.journal.entries(min(covered.values(), default=self.journal.number)):
            for name, given in entry.rooms.items():
                if number <= covered.get(name, number):
                    continue
                if not entry.closes:
                    play(name)
                    self._obey(name, given, entry.minute * 60)
                    continue
                if (run := runs[name]) and (entry.minute != stops[name] or not may_follow(run[0], given)):
                    play(name)
                runs[name].append(given)
                stops[name] = entry.minute + 1
                if given.shared or name in entry.turning or len(runs[name]) >= LONGEST_RUN_MIN:
                    play(name)
                    self.rooms[name].learn_from(given.shared)
        for name in list(runs):
            play(name)

    def close(self, minute: int, messages: Sequence[Message], at_s: float) -> tuple[Entry, list[Message]]:
        """The journal's entry for a minute's messages, and what the roles make of them."""
        inputs = dict.fromkeys(self.rooms, NOTHING) | inputs_of(messages)
        self._closed_min += 1
        out: list[Message] = []
        turning = []
        taught = [room.weights for room in self.rooms.values() if room.weights and not room.is_retired]
        for name, room in self.rooms.items():
            out += (made := self._close(name, minute, [inputs[name]], at_s))
            eventful = any(isinstance(message, Roster | Event | RetireOrder) for message in made)
            eventful |= bool(inputs[name].models)
            turning += [name] * (eventful or room.is_meeting_nodes or room.failed_at == minute)
        for answer in self._share(taught, [message for message in out if isinstance(message, RoomWeights)]):
            given = inputs[answer.room]
            inputs[answer.room] = given.model_copy(update={"shared": [answer, *given.shared]})
        for name, room in self.rooms.items():
            room.learn_from(inputs[name].shared)
        return Entry(version=VERSION, minute=minute, closes=True, rooms=inputs, turning=turning), out

    def _share(self, earlier: Sequence[RoomWeights], new: Sequence[RoomWeights]) -> list[SharedWeights]:
        """The rooms hold their own last weights, so the sharer need not be stored."""
        if not new:
            return []
        settings = self.rooms[new[0].room].settings
        answered = [weights.model_copy(update={"asks": False}) for weights in earlier]
        out = Sharer(settings.recipe, settings.timeouts).step([*answered, *new], 0, caught_up=False)
        return [message for message in out if isinstance(message, SharedWeights)]

    def obey(self, orders: Iterable[RetireOrder], at_s: float) -> tuple[Entry, list[Message]]:
        """The same for orders, which are taken as given now. Those for other rooms are ignored."""
        minute = max(self.minute, minute_at(at_s))
        inputs = inputs_of(o.model_copy(update={"time": minute}) for o in orders if o.room in self.rooms)
        out = [message for name, given in inputs.items() for message in self._obey(name, given, at_s)]
        return Entry(version=VERSION, minute=minute, closes=False, rooms=inputs, turning=[]), out

    def _obey(self, name: str, given: RoomInput, at_s: float) -> list[Message]:
        return self._note(self.rooms[name].obey(given), at_s)

    def _close(self, name: str, start: int, run: Sequence[RoomInput], at_s: float) -> list[Message]:
        if start <= self.rooms[name].minute:
            # The clock has gone back, and the old reports would outrank all that follow.
            self.board.ledger.rooms.pop(name, None)
            self.board.ledger.retired_s.pop(name, None)
        out = self.rooms[name].close(start, run)
        if len(run) > 1:
            self._chart(out)
        return self._note(out, at_s)

    def _note(self, messages: list[Message], at_s: float) -> list[Message]:
        for message in messages:
            if isinstance(message, Outlooks):
                self.histories[message.room].note(message)
            with suppress(ValueError):
                self.board.note(message, at_s)
        return messages

    def _chart(self, messages: Iterable[Message]) -> None:
        """The page draws a point for each report, and a run of many minutes gives only one."""
        for block in messages:
            if isinstance(block, RoomForecasts):
                trails = self.board.ledger.rooms[block.room].trails
                for minute, ppm in zip(block.minutes.tolist(), block.co2.tolist(), strict=True):
                    trails.extend("room", minute + 1, ppm)
            elif isinstance(block, Outlooks):
                trails = self.board.ledger.rooms[block.room].trails
                columns = (block.minutes.tolist(), block.basis.tolist(), block.ahead[:, 0].tolist())
                for minute, basis, figures in zip(*columns, strict=True):
                    trails.extend("co2", minute + 1, figures[0] if BASES[basis] == "measured" else None)
                    estimated = BASES[basis] not in ("measured", "none")
                    for trail, ppm in zip(("estimate", "low", "high"), figures, strict=True):
                        trails.extend(trail, minute + 1, ppm if estimated else None)
