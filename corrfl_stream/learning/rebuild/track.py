"""What each group has learned, told apart from jumps in its weights.

A FedAvg jumps when the group returns from an outage, and when a node joins, restarts or breaks. None of that
says anything about the room, so nothing may learn from it or pass it on to a missing group.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from corrfl_stream.learning.arrays import Floats, Weights
from corrfl_stream.learning.rebuilder import View

JUMP_RATIO = 6.0
"""A change this many times the usual size is a jump, unless the other groups are as busy."""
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


def follow(tracks: Mapping[str, Track], views: Mapping[str, View]) -> dict[str, Weights]:
    """Move each view's track on, and return what was learned by those groups that did not jump."""
    changes, squares, paces = {}, {}, {}
    for name, view in views.items():
        track = tracks[name]
        if track.settling:
            track.settling -= 1
        else:
            changes[name] = change = view.weights - track.view.weights
            squares[name] = float(change @ change) / (1 + track.silent_steps)
            paces[name] = squares[name] / track.usual_square if track.usual_square else 0.0
        track.view, track.silent_steps = view, 0

    for name, pace in paces.items():
        track, square = tracks[name], squares[name]
        # All groups learn from the same labels, so a real surprise stirs them all.
        calmest_peer = min((other for peer, other in paces.items() if peer != name), default=1.0)
        if pace > JUMP_RATIO**2 * max(1.0, calmest_peer):
            del changes[name]
            # A lasting rise in pace comes to pass as learning, but over days.
            track.usual_square *= 1 + 2 / MEMORY_STEPS
        else:
            track.dispatches += 1
            track.learned += changes[name]
            track.usual_square += (square - track.usual_square) / min(track.dispatches, MEMORY_STEPS)
    return changes
