"""Tables as CSV that is safe to open in a spreadsheet."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

_FORMULA = tuple("=+-@\t\r")


def to_csv(frame: pd.DataFrame, float_format: str | None = None) -> bytes:
    """With an apostrophe before any text that a spreadsheet would run as a formula."""
    inert = frame.rename(columns=_inert)
    for place, kind in enumerate(frame.dtypes):
        if not pd.api.types.is_numeric_dtype(kind) and not pd.api.types.is_datetime64_any_dtype(kind):
            inert.isetitem(place, frame.iloc[:, place].map(_inert).array)
    return inert.to_csv(index=False, float_format=float_format).encode()


def iso_times(times: "pd.Series[pd.Timestamp]") -> NDArray[np.str_]:
    return np.char.add(np.datetime_as_string(times.to_numpy("datetime64[s]")), "Z")


def _inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA) else value
