"""Switches a fan by any rule over many minutes, with the same minimum on and off times as `ventilate`."""

import numpy as np
from numpy.typing import NDArray

from corrfl_stream.air import control
from corrfl_stream.air.choices import Policy
from corrfl_stream.air.control.policy import RELEASE_SHARE, Switch, switch
from corrfl_stream.arrays import Floats, Ints
from corrfl_stream.compiled import Kernel

Bools = NDArray[np.bool_]


def switched(
    state: Switch, start: int, forced: Bools, raised: Bools, released: Bools, policy: Policy
) -> Bools:
    """The signal for the minutes from `start`. It is on where `forced`, and else keeps the minimum times."""
    return _switched(
        state.state, start, forced, raised, released, (policy.least_on_min, policy.least_off_min)
    )


def on_risk(co2: Floats, risk: Floats, policy: Policy) -> Bools:
    """What `ventilate` is for measured minutes with these risks. It is on where the risk is NaN."""
    forced, released = (
        ~(co2 < policy.threshold_ppm) | np.isnan(risk),
        risk < RELEASE_SHARE * policy.ventilate_risk,
    )
    return switched(Switch(), 0, forced, risk >= policy.ventilate_risk, released, policy)


def _switch_each(
    state: Ints, start: int, forced: Bools, raised: Bools, released: Bools, least_min: tuple[int, int]
) -> Bools:
    signal = np.empty(len(forced), np.bool_)
    for t in range(len(signal)):
        signal[t] = switch(state, start + t, forced[t], raised[t], released[t], least_min)
    return signal


_switched = Kernel(_switch_each, control)
