"""A column of text that knows where it came from."""

import unicodedata
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from corrfl_schemas.errors import InputError

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Cells:
    file: str
    name: str
    text: pa.StringArray
    lines: NDArray[np.int32]

    def take(self, rows: NDArray[np.intp]) -> Self:
        return replace(self, text=self.text.take(rows), lines=self.lines[rows])

    def matching(self, pattern: str) -> Mask:
        return np.asarray(pc.match_substring_regex(self.text, pattern))

    def refusal(self, rows: Mask, problem: str) -> InputError:
        """The error for the first of `rows`, naming the file, the line and the value."""
        row = int(rows.argmax())
        return InputError(f"{self.file}, line {self.lines[row]}: {self.text[row].as_py()[:60]!r} {problem}")


def distinct(text: pa.StringArray) -> tuple[list[str], NDArray[np.int32]]:
    """The different texts in order of appearance, and each row's place among them."""
    encoded = text.dictionary_encode()
    return encoded.dictionary.to_pylist(), np.asarray(encoded.indices)


def rough_numbers(text: pa.StringArray) -> NDArray[np.float64]:
    """The number that each cell starts with, or NaN. Enough to judge a column by, not to read it."""
    found = pc.extract_regex(text, r"^(?P<number>-?\d{1,18}(?:[.,]\d{1,18})?)(?:$|[^-\d:/.,])")
    return np.asarray(pc.replace_substring(pc.struct_field(found, "number"), ",", ".").cast(pa.float64()))


def one_spelling(names: pa.StringArray) -> pa.StringArray:
    """Names that differ only in case, Unicode form or a full stop, all in their commonest spelling."""
    spellings, places = distinct(names)
    keys = [unicodedata.normalize("NFKC", name).casefold().rstrip(".") for name in spellings]
    commonest = {keys[at]: spellings[at] for at in np.argsort(np.bincount(places), kind="stable")}
    return pa.array([commonest[key] for key in keys], pa.string()).take(places)
