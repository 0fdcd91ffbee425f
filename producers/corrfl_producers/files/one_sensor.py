"""Checking that a track, or all the tracks of a node's channel, are a single sensor's."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from corrfl_producers.files.layout import section
from corrfl_producers.files.notes import Note, Notes, is_few
from corrfl_producers.files.tables import Mask
from corrfl_producers.files.tracks import FileTrack
from corrfl_producers.room import Samples
from corrfl_schemas.errors import InputError
from corrfl_schemas.sensing import PLAUSIBLE_PPM

ROUNDING = {"co2": 0.5, "temperature": 0.3, "humidity": 0.5, "pressure": 0.5}
"""By how much two exports of one reading may differ, in the canonical unit."""
LEAP_PPM = 40.0
MIN_TURNS = 6
LONG_RUN = 20
MOST_SENSORS_IN_TURN = 4


def agree(channel: str, first: Samples, second: Samples) -> bool:
    """Whether these are two copies of the same readings, where they overlap."""
    differs = _differences(channel, first, second)[1]
    return bool(differs.sum() <= max(1, len(differs) // 10))


def check_one_sensor(track: FileTrack, span_s: tuple[int, int], notes: Notes) -> None:
    """Refuse a series whose rows are those of several sensors, with nothing to tell them apart."""
    meaning = track.meaning
    if track.one_sensor or not (meaning.channel == "co2" or (np.diff(track.rows.seconds) == 0).any()):
        return
    kept = ~np.isnan(track.values) & (track.rows.seconds >= span_s[0]) & (track.rows.seconds < span_s[1])
    seconds, values, lines = track.rows.seconds[kept], track.values[kept], track.rows.lines[kept]
    advice = (
        "Add a `device` or `room` column, or give each sensor a file. If it is one sensor, set "
        f"one_sensor = true {section(meaning.file)}."
    )
    clashes = np.flatnonzero((np.diff(seconds) == 0) & _differ(meaning.channel, values[:-1], values[1:]))
    if len(clashes) and not _is_finer_than_its_stamps(seconds, values, lines):
        moments: NDArray[np.int64] = np.unique(np.cumsum(np.diff(seconds) > 0)[clashes])
        three_in_a_row = bool((moments[2:] - moments[:-2] == 2).any())
        if three_in_a_row or not is_few(len(clashes), len(values)):
            at = clashes[0]
            raise InputError(
                f"{meaning.file}, lines {lines[at]} and {lines[at + 1]}: {meaning.key!r} is "
                f"{values[at]:g} and {values[at + 1]:g} at the same time, so the rows are of several "
                f"sensors. {advice}"
            )
        what = f"{meaning.key!r} has a second, different value at one time, and the first is kept"
        notes.dropped(meaning.file, what, lines[clashes + 1], warn=not track.on_change)
    if meaning.channel == "co2" and (turn := _first_alternation(seconds, values)) is not None:
        shown = ", ".join(f"{value:g}" for value in values[turn : turn + 4])
        raise InputError(
            f"{meaning.file}, line {lines[turn]}: {meaning.key!r} leaps to and fro ({shown}), so the "
            f"rows are of several sensors in turn. {advice}"
        )


def check_one_node(parts: Sequence[tuple[FileTrack, Samples]], notes: Notes) -> None:
    """Refuse files that give one node's channel different values over the same time."""
    taken = [(track, part.taken) for track, part in parts]
    taken = sorted((pair for pair in taken if len(pair[1].seconds)), key=lambda pair: pair[1].seconds[0])
    if not taken:
        return
    longest, so_far = taken[0]
    for track, readings in taken[1:]:
        meaning, other = track.meaning, longest.meaning.file
        seconds, differs = _differences(meaning.channel, so_far, readings)
        if differs.any() and not (track.one_sensor or longest.one_sensor):
            when = f"{np.datetime64(int(seconds[differs][0]), 's')}Z"
            what = (
                f"{other} and {meaning.file} give node {meaning.node} a different {meaning.channel} at {when}"
            )
            if not agree(meaning.channel, so_far, readings):
                raise InputError(
                    f"{what}, so they are not one sensor's. In corrfl.toml, which `corrfl inspect --write` "
                    "starts, give each file its own room or node, or set one_sensor = true for one of them."
                )
            notes.append(Note(meaning.room, f"{what}; the first is kept", int(differs.sum())))
        if readings.seconds[-1] > so_far.seconds[-1]:
            longest, so_far = track, readings


