"""Finding the readings that a status column marks as down, stale or faulty."""

import json
import re

import numpy as np
from numpy.typing import NDArray

from corrfl_producers.files.columns import Columns
from corrfl_producers.files.layout import FileLayout, section
from corrfl_producers.files.notes import Note, Notes
from corrfl_producers.files.tables import Cells, Mask, Table, distinct, rough_numbers
from corrfl_producers.vocabulary.headings import read_heading
from corrfl_producers.vocabulary.profiles import Export
from corrfl_producers.vocabulary.states import STATES, is_fault
from corrfl_producers.vocabulary.words import slug

_STATUS_NAME = re.compile(
    r"(?P<subject>.*?)_?(?:(?:sensor|device|point|data|value|reading|comms?|connection|trend|cur)_?)?"
    r"(?:(?:status|state|(?<!air_)(?<!air)quality|reliability|availability|health|flags?|qc|zustand)"
    r"(?:_?(?:flags?|code|text|tag))?"
    r"|(?:is_?)?(?:(?P<faulty>fault|error|stale|offline|invalid|questionable)|(?P<sound>valid|online|ok)))"
    r"(?:_?\d+)?"
)
OPC_GOOD = 192
"""OPC's code for a good value. Lower codes are uncertain or bad."""


def find_faults(
    table: Table, columns: Columns, export: Export, layout: FileLayout, notes: Notes
) -> dict[int, Mask]:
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
            marks = [text in layout.faults for text in texts]
        else:
            is_opc = "quality" in name[0] and str(OPC_GOOD) in texts and len(texts) <= 8
            marks = [_marks_a_fault(text, name, export, is_opc) for text in texts]
            # The values can show what a word means. CO₂ shows it best.
            for lead in sorted(covered, key=lambda r: read_heading(table.names[r]).channel != "co2")[:1]:
                if 1 < len(texts) <= 20:
                    _check_words(table.cells(at), rough_numbers(table.columns[lead]), marks, notes)
        for reading in covered if any(marks) else ():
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


def _marks_a_fault(text: str, name: re.Match[str], export: Export, is_opc: bool) -> bool:
    state = {"0": 0.0, "1": 1.0}.get(text, STATES.get(text.lower()))
    if state is not None and (name["faulty"] or name["sound"]):
        return state == bool(name["faulty"])
    # BACnet's four status flags are: in alarm, fault, overridden and out of service.
    flags = re.sub(r"rue|alse|\W", "", text.lower())
    if "flags" in name[0] and re.fullmatch(r"[01tf]{4}", flags):
        return bool({"1", "t"} & set(flags[1:]))
    if text.isdecimal() and len(text) < 4:
        return (
            int(text) < OPC_GOOD if is_opc else name[0] == "status" and bool(int(text) & export.status_bits)
        )
    return is_fault(text)


def _check_words(status: Cells, values: NDArray[np.float64], marks: list[bool], notes: Notes) -> None:
    """Unmark a `bad` that rates the air, and ask about any other word under which the values stand still."""
    texts, places = distinct(status.text)
    for code, text in enumerate(texts):
        own, others = (values[rows & ~np.isnan(values)] for rows in (places == code, places != code))
        if len(own) < 2 or len(others) < 2:
            continue
        if text.lower() in ("bad", "very bad") and np.ptp(own) and own.min() >= np.quantile(others, 0.9):
            marks[code] = False
        elif not marks[code] and len(own) > 5 and not np.ptp(own) and len(np.unique(others)) > 5:
            word = json.dumps(text, ensure_ascii=False)
            what = f"readings stand still while {status.name!r} is {word}. If that is a fault, set"
            notes.append(Note(status.file, f"{what} faults = [{word}] {section(status.file)}"))
