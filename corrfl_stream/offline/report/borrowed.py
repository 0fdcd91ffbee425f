"""The rooms without a CO₂ sensor: what they were told, and how far that can be trusted in this building."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from corrfl_producers.room import Room
from corrfl_schemas.outlook import OutlookReport, Outlooks
from corrfl_stream.offline.borrowing import borrowed_rises
from corrfl_stream.offline.outlooks import outlooks_of
from corrfl_stream.offline.page import local_time
from corrfl_stream.settings.outlook import Ventilation


class BorrowingError(NamedTuple):
    rooms: int
    mae_ppm: float
    no_rise_ppm: float
    """The error of guessing that CO₂ stays at the room's floor."""
    in_band: float


@dataclass(frozen=True)
class Borrowed:
    table: pd.DataFrame
    error: BorrowingError | None
    """None where too few rooms have a CO₂ sensor to try it."""


def study_borrowing(rooms: Sequence[Room], ventilation: Ventilation) -> Borrowed | None:
    if all(room.has_co2 for room in rooms):
        return None
    made = outlooks_of(rooms, ventilation)
    choices, bare = ventilation.choices(rooms), [room.name for room in rooms if not room.has_co2]
    table = pd.DataFrame(_row(*made[name], choices.of(name).zone) for name in bare)
    tried = borrowed_rises([room for room in rooms if room.has_co2], ventilation).dropna()
    if tried.empty:
        return Borrowed(table, None)
    rise = tried["rise"]
    error = BorrowingError(
        tried["room"].nunique(),
        float((tried["estimate"] - rise).abs().mean()),
        float(rise.abs().mean()),
        float(rise.between(tried["low"], tried["high"]).mean()),
    )
    return Borrowed(table, error)


def _row(outlooks: Outlooks, report: OutlookReport, zone: str | None) -> dict[str, str]:
    ppm = outlooks.ahead[:, 0]
    known = ~np.isnan(ppm[:, 0])
    co2, low, high = ppm[row := np.nan_to_num(ppm[:, 0]).argmax()]
    highest = f"about {co2:,.0f} ppm ({low:,.0f} to {high:,.0f}) on {local_time(outlooks.minutes[row], zone)}"
    return {
        "room": outlooks.room + " (simulated)" * outlooks.simulated,
        "estimated": f"{known.mean():.0%} of the time",
        "from": ", ".join(report.cues),
        "highest estimate": highest if known.any() else "",
        "ventilated while estimated": f"{outlooks.ventilate[known].mean():.0%}" if known.any() else "",
    }
