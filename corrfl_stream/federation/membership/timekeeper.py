"""Says which live sender's stamps are wrong: ahead of the broker's clock, or for minutes already closed."""

from collections.abc import Collection
from dataclasses import dataclass, field

from corrfl_schemas.blocks import Labels, Readings
from corrfl_schemas.liveness import Event, EventKind
from corrfl_schemas.scores import Timing
from corrfl_stream.federation.membership.sender import ENOUGH, measured
from corrfl_stream.roles.core.watermarks import LABELS

FAST_MIN = 2
"""Less can come of rounding."""
REMEMBERED_S = 3600.0
"""A sender's fault is announced again only after this long without one."""


@dataclass
class Fault:
    seen_s: float
    ahead_min: int = 0
    late: int = 0


@dataclass
class Timekeeper:
    faults: dict[str, Fault] = field(default_factory=dict)
    """By node, or LABELS."""

    def note(
        self, block: Readings | Labels, frontier: int, had: Collection[int], now_s: float
    ) -> list[Event]:
        """`had` is the minutes that the sender has already given. A repeat of one loses nothing."""
        late = {minute for minute in measured(block) if minute < frontier}.difference(had)
        if not had and len(late) <= ENOUGH + 1:
            late = set()  # The readings by which a node joins.
        if block.ahead_min < FAST_MIN and not late:
            return []
        node = block.node if isinstance(block, Readings) else None
        fault, who = self.faults.setdefault(node or LABELS, Fault(now_s)), node or "the labels' sender"
        found: dict[EventKind, str] = {}
        if block.ahead_min >= FAST_MIN:
            if not fault.ahead_min:
                found["clock_fast"] = (
                    f"The clock of {who} is {block.ahead_min} minutes fast. "
                    "What it sends is taken as of its arrival."
                )
            fault.ahead_min = block.ahead_min
        if late and not fault.late:
            found["readings_late"] = (
                f"Not used: {len(late):,} from {who}, for minutes that were closed up to "
                f"{frontier - min(late):,} minutes before. Is its clock slow, or is it sending a backlog?"
            )
        fault.seen_s, fault.late = now_s, fault.late + len(late)
        time = max(frontier, int(block.minutes.max()))
        return [
            Event(kind=k, room=block.room, node=node, time=time, detail=text) for k, text in found.items()
        ]

    def expire(self, now_s: float) -> None:
        self.faults = {name: f for name, f in self.faults.items() if now_s - f.seen_s <= REMEMBERED_S}

    def timings(self, names: Collection[str]) -> dict[str, Timing]:
        faults = self.faults.items()
        return {name: Timing(ahead_min=f.ahead_min, late=f.late) for name, f in faults if name in names}
