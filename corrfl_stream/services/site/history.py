"""A room's last 30 days, a row a minute, in a file of fixed places: minute m has row m modulo their number.

New rows wait in memory for the room's next checkpoint. Until then the journal can make them again.
"""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from corrfl_schemas.outlook import Outlooks
from corrfl_stream.services.site.folder import changing_in_place
from corrfl_stream.services.site.stored import HISTORY_HEAD, HISTORY_ROW

KEPT_MIN = 30 * 1440
Rows = NDArray[np.void]


@dataclass
class RoomHistory:
    path: Path
    _unsaved: bytearray = field(default_factory=bytearray)

    def note(self, outlooks: Outlooks) -> None:
        rows = np.zeros(len(outlooks.minutes), HISTORY_ROW)
        rows["minute"], rows["basis"], rows["risk"] = outlooks.minutes, outlooks.basis, outlooks.risk
        rows["co2"], rows["low"], rows["high"] = np.nan_to_num(outlooks.ahead[:, 0]).clip(0, 2**16 - 1).T
        rows["threshold"], rows["ventilate"] = outlooks.threshold, outlooks.ventilate
        self._unsaved += rows.tobytes()
        del self._unsaved[: -KEPT_MIN * HISTORY_ROW.itemsize]

    def save(self) -> None:
        if not self._unsaved:
            return
        rows = np.frombuffer(bytes(self._unsaved), HISTORY_ROW)
        places = rows["minute"] % KEPT_MIN
        with changing_in_place(self.path) as file:
            if not os.fstat(file.fileno()).st_size:
                file.write(HISTORY_HEAD)
            for run in np.split(rows, np.flatnonzero(np.diff(places) != 1) + 1):
                file.seek(len(HISTORY_HEAD) + int(run["minute"][0]) % KEPT_MIN * HISTORY_ROW.itemsize)
                file.write(run.tobytes())
        self._unsaved.clear()

    def read(self, minute: int) -> Rows:
        """The rows of the 30 days up to that minute, in order."""
        ring, stored = np.zeros(KEPT_MIN, HISTORY_ROW), b""
        with suppress(OSError):
            stored = self.path.read_bytes()[len(HISTORY_HEAD) :]
        count = min(KEPT_MIN, len(stored) // HISTORY_ROW.itemsize)
        ring[:count] = np.frombuffer(stored, HISTORY_ROW, count)
        unsaved = np.frombuffer(bytes(self._unsaved), HISTORY_ROW)
        ring[unsaved["minute"] % KEPT_MIN] = unsaved
        # A place that is empty, damaged or left from an earlier round does not hold its own minute.
        minutes = np.arange(max(1, minute + 1 - KEPT_MIN), minute + 1)
        rows = ring[minutes % KEPT_MIN]
        return rows.compress(rows["minute"] == minutes)

    def forget(self) -> None:
        self._unsaved.clear()
        self.path.unlink(missing_ok=True)
