"""Every outlook of a run, as the rows of `--outlook`."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from corrfl_schemas.outlook import AHEAD_MIN, BASES, REASONS, Outlooks
from corrfl_stream.reporting.spreadsheet import iso_times, to_csv

COLUMNS = ["room", "made_at", "basis", "ahead_min", "co2", "low", "high", "risk", "ventilate", "reason"]


class OutlookLog:
    def __init__(self) -> None:
        self._runs: dict[str, list[Outlooks]] = defaultdict(list)

    def note(self, message: object) -> None:
        if isinstance(message, Outlooks):
            self._runs[message.room].append(message)

    def of(self, room: str) -> Outlooks:
        return Outlooks.joined(self._runs[room])

    def frame(self) -> pd.DataFrame:
        """A row for each entry of `ahead`, or one without figures where nothing is known."""
        frames = [_frame(self.of(room)) for room in sorted(self._runs)]
        if not frames:
            return pd.DataFrame(columns=COLUMNS).astype({"made_at": "datetime64[s, UTC]"})
        return pd.concat(frames, ignore_index=True)

    def write(self, path: Path) -> None:
        frame = self.frame()
        frame["made_at"] = iso_times(frame["made_at"])
        frame["ventilate"] = np.where(frame["ventilate"], "true", "false")
        path.write_bytes(to_csv(frame, "%g"))


def _frame(outlooks: Outlooks) -> pd.DataFrame:
    known = ~np.isnan(outlooks.ahead[:, :, 0])
    rows, places = np.nonzero(known | (np.arange(len(AHEAD_MIN)) == 0))
    columns = (
        outlooks.room,
        pd.to_datetime(outlooks.minutes[rows] * 60, unit="s", utc=True),
        np.array(BASES, object)[outlooks.basis[rows]],
        np.where(known[rows, places], np.array(AHEAD_MIN)[places], np.nan),
        *outlooks.ahead[rows, places].T,
        outlooks.risk[rows],
        outlooks.ventilate[rows],
        np.array([*REASONS, None], object)[outlooks.reason[rows]],
    )
    return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))
