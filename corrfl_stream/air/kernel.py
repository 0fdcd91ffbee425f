"""The order of the work in each minute. It is one loop, as each minute's signal changes the next one's
air."""

import math
from typing import Any

import numpy as np

from corrfl_stream.air.control import policy, use
from corrfl_stream.air.control.policy import EMPTY, FRESH, IN_USE, RECENT_USE, USUALLY_EMPTY
from corrfl_stream.air.estimate import fan
from corrfl_stream.air.estimate import kernel as estimate
from corrfl_stream.air.estimate.cues import CUES
from corrfl_stream.air.forecast import kernel as forecast
from corrfl_stream.air.minute import BORROWED, MEASURED, NOTHING, Minute
from corrfl_stream.air.sharing import kernel as sharing
from corrfl_stream.arrays import Floats
from corrfl_stream.compiled import Kernel, compiled

MOTION, PEOPLE = CUES.index("motion"), CUES.index("people")
BUSY_PPM = 100.0
"""Other sensors show use once they add this much to the estimate."""
LEAST_LIT = 0.1
GROWTHS_AHEAD = 2
"""The risk allows for a quarter of an hour's growth of the dissent twice, as it looks half an hour ahead."""
SLOWEST_KEPT = math.exp(-0.25 / 60)
"""The share of its excess that even a tight room has left after a minute."""
SLACK_PPM = (200.0, 400.0)
"""How far above its floor an empty room's estimate may stay, and the top of its band."""


@compiled
def _plan(usage: use.Arrays, now: Minute, total: Floats, signals: Floats, threshold_ppm: float) -> int:
    """The reason that the room's use gives. A room that has never had a reading goes by light and sound
    too."""
    moved, watched = total[MOTION] + total[PEOPLE] > 0, signals[MOTION] + signals[PEOPLE] > 0
    if now["basis"] == BORROWED:
        # No other room can tell how full this one is, so light and sound are taken to show a crowd.
        crowded_ppm = now["co2"] + estimate.CROWD_PPM * now["lit"]
        moved, watched = moved or (now["lit"] > LEAST_LIT and crowded_ppm >= threshold_ppm), True
    use.note_motion(usage, now, moved)
    return use.plan(usage, now, watched)


@compiled
def _let_decay(ceilings: Floats, now: Minute, is_empty: bool) -> None:
    """The air of a room that is seen to be empty only gets fresher, whatever is usual at this hour."""
    if is_empty:
        for place in range(2):
            least_ppm = now["floor"] + SLACK_PPM[place]
            ceilings[place] = least_ppm + max(ceilings[place] - least_ppm, 0.0) * SLOWEST_KEPT
        now["co2"] = min(now["co2"], ceilings[0])
        now["low"], now["high"] = min(now["low"], now["co2"]), max(min(now["high"], ceilings[1]), now["co2"])
    elif now["basis"] != NOTHING:
        ceilings[0], ceilings[1] = now["co2"], now["high"]


@Kernel
def run(first: int, minutes: Any, cues: Floats, state: Any, choices: tuple[float, float, int, int]) -> int:
    """Fill in `minutes` from row `first`. Stops before a row that needs a model fitted, and returns that
    row."""
    estimator, borrower, warner, fanning, usage, ceilings, switch = state
    scratch = np.empty(forecast.SCRATCH)
    for row in range(first, len(minutes)):
        now, total, signals = minutes[row], cues[0, row], cues[1, row]
        if estimate.needs_fit(estimator, now, signals):
            return row
        estimate.step(estimator, now, total, signals, cues[2, row], fan.follow_gap(fanning, now["minute"]))
        sharing.step(borrower, now, total, signals)
        blind = now["basis"] != MEASURED
        if blind and now["learned_min"]:
            fan.allow_for_fan(fanning, now)

        reason = planned = _plan(usage, now, total, signals, choices[0])
        if reason >= FRESH and use.may_have_stayed(usage, now, planned):
            reason = RECENT_USE
        elif reason == USUALLY_EMPTY and now["lift"] >= BUSY_PPM:
            reason = IN_USE
        _let_decay(ceilings, now, blind and reason == EMPTY and now["basis"] != NOTHING)

        # Rounded first, so that `ventilate` agrees with the figure that is published.
        now["co2"], now["low"], now["high"] = (
            np.rint(now["co2"]),
            np.rint(now["low"]),
            np.rint(now["high"]),
        )
        forecast.step(
            warner, now, choices[0] - now["dissent"] - GROWTHS_AHEAD * now["dissent_growth"], scratch
        )
        if now["basis"] == BORROWED and math.isnan(now["lit"]):
            now["risk"] = math.nan
        policy.decide(switch, now, reason, choices)

        fan.note_signals(fanning, now, planned < FRESH)
        if not blind:
            use.learn_need(usage, now)
    return len(minutes)
