"""What the loss of some devices' uplink costs while the room's CO₂ still comes through: the paper's case."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from corrfl_producers.room import Room, Series
from corrfl_schemas.control import OutageOrder
from corrfl_schemas.sensing import WEEK_MIN
from corrfl_stream.offline.report.sensors import covered_min

TRIED_MIN = WEEK_MIN
"""Each kind of device takes a backtest of its own, so only this much of the newest readings is played."""
STARTS = (0.3, 0.7)
SHARE = 0.2
"""The outages' starts and length, as fractions of a room's readings, so that none falls into a gap."""


@dataclass(frozen=True)
class UplinkLoss:
    devices: tuple[str, ...]
    channels: tuple[str, ...]
    room_ppm: float
    """The error added to the room forecast."""
    frozen_ppm: float
    rebuilt_ppm: float
    """The error added to the cut-off devices' own forecasts, with a frozen and with a rebuilt model."""


def newest_part(room: Room) -> Room:
    labels = room.labels
    count = int(np.count_nonzero(covered_min(room)[::-1].cumsum() <= TRIED_MIN))
    first, last = labels.minutes[[-count, -1]]

    def cut(series: Series) -> Series:
        kept = (series.minutes >= first) & (series.minutes <= last)
        return replace(series, minutes=series.minutes[kept], values=series.values[kept])

    nodes = tuple(node for node in map(cut, room.nodes) if len(node.minutes))
    return replace(room, nodes=nodes, labels=cut(labels))


def orders(room: Room, group: str) -> list[OutageOrder]:
    minutes = room.labels.minutes
    count = int(len(minutes) * SHARE)
    firsts = [int(len(minutes) * share) for share in STARTS]
    return [
        OutageOrder(room=room.name, group=group, start=int(minutes[first]), end=int(minutes[first + count]))
        for first in firsts
        if count
    ]


def cost(
    room: Room,
    group: str,
    errors: "pd.Series[float]",
    without: "pd.Series[float]",
    outages: list[dict[str, Any]],
) -> UplinkLoss | None:
    """Compare the room forecast's errors by minute with the group and without, and the summary's outages.

    It returns None if the group had nothing to lose at those times.
    """
    added = (without - errors).dropna()
    during = np.zeros(len(added), bool)
    for order in orders(room, group):
        during |= (added.index >= order.start) & (added.index < order.end)
    outages = [outage for outage in outages if outage["group"] == group and outage["forecasts"]]
    if not outages or not during.any():
        return None
    counts = [outage["forecasts"] for outage in outages]
    frozen_ppm, rebuilt_ppm = (
        float(np.average([o["mae"][model] - o["mae"]["connected"] for o in outages], weights=counts))
        for model in ("frozen", "published")
    )
    nodes = room.groups[group]
    devices = tuple(node.name for node in nodes)
    return UplinkLoss(devices, nodes[0].channels, float(added[during].mean()), frozen_ppm, rebuilt_ppm)
