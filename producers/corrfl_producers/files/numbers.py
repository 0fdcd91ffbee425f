"""Reading a column of text as numbers, with either decimal mark."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corrfl_producers.files.layout import section
from corrfl_producers.files.tables import Cells, Mask, as_numpy, distinct
from corrfl_producers.vocabulary.states import ABSENT, is_fault
from corrfl_producers.vocabulary.units import UNIT, spelling

_NUMBER = re.compile(rf"=?\"?([-+]?[\d.,]*\d[.,]?(?:e[-+]?\d+)?) ?({UNIT})?", re.IGNORECASE)
_GROUP_GAP = re.compile(r"(?<=\d)[ '\u2019](?=\d{3})")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
"""1.234 is a little over one, or over a thousand."""
_DECIMAL = {
    ".": r"^[-+]?(\d+\.(\d{1,2}|\d{4,})|(0|\d{4,})?\.\d+|\d{1,3}(,\d{3})+\.\d+)([eE][-+]?\d+)?$",
    ",": r"^[-+]?(\d+,(\d{1,2}|\d{4,})|(0|\d{4,})?,\d+|\d{1,3}(\.\d{3})+,\d+)([eE][-+]?\d+)?$",
}
"""For each mark, the pattern of the numbers that prove it to be the decimal mark."""


@dataclass(frozen=True)
class Numbers:
    values: NDArray[np.float64]
    """NaN where the cell holds no number."""
    unreadable: Mask
    """Cells that are neither a number nor a usual way to say there is none."""
    unit: str = ""
    """The unit that is written after the numbers, if any."""
    faulty: Mask | bool = False
    """Cells whose status says that they are no measurement."""


def shown_mark(columns: list[pa.StringArray]) -> str | None:
    """Return the decimal mark, if these columns prove exactly one."""
    shown = [
        mark
        for mark, pattern in _DECIMAL.items()
        if any(pc.any(pc.match_substring_regex(column.unique(), pattern)).as_py() for column in columns)
    ]
    return shown[0] if len(shown) == 1 else None


def read_numbers(
    cells: Cells, file_mark: Callable[[], str | None], quantity: str, state: Callable[[str], float | None]
) -> Numbers:
    """Read a column's numbers. `state` gives the number that a word stands for, if any.

    `file_mark` is called only if neither the column nor its quantity shows the decimal mark.
    """
    if (plain := _plain_numbers(cells.text)) is not None:
        return Numbers(np.where(np.isfinite(plain), plain, np.nan), np.isinf(plain))
    texts, places = distinct(cells.text)
    # Niagara writes a status after each value: 725 ppm {ok}.
    parts = [unicodedata.normalize("NFKC", text).replace("−", "-").partition(" {") for text in texts]
    faulty = np.array([bool(status) and is_fault(f"{{{status}") for _, _, status in parts])
    texts = ["" if void else value for (value, _, _), void in zip(parts, faulty, strict=True)]
    if quantity == "temperature":
        texts = [re.sub(r"(?<=\d) ?K$", " kelvin", text) for text in texts]
    matches = [_NUMBER.fullmatch(_GROUP_GAP.sub("", text)) for text in texts]
    digits = [match[1] if match else "" for match in matches]
    ambiguous = np.array([bool(_AMBIGUOUS.fullmatch(number)) for number in digits])
    mark = shown_mark([pa.array(digits, pa.string())])
    if mark is None and ambiguous.any():
        unsure = [digits[at] for at in np.flatnonzero(ambiguous)]
        # No air holds 1.234 ppm of CO₂, and no room is at 21,125 degrees.
        if quantity == "co2" and all(len(number) == 5 for number in unsure):
            mark = {".": ",", ",": "."}[unsure[0][-4]]
        else:
            mark = unsure[0][-4] if quantity in ("temperature", "humidity") else file_mark()
        if mark is None:
            raise cells.refusal(
                ambiguous[places],
                f'under {cells.name!r} could hold decimals or thousands. Set decimal = "." or "," '
                f"{section(cells.file)}.",
            )
    # Among numbers, `none` is a missing value and not a motion sensor's word for nobody.
    absent = ABSENT if any(digits) else ()
    pairs = zip(texts, digits, strict=True)
    values = np.array([_value(n, mark) if n else None if t in absent else state(t) for t, n in pairs], float)
    unreadable = ~np.isfinite(values) & np.array([text.lower() not in ABSENT for text in texts])
    units = {spelling(match[2]) for match in matches if match and match[2]}
    if len(units) > 1:
        raise cells.refusal(
            cells.matching(r"\d"), f"starts a column that mixes {' and '.join(sorted(units))}. Use one unit."
        )
    values[~np.isfinite(values)] = np.nan
    return Numbers(values[places], unreadable[places], "".join(units), faulty[places])


def refuse_shortened(cells: Cells, garbled: Mask) -> None:
    """Refuse numbers such as 1.02 K. Dropping them as garbled would drop exactly the peaks."""
    if (shortened := garbled & cells.matching(rf"^-?[\d.,]+ ?(K|k|Mil|Bil) ?(?i:{UNIT})?$")).any():
        raise cells.refusal(
            shortened,
            f"under {cells.name!r} was rounded for display. Export the numbers unformatted: in Grafana, turn "
            "off Formatted data under Inspect, Data.",
        )


def _plain_numbers(text: pa.StringArray) -> NDArray[np.float64] | None:
    """The fast path, for a column of only numbers and blanks, whose point is surely the decimal mark."""
    filled, values = pc.binary_length(text).cast(pa.bool_()), np.full(len(text), np.nan)
    try:
        values[as_numpy(filled)] = as_numpy(text.filter(filled).cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
    pointed = text.filter(pc.match_substring(text, "."))[:50].to_pylist()
    return None if pointed and all(map(_AMBIGUOUS.fullmatch, pointed)) else values


def _value(number: str, mark: str | None) -> float:
    grouping = {".": ",", ",": "."}.get(mark or "")
    if grouping and re.fullmatch(rf"[-+]?[1-9]\d{{0,2}}(\{grouping}\d{{3}})+(\{mark}\d*)?", number):
        number = number.replace(grouping, "")
    try:
        return float(number.replace(",", "."))
    except ValueError:
        return np.nan
