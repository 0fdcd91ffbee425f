"""Which CO₂ readings are a room's labels."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from corrfl_producers.minutes import usual_interval_min
from corrfl_producers.room import Series
from corrfl_schemas.errors import InputError

PLAUSIBLE_PPM = (150.0, 10_000.0)
SILENT_INTERVALS = 3
STUCK_MIN = 120
STUCK_PPM = 100.0
"""A sensor is stuck once it has not moved for STUCK_MIN while another has moved by more than this."""


class NoLabels(InputError):
    """The room has no CO₂ to forecast."""


def choose_labels(room: str, nodes: Sequence[Series], label: str | None = None) -> Series:
    """The plausible CO₂ of the node `label`, or else of the one that reports most often, named after it.

    While that sensor has failed, the next one's readings stand in. Whether it has failed at some minute
    is judged from the readings up to that minute alone.
    """
    sensors = [_plausible_co2(node) for node in nodes if "co2" in node.channels]
    if not sensors:
        found = ", ".join(sorted({channel for node in nodes for channel in node.channels})) or "none"
        raise NoLabels(
            f"Room {room} has no co2 column (its channels: {found}). Add a file with the room's CO₂ in ppm, "
            'or set channel = "co2" for its column in corrfl.toml, which `corrfl inspect --write` starts.'
        )
    working = sorted(
        (s for s in sensors if len(s.minutes)), key=lambda s: (s.name != label, s.interval_min, s.name)
    )
    if not working:
        raise NoLabels(
            f"Room {room} has no co2 reading from {PLAUSIBLE_PPM[0]:.0f} to {PLAUSIBLE_PPM[1]:,.0f} ppm. "
            "If it is in another unit, set that in corrfl.toml, which `corrfl inspect --write` starts."
        )
    labels = working[0]
    for spare in working[1:]:
        labels = _with_spare(labels, spare)
    return labels


def _plausible_co2(node: Series) -> Series:
    co2 = node.values[:, node.channels.index("co2")]
    good = (co2 >= PLAUSIBLE_PPM[0]) & (co2 <= PLAUSIBLE_PPM[1])
    interval_min = usual_interval_min(node.minutes[~np.isnan(co2)])
    return Series(node.name, ("co2",), node.minutes[good], co2[good, None], interval_min)


def _with_spare(main: Series, spare: Series) -> Series:
    stuck = _stuck(main, spare)
    minutes, values = main.minutes[~stuck], main.values[~stuck]
    latest = minutes.searchsorted(spare.minutes, side="right") - 1
    # At the start, and after a gap in both, the main sensor gets the same time to appear.
    resumes = np.append(True, np.diff(spare.minutes) > SILENT_INTERVALS * spare.interval_min)
    resumed = np.maximum.accumulate(np.where(resumes, spare.minutes, spare.minutes[0]))
    heard = np.maximum(np.where(latest >= 0, minutes[latest], resumed - 1), resumed - 1)
    stands_in = spare.minutes - heard > SILENT_INTERVALS * main.interval_min
    minutes = np.concatenate([minutes, spare.minutes[stands_in]])
    order = np.argsort(minutes)
    values = np.concatenate([values, spare.values[stands_in]])
    return Series(main.name, main.channels, minutes[order], values[order], main.interval_min)


def _stuck(main: Series, spare: Series) -> NDArray[np.bool_]:
    """(n,) From the moment that a run of one value is found out, to the end of that run."""
    rows = np.arange(len(main.minutes))
    run_start = np.maximum.accumulate(np.where(np.diff(main.values[:, 0], prepend=np.nan) != 0, rows, 0))
    spare_ppm = spare.values[np.maximum(spare.minutes.searchsorted(main.minutes, side="right") - 1, 0), 0]
    moved = np.abs(spare_ppm - spare_ppm[run_start]) > STUCK_PPM
    found_out = moved & (main.minutes - main.minutes[run_start] >= STUCK_MIN)
    return np.asarray(np.maximum.accumulate(np.where(found_out, rows, -1)) >= run_start)
