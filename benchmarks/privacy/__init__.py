"""Whether what a site sends upstream tells when a room was in use.

python -m benchmarks.privacy [DATA] [--site-rooms N]

It runs on simulated rooms, or on those in DATA that have a motion sensor. A classifier learns from some sites
to tell whether a room was in use in an hour, or a day, and is scored on the other sites. It is given the time
of the week and all that was sent, and is compared with one that has only the time of the week.
"""

from typing import NamedTuple

import numpy as np

from benchmarks.privacy.clues import clues
from benchmarks.privacy.recording import MODES, record, simulated
from benchmarks.privacy.trees import area_under_curve, predict
from benchmarks.rows import row
from corrfl_schemas.sensing import DAY_MIN

ROOMS, DAYS = 12, 8
"""The week on which a site's first lesson rests, and a day in which that is sent."""
FOLDS, RESAMPLES = 3, 500


class Span(NamedTuple):
    length_min: int
    least_use_min: int
    most_gain: float


SPANS = {"hours": Span(60, 5, 0.02), "days": Span(DAY_MIN, 30, 0.05)}


class Score(NamedTuple):
    clock_alone: float
    with_records: float
    gain_interval: tuple[float, float]
    """Of 95%, from resampling the sites."""
    within_rooms: tuple[float, float]
    """Both areas as the mean of each room's own, which telling busy rooms from idle ones cannot raise."""

    @property
    def gain(self):
        return self.with_records - self.clock_alone


def _night_min(recordings):
    """The minute of the day, UTC, at which days are to begin: the hour in which the rooms are used least."""
    used = np.concatenate([np.flatnonzero(r.in_use) + r.start for r in recordings])
    return 60 * int(np.bincount(used % DAY_MIN // 60, minlength=24).argmin())


def attack(recordings, mode, span):
    night_min, rooms = _night_min(recordings), []
    for recording in recordings:
        start, minutes, length = recording.start, len(recording.in_use), span.length_min
        firsts = np.arange((night_min - start) % length, minutes - length + 1, length)
        truth = [recording.in_use[first : first + length].sum() >= span.least_use_min for first in firsts]
        days, of_day = np.divmod(start + firsts - night_min, DAY_MIN)
        clock = np.column_stack([(days + 3) % 7, of_day])
        both = np.hstack([clock, clues(recording.room, recording.sent[mode], start, minutes, firsts, length)])
        rooms.append((clock, both, np.array(truth)))
    clocks, boths, truths = zip(*rooms, strict=True)
    sites = np.array([recording.site for recording in recordings])
    scores = [_held_out(inputs, truths, sites % FOLDS) for inputs in (clocks, boths)]

    def areas(chosen):
        truth = np.concatenate([truths[room] for room in chosen])
        return [area_under_curve(np.concatenate([each[room] for room in chosen]), truth) for each in scores]

    choices = np.random.default_rng(0).choice(np.unique(sites), (RESAMPLES, len(set(sites))))
    gains = np.diff(
        [areas([room for site in chosen for room in np.flatnonzero(sites == site)]) for chosen in choices]
    )
    own = [areas([room]) for room, truth in enumerate(truths) if truth.any() and not truth.all()]
    interval = np.nanquantile(gains, [0.025, 0.975])
    return Score(*areas(range(len(rooms))), tuple(interval), tuple(np.mean(own, axis=0)))


def _held_out(inputs, truths, folds):
    """Each room's scores, from a classifier that has never seen its fold."""
    scores = {}
    for fold in range(FOLDS):
        hidden, seen = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        known, truth = (np.concatenate([each[room] for room in seen]) for each in (inputs, truths))
        odds = predict(known, truth, np.concatenate([inputs[room] for room in hidden]))
        scores |= zip(hidden, np.split(odds, np.cumsum([len(truths[room]) for room in hidden])), strict=False)
    return scores


def rows(recordings):
    made = []
    for mode in MODES:
        for name, span in SPANS.items():
            score, title = attack(recordings, mode, span), f"Telling the {name} in use, {mode}"
            unit = "AUC (gain {:+.3f} to {:+.3f})".format(*score.gain_interval)
            # With the weights it must find the leak, or finding none without them would mean nothing.
            hidden = mode == "default"
            reach = f"gains {'at most' if hidden else 'over'} {span.most_gain}"
            holds = (score.gain <= span.most_gain) == hidden
            made.append(
                row(title, score.with_records, unit, "the time of the week", score.clock_alone, reach, holds)
            )
            made.append(
                row("  within each room", score.within_rooms[1], "AUC", "the same", score.within_rooms[0])
            )
    return made


def measure():
    """Each room is a site of its own, so that no other room hides it."""
    return rows(record([simulated(DAYS, seed) for seed in range(ROOMS)]))
