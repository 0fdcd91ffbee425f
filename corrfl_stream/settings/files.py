"""How to read data from files."""

from pathlib import Path

from corrfl_producers.options import DateOrder, ReadOptions
from corrfl_stream.settings.section import Names, Section


class Files(Section):
    room: Names = ()
    """Only this room, or these, separated by commas."""
    timezone: str | None = None
    """The zone of stamps that name none, such as Europe/Helsinki."""
    label: str | None = None
    """The node whose CO₂ is the label, where a room has several."""
    date_order: DateOrder | None = None
    """What comes first in 01/02/24."""
    layout: Path | None = None
    """The corrected TOML file from `corrfl inspect`."""

    @property
    def options(self) -> ReadOptions:
        return ReadOptions(
            rooms=self.room,
            timezone=self.timezone,
            label=self.label,
            date_order=self.date_order,
            layout=self.layout,
        )
