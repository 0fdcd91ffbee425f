"""Finding the readings that a status column marks as down, stale or faulty."""

import re

import numpy as np
from numpy.typing import NDArray

from corrfl_producers.files.columns import Columns
from corrfl_producers.files.layout import FileLayout
from corrfl_producers.files.tables import Mask, Table, distinct, rough_numbers
from corrfl_producers.vocabulary.headings import read_heading
from corrfl_producers.vocabulary.profiles import Export
from corrfl_producers.vocabulary.states import STATES, is_fault
from corrfl_producers.vocabulary.words import slug

_STATUS_NAME = re.compile(
    r"(?P<subject>.*?)_?(?:(?:sensor|device|point|data|value|reading|comms?|connection|trend|cur)_?)?"
    r"(?:(?:status|state|(?<!air_)(?<!air)quality|reliability|availability|health|flags?|qc|zustand|comms?)"
    r"(?:_?(?:flags?|code|text|tag))?"
    r"|(?:is_?)?(?:(?P<faulty>fault|error|stale|offline|invalid|questionable)|(?P<sound>valid|online|ok)))"
    r"(?:_?\d+)?"
)
_MODE = re.compile(r"(?i)(un)?occupied|heating|cooling")
"""In a column of a building's modes, `warm up` is one more mode, and not a sensor that is starting."""
EVERYTHING, NOTHING = "*", ""
MIN_FROZEN_STEPS = 5
OPC_GOOD = 192
"""OPC's code for a good value. Lower codes are uncertain or bad."""


def find_faults(table: Table, columns: Columns, export: Export, layout: FileLayout) -> dict[int, Mask]:
    """Map each column of readings that has faults to its faulty rows."""
    taken = (columns.room, columns.device, columns.quantity, columns.unit)
    names = {at: slug(read_heading(name).stem) for at, name in enumerate(table.names) if at not in taken}
    statuses = {
        at: m for at in names if (m := _STATUS_NAME.fullmatch(names[at])) and [at] != columns.readings
    }
    faults: dict[int, Mask] = {}
    for at, name in statuses.items():
        texts, places = distinct(table.columns[at])
        covered = _covered(at, name["subject"], names, [r for r in columns.readings if r not in statuses])
        if layout.faults is not None:
            voids = [EVERYTHING if text in layout.faults else NOTHING for text in texts]
        else:
            voids = _voided_by(texts, name, export)
            if covered and 1 < len(texts) <= 20:
                lead = min(covered, key=lambda at: read_heading(table.names[at]).channel != "co2")
                _correct_by_values(voids, texts, places, rough_numbers(table.columns[lead]))
        for reading in covered if any(voids) else ():
            # A long table's column of values holds any quantity.
            quantity = read_heading(table.names[reading]).quantity
            marks = [void in (EVERYTHING, quantity) if quantity and void else bool(void) for void in voids]
            faults[reading] = np.array(marks)[places] | faults.get(reading, False)
    return faults


def _covered(status: int, subject: str, names: dict[int, str], readings: list[int]) -> list[int]:
    """`Status` is about every reading, `CO2 Status` about CO₂, and `Fan Status` only about the fan."""
    if subject:
        named = read_heading(subject)
        quantity = named.channel if named.is_known and not named.owner else None
        return [
            at
            for at in readings
            if f"_{subject}_" in f"_{names[at]}_" or read_heading(names[at]).channel == quantity
        ]
    # In Value, Status, Value, Status, each status is about the readings beside it.
    twins = [at for at in names if names[at].rstrip("_0123456789") == names[status].rstrip("_0123456789")]
    beside = np.searchsorted(twins, readings) - int(twins[0] < min(readings, default=0))
    return [
        at for at, twin in zip(readings, beside, strict=True) if twins[min(twin, len(twins) - 1)] == status
    ]


def _voided_by(texts: list[str], name: re.Match[str], export: Export) -> list[str]:
    """Say what each status voids: EVERYTHING, NOTHING, or one quantity, as `Humidity error` does."""
    is_opc = "quality" in name[0] and str(OPC_GOOD) in texts and len(texts) <= 8
    modes = [text for text in texts if "warm" in text.lower()] if any(map(_MODE.fullmatch, texts)) else []
    faulty = {text for text in texts if _marks_a_fault(text, name, export, is_opc)} - set(modes)
    return [(read_heading(text).quantity or EVERYTHING) if text in faulty else NOTHING for text in texts]


def _marks_a_fault(text: str, name: re.Match[str], export: Export, is_opc: bool) -> bool:
    state = {"0": 0.0, "1": 1.0}.get(text, STATES.get(text.lower()))
    if state is not None and (name["faulty"] or name["sound"]):
        return state == bool(name["faulty"])
    # BACnet's four status flags are: in alarm, fault, overridden and out of service.
    flags = re.sub(r"rue|alse|\W", "", text.lower())
    if "flags" in name[0] and re.fullmatch(r"[01tf]{4}", flags):
        return bool({"1", "t"} & set(flags[1:]))
    if text.isdecimal() and len(text) < 4:
        code = int(text)
        return code < OPC_GOOD if is_opc else name[0] == "status" and bool(code & export.status_bits)
    return is_fault(text)


def _correct_by_values(
    voids: list[str], texts: list[str], places: NDArray[np.int32], values: NDArray[np.float64]
) -> None:
    """A `bad` that only rates the air is no fault. Any word under which changing readings freeze is one."""
    places, values = places[~np.isnan(values)], values[~np.isnan(values)]
    still = np.diff(values) == 0
    for code, text in enumerate(texts):
        under = places == code
        own, others = values[under], values[~under]
        if len(own) < 2 or len(others) < 2:
            continue
        if text.lower() in ("bad", "very bad") and np.ptp(own) and own.min() >= np.quantile(others, 0.9):
            voids[code] = NOTHING
        within, outside = still[under[1:] & under[:-1]], still[~under[1:]]
        # A sensor at an end of its range stands still too, and that is a reading.
        mid_range = ((own > values.min()) & (own < values.max())).any()
        if len(within) >= MIN_FROZEN_STEPS and within.all() and outside.mean() < 0.3 and mid_range:
            voids[code] = EVERYTHING
