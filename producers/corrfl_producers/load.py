"""From a folder or a file to rooms."""

from pathlib import Path

import numpy as np
import pandas as pd

from corrfl_producers.labels import choose_labels
from corrfl_producers.minutes import to_series
from corrfl_producers.options import ReadOptions
from corrfl_producers.room import Room, Series
from corrfl_producers.simulator import MARKER
from corrfl_schemas.errors import InputError


def load_rooms(path: Path, options: ReadOptions = ReadOptions()) -> list[Room]:  # noqa: B008
    """Read a room folder, a folder of rooms, the Finland dataset or a single file."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a folder of CSV files, or one file.")
    files = [path] if path.is_file() else sorted(path.rglob("*.csv"))
    rooms = []
    for folder in sorted({file.parent for file in files}):
        name = folder.resolve().name
        if options.rooms and name not in options.rooms:
            continue
        nodes = tuple(sorted((_node(file) for file in files if file.parent == folder), key=lambda n: n.name))
        rooms.append(Room(name, nodes, choose_labels(name, nodes, options.label), (folder / MARKER).exists()))
    if not rooms:
        raise InputError(f"{path} holds no room. Give a folder of CSV files, or one file.")
    return rooms


def _node(file: Path) -> Series:
    table = pd.read_csv(file, engine="pyarrow").rename(columns={"pir_cnt": "pir"})
    if "devicetimestamp" in table:
        name, seconds = file.stem.split("_")[2], table.pop("devicetimestamp").to_numpy(np.int64)
        del table["nodeid"]
    else:
        stamps = pd.to_datetime(table.pop("timestamp"), utc=True)
        name, seconds = file.stem, stamps.dt.as_unit("s").astype("int64").to_numpy()
    return to_series(name, seconds, {column: table[column].to_numpy(np.float64) for column in table})
