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
    """The settings of one column, or of one device's quantity in a long table. What is unset is inferred."""

    room: str | None = None
    node: str | None = None
    channel: str | None = None
    unit: str | None = None
    """The unit in the file, before conversion."""
    use: bool | None = None
    states: dict[str, float] = {}
    """The number that each of the device's own words stands for."""


class FileLayout(_Section):
    use: bool = True
    time: str | None = None
    """The name of the column of times."""
    timezone: str | None = None
    date_order: DateOrder | None = None
    first_date: date | None = None
    """The first row's date, if the file has only times of day."""
    decimal: Literal[".", ","] | None = None
    on_change: bool | None = None
    one_sensor: bool = False
    """Skip the checks that each series is a single sensor's."""
    faults: list[str] | None = None
    """The texts in a status column that void a reading, in place of the usual words."""
    room: str | None = None
    node: str | None = None
    series: dict[str, SeriesLayout] = {}

    def key_for(self, series: str) -> str | None:
        """Find a series' entry: under its whole name, or under that without its room or its device."""
        return next((key for cut in range(3) if (key := series.split("/", cut)[-1]) in self.series), None)

    def for_series(self, series: str) -> SeriesLayout:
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
    """The keys are paths below the data folder."""


def section(file: str, series: str | None = None) -> str:
    """Tell the user, in a refusal, where a file's or a series' settings go."""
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
