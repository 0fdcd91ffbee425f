"""A room's history, in the one form that every reader returns."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from corrfl_schemas.control import name_groups


@dataclass(frozen=True, eq=False)
class Series:
    """One node's readings, at most one a minute."""

    name: str
    channels: tuple[str, ...]
    """The channels' names, sorted."""
    minutes: NDArray[np.int64]
    """(n,) minutes since 1970 in UTC, strictly rising."""
    values: NDArray[np.float64]
    """(n, channels), NaN where a channel was not reported. No row is all NaN."""
    interval_min: int = 1
    """The usual time between readings."""


NO_LABELS = Series("labels", ("co2",), np.empty(0, np.int64), np.empty((0, 1)))


@dataclass(frozen=True, eq=False)
class Room:
    name: str
    nodes: tuple[Series, ...]
    """Sorted by name."""
    labels: Series
    """The room's CO₂: one channel, named `co2`. It is NO_LABELS in a room without a CO₂ sensor."""
    simulated: bool = False
    timezone: str | None = None
    """The room's IANA zone, where the user, the layout or a header named one."""
    zone_assumed: bool = False
    """Its stamps had no zone and none was given, so `minutes` are its wall clock's, taken as UTC."""

    @property
    def groups(self) -> dict[str, tuple[Series, ...]]:
        names = name_groups((node.channels for node in self.nodes), {})
        return {
            name: tuple(n for n in self.nodes if n.channels == channels) for channels, name in names.items()
        }

    @property
    def has_co2(self) -> bool:
        return bool(len(self.labels.minutes))

    @property
    def start(self) -> int:
        return min(int(series.minutes[0]) for series in (*self.nodes, self.labels) if len(series.minutes))

    @property
    def end(self) -> int:
        """The minute after the last reading."""
        return (
            max(int(series.minutes[-1]) for series in (*self.nodes, self.labels) if len(series.minutes)) + 1
        )

    def from_first_label(self) -> "Room":
        """Drop the readings from before the first label, on which nothing can be learned."""
        if not self.has_co2:
            return self
        later = ((node, node.minutes >= self.labels.minutes[0]) for node in self.nodes)
        nodes = [
            replace(n, minutes=n.minutes[kept], values=n.values[kept]) for n, kept in later if kept.any()
        ]
        return replace(self, nodes=tuple(nodes))
