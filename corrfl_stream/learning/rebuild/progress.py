"""What each group has learned, told apart from jumps in its weights.

A FedAvg jumps when the group returns from an outage, and when a node joins, restarts or breaks. None of that
says anything about the room, so nothing may learn from it or pass it on to a missing group.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from corrfl_stream.arrays import Floats, Weights
from corrfl_stream.learning.rebuilder import View

JUMP_RATIO = 6.0
"""A change this many times the usual size is a jump, unless the other groups are as busy."""
MEMORY_STEPS = 200
SETTLING_STEPS = 2
"""The number of dispatches ignored after an outage. A rebuilt model may take effect as late as the second."""

Value = TypeVar("Value")


@dataclass(eq=False)
class Progress:
    view: View
    """The group's newest FedAvg."""
    learned: Floats
    """The sum of all its changes but the jumps."""
    dispatches: int = 0
    """The number of changes in `learned`."""
    usual_square: float = 0.0
    """The running mean of a change's squared length."""
    settling: int = 0
    """How many of its next dispatches to ignore."""
    silent_steps: int = 0
    """The number of steps at which other groups have dispatched since it last did."""

    @classmethod
    def start(cls, view: View) -> "Progress":
        return cls(view, np.zeros(view.weights.size))

    def expect_jump(self) -> None:
        self.settling = SETTLING_STEPS


def follow(groups: Mapping[str, Progress], views: Mapping[str, View]) -> dict[str, Weights]:
    """Move each group's progress on, and return what was learned by those groups that did not jump."""
    changes, squares, paces = {}, {}, {}
    for name, view in views.items():
        progress = groups[name]
        if progress.settling:
            progress.settling -= 1
        else:
            changes[name] = change = view.weights - progress.view.weights
            squares[name] = float(change @ change) / (1 + progress.silent_steps)
            paces[name] = squares[name] / progress.usual_square if progress.usual_square else 0.0
        progress.view, progress.silent_steps = view, 0

    for name, pace in paces.items():
        progress, square = groups[name], squares[name]
        # All groups learn from the same labels, so a real surprise moves them all.
        calmest_peer = min((other for peer, other in paces.items() if peer != name), default=1.0)
        if pace > JUMP_RATIO**2 * max(1.0, calmest_peer):
            del changes[name]
            # If the larger changes go on for days, they come to count as learning.
            progress.usual_square *= 1 + 2 / MEMORY_STEPS
        else:
            progress.dispatches += 1
            progress.learned += changes[name]
            progress.usual_square += (square - progress.usual_square) / min(progress.dispatches, MEMORY_STEPS)
    return changes


def without(table: Mapping[str, Value], group: str) -> dict[str, Value]:
    return {name: value for name, value in table.items() if name != group}
