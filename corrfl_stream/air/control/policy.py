"""From the risk to `ventilate`, a signal that does not chatter."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from corrfl_stream.learning.arrays import Floats

Bools = NDArray[np.bool_]

RELEASE_SHARE = 0.25
"""The hysteresis: the signal goes off once the risk is under this share of the risk that turns it on."""


@dataclass(frozen=True)
class Policy:
    threshold_ppm: float = 1000.0
    ventilate_risk: float = 0.2
    """The risk that turns the signal on. Lower warns earlier, and is wrong more often."""
    least_on_min: int = 10
    least_off_min: int = 5
    """It yields to CO₂ at or over the threshold, and to a risk that cannot be told."""


@dataclass
class Switch:
    on: bool = False
    since: int = -(2**31)
    """The minute at which it last changed."""

    def advance(self, start: int, co2: Floats, risk: Floats, policy: Policy) -> Bools:
        """(m,) for the m minutes from `start`. The risk is NaN where it cannot be told."""
        forced = ~(co2 < policy.threshold_ppm) | np.isnan(risk)
        return self.follow(
            start, forced, risk >= policy.ventilate_risk, risk < RELEASE_SHARE * policy.ventilate_risk, policy
        )

    def follow(self, start: int, forced: Bools, raised: Bools, released: Bools, policy: Policy) -> Bools:
        """The same switching for any rule: on where `forced`, and else as the least times allow."""
        signal = np.empty(len(forced), np.bool_)
        self.on, self.since = _follow(
            start,
            forced,
            raised,
            released,
            self.on,
            self.since,
            policy.least_on_min,
            policy.least_off_min,
            signal,
        )
        return signal


@njit(cache=True)
def _follow(
    start: int,
    forced: Bools,
    raised: Bools,
    released: Bools,
    on: bool,
    since: int,
    least_on_min: int,
    least_off_min: int,
    signal: Bools,
) -> tuple[bool, int]:
    for t in range(len(signal)):
        lasted_min = start + t - since
        if on:
            flips = released[t] and not forced[t] and lasted_min >= least_on_min
        else:
            flips = forced[t] or (raised[t] and lasted_min >= least_off_min)
        if flips:
            on, since = not on, start + t
        signal[t] = on
    return on, since
