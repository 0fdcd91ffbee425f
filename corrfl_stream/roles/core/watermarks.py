"""Which minutes may be closed.

Each input has a *watermark*: the first minute that it has not passed. The *frontier* is the first minute that
is not closed. It moves to the lowest watermark among the inputs that are awaited. An input that is not heard
for its timeout goes *quiet*, and is not awaited until it is heard again.

A group's watermark comes in its heartbeats, and its records come by another topic. So a heartbeat says how
many records came before it, and is only a *promise* until that many have been read.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from corrfl_schemas.control import Roster
from corrfl_schemas.liveness import Handover
from corrfl_stream.roles.core.timing import PATIENCE_S, START_S, Moment

LABELS = "/labels"
"""The labels' name among the inputs. No node or group can have it."""
HANDOVER_S = 15.0
"""The extra time that a group gets while its worker loads its state."""


@dataclass(slots=True)
class Input:
    watermark: int
    heard_s: float
    quiet: bool
    expected: bool = False
    """It is quiet, but is awaited for one more timeout."""
    excused: bool = False
    """It has been given extra time for a handover, and has not been heard since."""
    dismissed: bool = False
    """Its group is retired. It is awaited only for the records that it has promised."""
    received: int = 0
    received_min: int = 0
    """The sequence number (seq) and the minute of its newest record."""
    promises: list[tuple[int, int, float]] = field(default_factory=list)
    """Each is a seq, the watermark that holds once that record is here, and when the promise was made."""

    @property
    def awaited(self) -> bool:
        return bool(self.promises) if self.dismissed else self.expected or not self.quiet

    @property
    def promised(self) -> int:
        """The watermark that it will have once all its promises are kept."""
        return self.promises[-1][1] if self.promises else self.watermark

    def receive(self, seq: int, minute: int) -> None:
        """Count a record. A later minute with a lower seq is from a worker that has lost its state."""
        if seq > self.received or minute > self.received_min:
            self.received_min, self.received = minute, seq

    def promise(self, seq: int, watermark: int, now_s: float) -> None:
        if watermark > self.promised:
            self.promises.append((seq, watermark, now_s))

    def keep_promises(self, moment: Moment) -> None:
        """Move the watermark for each promise whose records are here, or have been awaited long enough."""
        while self.promises:
            seq, watermark, made_s = self.promises[0]
            # A higher seq counts only with a later minute. Otherwise its worker has since lost its state.
            is_here = self.received == seq or (self.received > seq and self.received_min >= watermark)
            if not is_here:
                if not moment.caught_up or moment.now_s - made_s <= PATIENCE_S:
                    return
                self.received = seq
            self.watermark = watermark
            del self.promises[0]


@dataclass(slots=True)
class Watermarks:
    frontier: int
    end: int | None = None
    """The end of a replay, or None in a live room. An input that has reached it never times out."""
    inputs: dict[str, Input] = field(default_factory=dict)
    leads: list[tuple[float, int]] = field(default_factory=list)
    """When the foremost input reached each watermark, until the rest have had their time to follow."""
    lead: tuple[float, int] | None = None
    """The newest entry that `leads` has had."""
    overdue: int = 0
    """The minutes before this one have waited long enough for the rest."""

    def enrol(self, roster: Roster, names: Iterable[str], now_s: float) -> None:
        """The first inputs get time to start. One that is added later is not awaited until it is heard."""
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
        # After all were quiet, the first to return must not close minutes that the rest are about to send.
        if source.quiet and all(other.quiet for other in self.inputs.values()):
            for other in self.inputs:
                self.expect(other, now_s)
        source.heard_s, source.quiet, source.expected, source.excused = now_s, False, False, False
        return source

    def on_worker_handover(self, handover: Handover, now_s: float) -> None:
        """Its groups get extra time only once, or a worker that crashes at every start is never missed."""
        for name, source in self.inputs.items():
            if name != LABELS and handover.group in (None, name) and not source.excused:
                source.heard_s, source.excused = max(source.heard_s, now_s + HANDOVER_S), True

    def expire(self, moment: Moment, timeout_s: Callable[[str], float]) -> list[str]:
        """Make the inputs that have timed out quiet. Returns those that were not quiet before."""
        expired: list[str] = []
        if not moment.caught_up:
            return expired
        shortest_s = moment.timeouts.shortest_live_s if self.end is None else 0
        for name, source in list(self.inputs.items()):
            silence_s = moment.now_s - source.heard_s
            if source.dismissed:
                if not source.promises and silence_s > PATIENCE_S:
                    del self.inputs[name]
            elif silence_s > shortest_s and source.awaited and silence_s > timeout_s(name):
                if self.end is not None and source.promised >= self.end:
                    continue
                expired += [] if source.quiet else [name]
                source.quiet, source.expected = True, False
        return expired

    def closable(self, moment: Moment, lateness_s: float | None = None, interval_min: int = 1) -> int:
        """How far the frontier may move.

        In a live room, `lateness_s` bounds the wait for any one minute. The minutes before the next reading
        of an input that comes every `interval_min` then pass by the clock, and do not wait for it.
        """
        # This runs for every room at every look for timeouts, so it is one plain loop.
        lead, until, any_quiet = None, None, False
        for source in self.inputs.values():
            if source.promises:
                source.keep_promises(moment)
            if lead is None or source.watermark > lead:
                lead = source.watermark
            if (until is None or source.watermark < until) and source.awaited:
                until = source.watermark
            any_quiet |= source.quiet
        lead = self.frontier if lead is None else lead
        until = lead if until is None else until
        if lateness_s is not None and self.end is None:
            if any_quiet and not moment.caught_up:
                until -= 1  # A quiet input may be back with the newest minute, in what has yet to be read.
            self._note_lead(lead, until, moment.now_s)
            if moment.caught_up:
                self._note_overdue(moment.now_s - lateness_s, interval_min)
        return max(until, self.overdue, self.frontier)

    def _note_lead(self, lead: int, until: int, now_s: float) -> None:
        if lead > (self.leads[-1][1] if self.leads else until):
            self.leads.append((now_s, lead))
        if not self.lead or lead > self.lead[1]:
            self.lead = now_s, lead

    def _note_overdue(self, deadline_s: float, interval_min: int) -> None:
        """Stop waiting for the minutes that the foremost input had passed before the deadline."""
        while self.leads and self.leads[0][0] < deadline_s:
            self.overdue = max(self.overdue, self.leads.pop(0)[1])
        if self.lead and interval_min > 2:
            led_s, lead = self.lead
            if (passed_min := min(int((deadline_s - led_s) // 60), interval_min - 2)) > 0:
                self.overdue = max(self.overdue, lead + passed_min)
