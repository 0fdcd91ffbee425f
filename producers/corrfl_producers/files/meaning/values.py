"""Whether a series' numbers are readings, and those in their channel's own unit."""

import numpy as np
from numpy.typing import NDArray

from corrfl_producers.files.layout import SeriesLayout, section
from corrfl_producers.files.notes import Note, Notes, is_few
from corrfl_producers.files.text.cells import Cells
from corrfl_producers.files.text.numbers import Numbers, refuse_shortened
from corrfl_producers.vocabulary import units
from corrfl_producers.vocabulary.headings import Heading
from corrfl_producers.vocabulary.unit_guess import convert_all, find_units
from corrfl_schemas.errors import InputError

MIN_COUNTED_ROWS = 8


def why_no_readings(
    heading: Heading, cells: Cells, numbers: Numbers, said: SeriesLayout, notes: Notes
) -> str:
    good, bad = int((~np.isnan(numbers.values)).sum()), int(numbers.unreadable.sum())
    garbled = numbers.unreadable & cells.matching(r"\d") if bad else numbers.unreadable
    if bad and (good or heading.is_known):
        refuse_shortened(cells, garbled)
    if (said.use or heading.channel in units.CONVERSIONS) and not is_few(int(garbled.sum()), good + bad):
        raise cells.refusal(
            garbled,
            f"under {cells.name!r} is not a number. Correct it, or set use = false "
            f"{section(cells.file, cells.name)}.",
        )
    if good == 0 or (bad > good and not heading.quantity):
        return "it holds no numbers"
    if heading.channel == "co2" and np.nanmax(numbers.values) <= 1 and not cells.matching(r"\d").any():
        return "it is an alarm that is on or off"
    if not (heading.quantity or said.use or said.channel) and _counts_rows(numbers.values, cells.lines):
        return "it counts the rows"
    notes.dropped(cells.file, f"{cells.name!r} is not a number", cells.lines[numbers.unreadable])
    return ""


def converted(
    heading: Heading, cells: Cells, numbers: Numbers, notes: Notes
) -> tuple[str, NDArray[np.float64]]:
    """The file's unit, and the values in the canonical one."""
    quantity, stated, values = heading.quantity, heading.unit, numbers.values
    if not units.fits(quantity, stated):
        known = ", ".join(units.CONVERSIONS[quantity])
        raise InputError(
            f"{cells.file}: {cells.name!r} is in {stated}. Set its unit to one of {known}, or set "
            f"use = false, {section(cells.file, cells.name)}."
        )
    if heading.channel == "pir" and np.nanmin(values) == -1 and np.nanmax(values) <= 0:
        # Building systems written in Visual Basic say True as -1.
        return stated, np.abs(values)
    if heading.channel != quantity:
        return stated, units.convert(quantity, stated, values)
    found = find_units(quantity, stated, values)
    if not stated and found[0] != units.canonical_unit(quantity):
        notes.append(Note(cells.file, f"{cells.name!r} has no unit; its values say {found[0]}"))
    for place, unit in list(found.items())[1:4]:
        what = f"{cells.name!r} changes its unit; from here its values say {unit}"
        notes.append(Note(cells.file, what, line=int(cells.lines[place])))
    canonical, unit = convert_all(quantity, found, values), units.canonical_unit(quantity)
    _, highest = units.ROOM_RANGES.get(quantity, {}).get(unit, (0, np.inf))
    if (usual := np.nanmedian(canonical)) > 2 * highest:
        what = f"{cells.name!r} is about {usual:,.0f} {unit}, which no room has. Is it in tenths?"
        notes.append(Note(cells.file, what))
    return found[0] if len(found) == 1 else stated, canonical


def _counts_rows(values: NDArray[np.float64], lines: NDArray[np.int32]) -> bool:
    """Whether it goes up by one with each row of its series, or of the file, under whatever name."""
    order = np.argsort(lines)
    steps = np.diff(values[order])
    counted = (np.abs(steps) == 1) | (np.abs(steps) == np.diff(lines[order]))
    one_way = max((steps > 0).sum(), (steps < 0).sum()) >= 0.98 * len(steps)
    return bool(len(values) >= MIN_COUNTED_ROWS and one_way and counted.mean() >= 0.9)
