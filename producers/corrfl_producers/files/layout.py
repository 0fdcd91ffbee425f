"""The TOML file in which a user corrects what was understood of their files."""

import json
import tomllib
from datetime import date, datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from corrfl_producers.options import DateOrder
from corrfl_schemas.errors import InputError

LAYOUT_NAME = "corrfl.toml"


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid")


class SeriesLayout(_Section):
    """One column, or one device's quantity in a long table. What is unset is inferred."""

    room: str | None = None
    node: str | None = None
    channel: str | None = None
    unit: str | None = None
    """As the file has it."""
    use: bool | None = None


class FileLayout(_Section):
    use: bool = True
    time: str | None = None
    """The column."""
    timezone: str | None = None
    date_order: DateOrder | None = None
    first_date: date | None = None
    """Of the first row, where the file has only times of day."""
    decimal: Literal[".", ","] | None = None
    on_change: bool | None = None
    one_sensor: bool = False
    """Each series is one sensor's, though it has different values at one time."""
    room: str | None = None
    node: str | None = None
    series: dict[str, SeriesLayout] = {}

    def key_for(self, series: str) -> str | None:
        """Its entry: under its whole name, or without the room or the device that the name starts with."""
        return next((key for cut in range(3) if (key := series.split("/", cut)[-1]) in self.series), None)

    def said_of(self, series: str) -> SeriesLayout:
        key = self.key_for(series)
        return SeriesLayout() if key is None else self.series[key]


class RoomLayout(_Section):
    label: str | None = None
    start: datetime | date | None = None
    end: datetime | date | None = None
    """Readings from here on are left out. Both are in UTC unless they carry an offset."""


class Layout(_Section):
    version: Literal[1] = 1
    timezone: str | None = None
    date_order: DateOrder | None = None
    rooms: dict[str, RoomLayout] = {}
    files: dict[str, FileLayout] = {}
    """By path below the data folder."""


def section(file: str, series: str | None = None) -> str:
    """Where a file's or a series' settings go, for a refusal to name."""
    header = f"files.{json.dumps(file, ensure_ascii=False)}"
    header += "" if series is None else f".series.{json.dumps(series, ensure_ascii=False)}"
    return f"under [{header}] in {LAYOUT_NAME}"


def read_layout(file: Path) -> Layout:
    try:
        return Layout.model_validate(tomllib.loads(file.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise InputError(
            f"Cannot read {file}: {error.strerror}. `corrfl inspect --write` makes one."
        ) from error
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise InputError(f"{file}: {key}: {first['msg']}. Correct or remove that setting.") from error
    except ValueError as error:
        raise InputError(f"{file} is not TOML in UTF-8: {error}. Correct it there.") from error
