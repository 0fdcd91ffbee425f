"""Ranking rivals: several names of one device that could each be the same channel."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from corrfl_producers.vocabulary import words
from corrfl_producers.vocabulary.headings import Heading
from corrfl_producers.vocabulary.units import ROOM_RANGES, canonical_unit, convert
from corrfl_schemas.sensing import PLAUSIBLE_PPM

_WEATHER_WORD = words.any_word(r"dry[ _-]?bulb")
_DEVICE_THEN_MORE = re.compile(r"(?:sensor|monitor|meter|detector|module)[ _.-]+[a-z]{2}")
_VERSIONS = (words.REFINED, words.UNREFINED, words.AVERAGED, *words.CHIPS)
_SENSES_MOTION = (words.any_word(r"pir|motion|movement"), words.any_word(r"occupancy"))


class Evidence(NamedTuple):
    """The evidence that a name is the room's reading. Fields are compared in order, and more is better."""

    plausible: bool
    """Most of its values are ones that a room can have, or it has none yet."""
    momentary: bool
    """It is the reading itself, and not a mean."""
    measures_it: bool
    """The quantity is not just part of the device's name, as it is in co2_sensor_loop."""
    fit: int
    """How well the chip or the kind of sensor in the name suits the quantity."""
    refinement: int
    """Corrected (1), plain (0) or raw (-1)."""
    unqualified: bool
    """The name has no unknown word."""
    unit_fit: int
    """A stated unit is better than none, unless it must be converted."""


def evidence(heading: Heading, values: ArrayLike = ()) -> Evidence:
    """Weigh one name. `values` are as the device gave them, before any conversion."""
    return Evidence(
        _is_plausible(heading, np.asarray(values, np.float64)),
        not words.AVERAGED.search(heading.stem),
        not _DEVICE_THEN_MORE.match(words.without(words.find_quantity(heading.stem)[2], *_VERSIONS)),
        _fit(heading),
        _refinement(heading.stem),
        not heading.place,
        _unit_fit(heading),
    )


def _is_plausible(heading: Heading, values: np.ndarray) -> bool:
    values = values[~np.isnan(values)]
    if heading.quantity == "co2":
        values, ranges = convert("co2", heading.unit, values), [PLAUSIBLE_PPM]
    elif heading.quantity in ROOM_RANGES:
        by_unit = ROOM_RANGES[heading.quantity]
        ranges = [by_unit[heading.unit]] if heading.unit in by_unit else list(by_unit.values())
    else:
        return True
    return any(2 * ((values > low) & (values <= high)).sum() >= len(values) for low, high in ranges)


def _fit(heading: Heading) -> int:
    stem = heading.stem
    if heading.channel == "co2":
        # A bare `co2` may be a gas sensor's estimate under another name.
        return int(bool(words.CO2_CHIPS.search(stem)))
    if heading.channel == "pir":
        return next((-place for place, word in enumerate(_SENSES_MOTION) if word.search(stem)), -2)
    if heading.channel not in ("temperature", "humidity"):
        return 0
    if _WEATHER_WORD.search(stem):
        return -3
    # Chips made for something else warm themselves, and the heated ones most.
    grades = ((words.CLIMATE_CHIPS, 1), (words.CO2_CHIPS, -1), (words.VOC_CHIPS, -2), (words.OTHER_CHIPS, -2))
    return next((grade for chips, grade in grades if chips.search(stem)), 0)


def _unit_fit(heading: Heading) -> int:
    if not heading.unit:
        return 0
    return 1 if canonical_unit(heading.quantity) in ("", heading.unit) else -1


def _refinement(stem: str) -> int:
    grades = ((words.UNREFINED, -1), (words.REFINED, 1))
    return next((grade for word, grade in grades if word.search(stem)), 0)
