"""When the run loop does what visits every room. With more rooms each costs more, and so comes less often."""

from dataclasses import dataclass
from typing import Any

from corrfl_schemas.control import FINISHED, Roster
from corrfl_schemas.messages import Message
from corrfl_stream.roles.core.role import Role

TURN_S = 0.05
"""The least time between batches: a transaction costs about as much."""
LONGEST_TURN_S = 0.25
"""Any longer, and what was fetched meanwhile would be too old to show that the role has caught up."""
ROOMS_A_TURN_SECOND = 4000

WAIT_MS = 50
IDLE_WAIT_MS = 400
"""For records, which end the wait as they come. Any longer, and the role would not seem to have caught up."""

SWEEP_S = 0.1
"""Between two looks for timeouts, which may be as short as a few seconds in a replay."""
IDLE_SWEEP_S = 1.0
"""In a building, where they are minutes. Each look is a step in the journal."""
SWEPT_ROOMS_A_SECOND = 200

REPORT_S = 0.25
REPORTED_ROOMS_A_SECOND = 10
LONGEST_REPORT_S = 30.0
LONGEST_REPLAY_REPORT_S = 2.0
"""Both are well within the monitor's patience."""

POSITION_S = 1.0
POSITION_STRIDE_MIN = 240
"""Producers may lead a position by a day. Told of each small move, they would answer with small batches."""

CHECKPOINT_WORK_S = 2.0
CHECKPOINT_EVERY_S = 3600.0
"""A checkpoint is written once replaying the journal would take that work, or after this time."""
WORK_A_CHECKPOINT = 20
"""Many rooms wait for this many times the cost of their last checkpoint, if that is more work."""
STEP_S = 0.0002
"""What replaying a step costs, beside the role's own work."""


@dataclass
class Pacing:
    """Times are on the monotonic clock, and costs are CPU time."""

    role: Role[Any]
    _swept_s: float = 0
    _reported_s: float = 0
    _replays: bool = False
    _position: tuple[float, int] | None = None
    _work_s: float = 0
    _checkpointed_s: float = 0
    _checkpoint_cost_s: float = 0
    _checkpointed_rooms: int = 0
    _rosters_changed: bool = False

    @property
    def turn_s(self) -> float:
        return min(max(TURN_S, len(self.role.rooms) / ROOMS_A_TURN_SECOND), LONGEST_TURN_S)

    @property
    def _has_short_timeouts(self) -> bool:
        return bool(self._replays or self.role.timeouts.default_s or self.role.timeouts.by_group_s)

    def wait_ms(self, is_idle: bool) -> int:
        """In a building nothing comes for most of each minute, and asking for it is most of the work."""
        return IDLE_WAIT_MS if is_idle and not self._has_short_timeouts else WAIT_MS

    def sweeps(self, now_s: float, has_batch: bool) -> bool:
        """Whether to look for timeouts now."""
        hurried = has_batch or self._has_short_timeouts
        every_s = max(SWEEP_S if hurried else IDLE_SWEEP_S, len(self.role.rooms) / SWEPT_ROOMS_A_SECOND)
        if due := now_s - self._swept_s >= every_s:
            self._swept_s = now_s
        return due

    def reports(self, now_s: float) -> bool:
        """Whether to report the rooms that have changed now."""
        longest_s = LONGEST_REPLAY_REPORT_S if self._replays else LONGEST_REPORT_S
        every_s = min(max(REPORT_S, len(self.role.rooms) / REPORTED_ROOMS_A_SECOND), longest_s)
        if due := now_s - self._reported_s >= every_s:
            self._reported_s = now_s
        return due

    def position(self, now_s: float) -> int | None:
        """How far the role is into a replay at full speed, if it is time to say so."""
        if not self._replays or (elapsed_min := self.role.elapsed_min()) is None:
            return None
        if self._position:
            said_s, said_min = self._position
            recent = now_s - said_s < POSITION_S and elapsed_min - said_min < POSITION_STRIDE_MIN
            if recent or elapsed_min == said_min == FINISHED:
                return None
        self._position = now_s, elapsed_min
        return elapsed_min

    def stepped(self, messages: list[Message], cost_s: float) -> None:
        self._work_s += cost_s + STEP_S
        if any(isinstance(message, Roster) for message in messages):
            self._rosters_changed = True
            self._look_for_replays()

    @property
    def needs_checkpoint(self) -> bool:
        """At once. A new room may have started warm, from a file that a later start might not have.

        And `corrfl export` reads the workers' checkpoints, where it must not find what has retired.
        """
        exported = self._rosters_changed and self.role.name.startswith("worker")
        return exported or len(self.role.rooms) != self._checkpointed_rooms

    def wants_checkpoint(self, now_s: float) -> bool:
        overworked = self._work_s > max(CHECKPOINT_WORK_S, WORK_A_CHECKPOINT * self._checkpoint_cost_s)
        return overworked or now_s - self._checkpointed_s > CHECKPOINT_EVERY_S

    def checkpointed(self, began_s: float, cost_s: float) -> None:
        self._checkpointed_s, self._checkpoint_cost_s, self._work_s = began_s, cost_s, 0
        self._checkpointed_rooms, self._rosters_changed = len(self.role.rooms), False
        self._look_for_replays()

    def _look_for_replays(self) -> None:
        self._replays = any(room.roster.replay for room in self.role.rooms.values())
