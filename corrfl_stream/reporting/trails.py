"""The newest points of a room's charts, packed so that a thousand rooms stay small."""

import math
import struct
from dataclasses import dataclass, field

MOST_POINTS = 720
_POINT = struct.Struct("<if")
"""Minute and value. NaN is a gap."""


@dataclass
class Trails:
    packed: dict[str, bytes] = field(default_factory=dict)
    """By name. That of a group's trail is `group/model`."""

    def extend(self, name: str, minute: int, value: float | None) -> None:
        """Only a later minute than the last is added."""
        trail = self.packed.get(name, b"")
        last_minute, last_value = _POINT.unpack(trail[-_POINT.size :]) if trail else (0, math.nan)
        if minute > last_minute and not (value is None and math.isnan(last_value)):
            point = _POINT.pack(minute, math.nan if value is None else value)
            self.packed[name] = trail[-(MOST_POINTS - 1) * _POINT.size :] + point

    def points(self, name: str) -> list[tuple[int, float]]:
        return list(_POINT.iter_unpack(self.packed.get(name, b"")))

    def forget_group(self, group: str) -> None:
        self.packed = {name: trail for name, trail in self.packed.items() if not name.startswith(f"{group}/")}
