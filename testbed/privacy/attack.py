"""Trains a classifier on some sites' records to tell when a room is in use, and scores it on the others."""

from typing import NamedTuple

import numpy as np

from corrfl_schemas.sensing import DAY_MIN
from testbed.privacy.clues import clues
from testbed.privacy.trees import area_under_curve, predict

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
