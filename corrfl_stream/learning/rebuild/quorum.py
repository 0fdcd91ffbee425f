"""Which groups CorrFL trains on."""

from collections.abc import Collection
from dataclasses import dataclass

LONGEST_WAIT_MIN = 4 * 1440


@dataclass
class Quorum:
    """CorrFL learns only from steps that hold every group, as in the paper, so an outage pauses it.

    Otherwise the peers' encoders would drift away from the missing group's decoder. A group that stays away
    is left out in the end, so that the others can go on learning.
    """

    step_min: int
    groups: tuple[str, ...] = ()
    waited_min: int = 0

    def is_met(self, up: Collection[str]) -> bool:
        """Note one step. `groups` changes only when the answer is yes."""
        known, present = set(self.groups), set(up)
        self.waited_min = 0 if known <= present else self.waited_min + self.step_min
        if len(present) > 1 and (present - known or self.waited_min > LONGEST_WAIT_MIN):
            self.groups, self.waited_min = tuple(sorted(present)), 0
        return len(present) > 1 and not self.waited_min

    def forget(self, group: str) -> None:
        """A retired group is not waited for."""
        self.groups = tuple(name for name in self.groups if name != group)
