"""The clock that roles are given: it runs only while the service could have heard a heartbeat."""

from dataclasses import dataclass

LONGEST_TICK_S = 1.0
"""One tick adds at most this. Anything more is the service's own delay."""
CUT_OFF_S = 2.0
"""A service is cut off once it has listened this long to a broker that does not answer."""
GRACE_S = 15.0
"""After a restart or a lost broker, the others may need this long to come back too."""
HELD_REPLAY_S = 600.0
"""The longest pause while the replay clock stands still, and so no producer sends."""


@dataclass
class ListeningClock:
    now_s: float
    looked_s: float
    """The time of the last tick. It is on the monotonic clock, as are `resumes_s` and each `at_s`."""
    resumes_s: float = 0
    listened_s: float = 0
    """For how long it has listened since the broker last answered."""

    def pause(self, at_s: float, for_s: float = GRACE_S) -> None:
        self.resumes_s = at_s + for_s

    def tick(self, at_s: float, silence_s: float) -> float:
        elapsed_s, self.looked_s = min(at_s - self.looked_s, LONGEST_TICK_S), at_s
        if silence_s < LONGEST_TICK_S:
            self.listened_s = 0
            if at_s >= self.resumes_s:
                self.now_s += elapsed_s
        else:
            self.listened_s += elapsed_s
            if self.cut_off:
                self.pause(at_s)
        return self.now_s

    @property
    def cut_off(self) -> bool:
        return self.listened_s >= CUT_OFF_S
