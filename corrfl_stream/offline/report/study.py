"""The measurements behind `backtest --report`: the room forecast with all sensors, and without each group."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from corrfl_producers.room import Room
from corrfl_schemas.blocks import RoomForecasts
from corrfl_schemas.control import OutageOrder
from corrfl_schemas.messages import Message
from corrfl_stream.learning.forecast.features import valid_labels
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.offline.backtest import Backtest
from corrfl_stream.offline.report.crossings import Warnings, judge
from corrfl_stream.settings.learning import Learning

OUTAGE_STARTS = (0.3, 0.7)
OUTAGE_SHARE = 0.2
"""Both are shares of a room's labels, not of its span, so that no outage falls into a gap in the data."""
LONGEST_OUTAGE_MIN = 3 * 1440
MARGIN_PPM = 50
"""How much lower the plain alarm is set that the forecast is held against."""
NODE_MODELS = ("connected", "published", "frozen", "last_value")


@dataclass
class Study:
    room: Room
    minutes: pd.DataFrame
    """By the minute it was made: `forecast`, `last_value`, and the `truth` one horizon later or NaN."""
    warnings: dict[str, Warnings]
    """Of the `forecast`, of `last_value`, and of last_value with the alarm set `lower`."""
    costs: dict[str, dict[str, float]] = field(default_factory=dict)
    """By group, MAE in ppm during its outages: of the room forecast, and of its own nodes by model."""

    @property
    def errors(self) -> pd.DataFrame:
        return _errors(self.minutes)


def study(
    rooms: Sequence[Room], learning: Learning, threshold_ppm: float, progress: Callable[[float], None]
) -> list[Study]:
    groups = sorted({name for room in rooms if len(room.groups) > 1 for name in room.groups})
    recipe, studies = learning.recipe, {}
    for done, group in enumerate([None, *groups]):
        affected = [room for room in rooms if not group or (group in room.groups and len(room.groups) > 1)]
        orders = [order for room in affected for order in _orders(room, group)] if group else []
        heard = _Heard()
        run = Backtest(affected, learning, orders, keep_forecasts=False)
        run.run(heard.note, lambda share: progress((done + share) / (len(groups) + 1)))  # noqa: B023
        for room in affected:
            minutes = _scored(room, heard.forecast(room.name), recipe)
            if not group:
                warnings = _warnings(room, minutes, threshold_ppm, recipe.horizon_min)
                studies[room.name] = Study(room, minutes, warnings)
            elif cost := _cost(studies[room.name], minutes, group, run):
                studies[room.name].costs[group] = cost
    return list(studies.values())


class _Heard:
    def __init__(self) -> None:
        self._blocks: dict[str, list[RoomForecasts]] = defaultdict(list)

    def note(self, message: Message) -> None:
        if isinstance(message, RoomForecasts):
            self._blocks[message.room].append(message)

    def forecast(self, room: str) -> "pd.Series[float]":
        parts = [pd.Series(block.co2, block.minutes) for block in self._blocks[room]]
        return pd.concat(parts) if parts else pd.Series(np.empty(0), np.empty(0, np.int64))


def _orders(room: Room, group: str) -> list[OutageOrder]:
    minutes = room.labels.minutes
    count = min(int(len(minutes) * OUTAGE_SHARE), LONGEST_OUTAGE_MIN // room.labels.interval_min)
    firsts = [int(len(minutes) * share) for share in OUTAGE_STARTS]
    return [
        OutageOrder(room=room.name, group=group, start=int(minutes[first]), end=int(minutes[first + count]))
        for first in firsts
    ]


def _scored(room: Room, forecast: "pd.Series[float]", recipe: Recipe) -> pd.DataFrame:
    labels = pd.Series(valid_labels(recipe, room.labels.values[:, 0]), room.labels.minutes).dropna()
    made = forecast.index
    return forecast.to_frame("forecast").assign(
        last_value=labels.reindex(made, method="ffill"),
        truth=labels.reindex(made + recipe.horizon_min).to_numpy(),
    )


def _errors(minutes: pd.DataFrame) -> pd.DataFrame:
    """Absolute, in ppm, on the minutes that every column can be scored on."""
    return minutes.drop(columns="truth").sub(minutes["truth"], axis=0).abs().dropna()


def _warnings(
    room: Room, minutes: pd.DataFrame, threshold_ppm: float, horizon_min: int
) -> dict[str, Warnings]:
    alarms = {
        "forecast": minutes["forecast"] >= threshold_ppm,
        "last_value": minutes["last_value"] >= threshold_ppm,
        "lower": minutes["last_value"] >= threshold_ppm - MARGIN_PPM,
    }
    return {
        name: judge(room.labels, threshold_ppm, minutes.index[on].to_numpy(np.int64), horizon_min)
        for name, on in alarms.items()
    }


def _cost(whole: Study, minutes: pd.DataFrame, group: str, run: Backtest) -> dict[str, float]:
    """Empty if the group had nothing to lose at those times."""
    outages = [o for o in run.summary["rooms"][whole.room.name]["outages"] if o["group"] == group]
    errors = _errors(whole.minutes.assign(without=minutes["forecast"]))
    during = np.zeros(len(errors), bool)
    for order in (order for order in run.orders if order.room == whole.room.name):
        during |= (errors.index >= order.start) & (errors.index < order.end)
    if not outages or not during.any():
        return {}
    counts = [outage["forecasts"] for outage in outages]
    nodes = {m: float(np.average([o["mae"][m] for o in outages], weights=counts)) for m in NODE_MODELS}
    return nodes | {f"room_{name}": float(mae) for name, mae in errors[during].mean().items()}
