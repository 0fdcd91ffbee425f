"""Every forecast of a run, as the rows of `--forecasts`."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from corrfl_schemas.blocks import Forecasts, RoomForecasts
from corrfl_schemas.scores import Trace
from corrfl_stream.reporting.spreadsheet import iso_times, to_csv

COLUMNS = ["room", "node", "made_at", "model", "co2"]


class ForecastLog:
    def __init__(self) -> None:
        self._runs: dict[tuple[str, str, str], list[tuple[Any, Any]]] = {}

    def note(self, message: object) -> None:
        if isinstance(message, Forecasts):
            for node, co2 in zip(message.nodes, message.co2.T, strict=True):
                made = ~np.isnan(co2)
                self._add(message.room, node, "live", message.minutes[made], co2[made])
        elif isinstance(message, RoomForecasts):
            self._add(message.room, "", "room", message.minutes, message.co2)
        elif isinstance(message, Trace):
            # Peer delta is only a part of the blend.
            for model in message.co2.keys() - {"peer_delta"}:
                self._add(message.room, message.node, model, message.times, message.co2[model])

    def _add(self, room: str, node: str, model: str, minutes: Any, co2: Any) -> None:
        self._runs.setdefault((room, node, model), []).append((minutes, co2))

    def frame(self, of_rooms: bool = False) -> pd.DataFrame:
        """The nodes' forecasts, or the rooms'."""
        frames = []
        for (room, node, model), runs in self._runs.items():
            if (model == "room") == of_rooms:
                minutes, co2 = (np.concatenate(column) for column in zip(*runs, strict=True))
                made_at = pd.to_datetime(minutes * 60, unit="s", utc=True)
                frames.append(
                    pd.DataFrame(dict(zip(COLUMNS, (room, node, made_at, model, co2), strict=True)))
                )
        if not frames:
            return pd.DataFrame(columns=COLUMNS).astype({"made_at": "datetime64[s, UTC]", "co2": float})
        return pd.concat(frames).sort_values(COLUMNS[:4], ignore_index=True)

    def write(self, path: Path) -> None:
        frame = self.frame()
        frame["made_at"] = iso_times(frame["made_at"])
        path.write_bytes(to_csv(frame))
