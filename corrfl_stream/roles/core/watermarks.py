"""Which minutes may be closed.

Each input has a watermark, the first minute it has not passed. The frontier moves to the lowest among the
inputs that are waited on. An input that is not heard for its timeout goes quiet, and is not waited on until
it is heard again.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from corrfl_schemas.control import Roster
from corrfl_schemas.liveness import Handover
from corrfl_stream.roles.core.timing import PATIENCE_S, START_S, Moment

LABELS = "/labels"
"""The labels' name among the inputs. No node or group can have it."""
HANDOVER_S = 15.0


@dataclass
class Input:
    watermark: int
    heard_s: float
    quiet: bool
    expected: bool = False
    """Quiet, but waited on for one more timeout."""
    excused: bool = False
    dismissed: bool = False
    """Its group is retired. It is waited on only for the records that it has promised."""
    received: int = 0
    promises: list[tuple[int, int, float]] = field(default_factory=list)
    """(seq, watermark, when): watermarks from heartbeats that hold once the records up to seq are here."""

    @property
    def awaited(self) -> bool:
        return bool(self.promises) if self.dismissed else self.expected or not self.quiet

    @property
    def promised(self) -> int:
        return self.promises[-1][1] if self.promises else self.watermark

    def promise(self, seq: int, watermark: int, now_s: float) -> None:
        if watermark > self.promised:
            self.promises.append((seq, watermark, now_s))

    def keep_promises(self, moment: Moment) -> None:
        while self.promises:
            seq, watermark, made_s = self.promises[0]
            lost = moment.caught_up and moment.now_s - made_s > PATIENCE_S
            if seq > self.received and not lost:
                return
            self.watermark, self.received = watermark, max(seq, self.received)
            del self.promises[0]


@dataclass
class Watermarks:
    frontier: int
    end: int | None = None
    """Of a replay. An input that has reached it never times out."""
    inputs: dict[str, Input] = field(default_factory=dict)
    leads: list[tuple[float, int]] = field(default_factory=list)
    """When the foremost input reached each watermark."""
    lead: tuple[float, int] | None = None
    """The newest of those."""
    overdue: int = 0
    """Minutes before this one have waited long enough for the rest."""

    def enrol(self, roster: Roster, names: Iterable[str], now_s: float) -> None:
        """The first inputs get time to start. One that is added later holds nobody up until it speaks."""
        self.end = roster.replay.end if roster.replay else None
        later = bool(self.inputs)
        for name in names:
            self.inputs.setdefault(name, Input(self.frontier, now_s + START_S, quiet=later))

    def expect(self, name: str, now_s: float) -> None:
        """Wait for a quiet input, for one more timeout."""
        if (source := self.inputs[name]).quiet:
            source.heard_s, source.expected = now_s, True

    def dismiss(self, name: str, now_s: float) -> None:
        self.inputs[name].dismissed, self.inputs[name].quiet, self.inputs[name].heard_s = True, True, now_s

    def hear(self, name: str, now_s: float) -> Input:
        source = self.inputs[name]
        # After a silence of all, the first to return must not run away from the rest.
        if source.quiet and all(other.quiet for other in self.inputs.values()):
            for other in self.inputs:
                self.expect(other, now_s)
        source.heard_s, source.quiet, source.expected, source.excused = now_s, False, False, False
        return source

    def excuse(self, handover: Handover, now_s: float) -> None:
        """Once only, or a worker that crashes whenever it starts would never be missed."""
        for name, source in self.inputs.items():
            if name != LABELS and handover.group in (None, name) and not source.excused:
                source.heard_s, source.excused = max(source.heard_s, now_s + HANDOVER_S), True

    def expire(self, moment: Moment, timeout_s: Callable[[str], float]) -> list[str]:
        """The inputs that time out at this moment."""
        if not moment.caught_up:
            return []
        expired = []
        for name, source in list(self.inputs.items()):
            ended = self.end is not None and source.promised >= self.end
            if source.dismissed:
                if not source.promises and moment.now_s - source.heard_s > PATIENCE_S:
                    del self.inputs[name]
            elif source.awaited and not ended and moment.now_s - source.heard_s > timeout_s(name):
                expired += [] if source.quiet else [name]
                source.quiet, source.expected = True, False
        return expired

    def closable(self, moment: Moment, lateness_s: float | None = None, interval_min: int = 1) -> int:
        """How far the frontier may move.

        Outside replays, `lateness_s` bounds the wait for any one minute. The minutes before the next reading
        of an input that comes every `interval_min` then pass by the clock, and do not wait for it.
        """
        for source in self.inputs.values():
            source.keep_promises(moment)
        lead = max((source.watermark for source in self.inputs.values()), default=self.frontier)
        until = min((source.watermark for source in self.inputs.values() if source.awaited), default=lead)
        if lateness_s is not None and self.end is None:
            # A quiet input may be back with the newest minute, among what has yet to be read.
            until -= not moment.caught_up and any(source.quiet for source in self.inputs.values())
            if lead > (self.leads[-1][1] if self.leads else until):
                self.leads.append((moment.now_s, lead))
            while moment.caught_up and self.leads and moment.now_s - self.leads[0][0] > lateness_s:
                self.overdue = max(self.overdue, self.leads.pop(0)[1])
            if not self.lead or lead > self.lead[1]:
                self.lead = moment.now_s, lead
            passed_min = min(int((moment.now_s - self.lead[0] - lateness_s) // 60), interval_min - 2)
            if moment.caught_up and passed_min > 0:
                self.overdue = max(self.overdue, self.lead[1] + passed_min)
        return max(until, self.overdue, self.frontier)