def _differ(channel: str, one: NDArray[np.float64], other: NDArray[np.float64]) -> Mask:
    return ~np.isclose(one, other, rtol=1e-6, atol=ROUNDING.get(channel, 0))


def _differences(channel: str, first: Samples, second: Samples) -> tuple[NDArray[np.int64], Mask]:
    """Return the second's times within the first's span, and at each whether the two disagree.

    Some apps stamp each export anew, so between two of the first's times, either of its values will do.
    """
    inside = (second.seconds >= first.seconds[0]) & (second.seconds <= first.seconds[-1])
    seconds, values = second.seconds[inside], second.values[inside]
    before, after = first.seconds.searchsorted(seconds, "right") - 1, first.seconds.searchsorted(seconds)
    # Within a gap of the first, the second only fills in.
    usual_s = np.median(np.diff(first.seconds)) if len(first.seconds) > 1 and inside.any() else 0
    near = first.seconds[after] - first.seconds[before] <= 3 * usual_s
    differs = _differ(channel, first.values[before], values) & _differ(channel, first.values[after], values)
    return seconds[near], differs[near]


def _is_finer_than_its_stamps(
    seconds: NDArray[np.int64], values: NDArray[np.float64], lines: NDArray[np.int32]
) -> bool:
    """Whether it is one sensor read several times within each minute or second that its stamps show."""
    steps_s, leaps = np.diff(seconds), np.abs(np.diff(values))
    if not steps_s.any() or np.median(steps_s[steps_s > 0]) != (1 if (seconds % 60).any() else 60):
        return False
    in_order = abs(np.sign(np.diff(lines)).mean()) > 0.9
    # Sensors in turn are nearer to their own last reading, a stamp ago, than to the row above.
    per_stamp = max(2, round(len(seconds) / (np.count_nonzero(steps_s) + 1)))
    return bool(in_order and leaps.mean() <= 1.5 * np.abs(values[per_stamp:] - values[:-per_stamp]).mean())


def _first_alternation(seconds: NDArray[np.int64], co2: NDArray[np.float64]) -> int | None:
    """Find the row at which CO₂ starts to leap away and back every few rows, as no air does."""
    leaps = np.abs(np.diff(co2))
    if (leaps > LEAP_PPM).sum() < MIN_TURNS:
        return None
    plausible = (co2 >= PLAUSIBLE_PPM[0]) & (co2 <= PLAUSIBLE_PPM[1])
    leaps[~(plausible[1:] & plausible[:-1])] = 0
    for sensors in range(2, MOST_SENSORS_IN_TURN + 1):
        leap, back = leaps[sensors - 1 :], np.abs(co2[sensors:] - co2[:-sensors])
        turns = np.flatnonzero((leap > LEAP_PPM) & (4 * back < leap))
        if len(turns) < MIN_TURNS:
            continue
        unbroken = np.flatnonzero(turns[LONG_RUN:] - turns[:-LONG_RUN] == LONG_RUN)
        if len(unbroken):
            return int(turns[unbroken[0]])
        # A slower sensor's rows stand out one at a time, as glitches do, but they are evenly spaced.
        steps_s = np.diff(seconds[turns + 1])
        on_a_beat = (np.abs(steps_s - np.median(steps_s)) <= 0.2 * steps_s).mean() >= 0.8
        if len(turns) >= len(leap) * (0.04 if on_a_beat and sensors == 2 else 0.5):
            return int(turns[0])
    return None
