"""What a group has learned, told apart from jumps in its weights.

A FedAvg jumps when the group returns from an outage, and when a node joins, leaves or restarts. None of that
says anything about the room, so nothing may learn from it or pass it on to a missing group.
"""

from dataclasses import dataclass

import numpy as np

from corrfl_stream.learning.arrays import Floats, Weights
from corrfl_stream.learning.rebuilder import View

JUMP_RATIO = 8.0
"""A change of more than this many times the usual size is a jump."""
MEMORY_STEPS = 200
SETTLING_STEPS = 2
"""Dispatches ignored after an outage: a published model may take effect as late as the second."""


@dataclass(eq=False)
class Track:
    view: View
    """The newest."""
    learned: Floats
    """The sum of all its changes but the jumps."""
    dispatches: int = 0
    """Those that went into `learned`."""
    usual_square: float = 0.0
    """The running mean of a change's squared length."""
    settling: int = 0
    silent_steps: int = 0
    """Steps at which others dispatched since it last did."""

    @classmethod
    def start(cls, view: View) -> "Track":
        return cls(view, np.zeros(view.weights.size))

    def expect_jump(self) -> None:
        self.settling = SETTLING_STEPS

    def follow(self, view: View) -> Weights:
        """Take the next view, and return what was learned since the last."""
        change = view.weights - self.view.weights
        limit = JUMP_RATIO**2 * self.usual_square * (1 + self.silent_steps)
        self.view, self.silent_steps = view, 0
        if self.settling:
            self.settling -= 1
            return np.zeros_like(change)
        square = float(change @ change)
        jumped = 0 < limit < square
        # A jump counts as far as the limit, so that a lasting rise in pace soon passes as learning.
        rate = 1 / min(self.dispatches + 1, MEMORY_STEPS)
        self.usual_square += rate * ((limit if jumped else square) - self.usual_square)
        if jumped:
            return np.zeros_like(change)
        self.dispatches += 1
        self.learned += change
        return change
