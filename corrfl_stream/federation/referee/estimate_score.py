"""The scoring of the outlook while the CO₂ sensor's readings are withheld, however that came about."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from corrfl_schemas.messages import Message
from corrfl_schemas.outlook import BASES, EstimateReport, Outlooks
from corrfl_stream.arrays import Floats
from corrfl_stream.federation.referee.baselines import Baselines
from corrfl_stream.federation.referee.history import History
from corrfl_stream.roles.core.inbox import spread
from corrfl_stream.roles.core.scorecard import Scorecard


@dataclass
class SensorLoss:
    """From the first withheld reading until the outlook has one again."""

    start: int
    baselines: Baselines | None = None
    """None while the outlook is still `measured`. A loss that ends so is not reported."""
    unscored: Floats = field(default_factory=lambda: np.empty((0, 5)))
    """A row for each withheld reading: its minute, the reading, and the outlook's CO₂, low and high."""
    card: Scorecard = field(default_factory=Scorecard)
    in_band: int = 0
    withheld_ppm: float | None = None

    def add(self, history: History, rows: Floats, estimated: bool) -> None:
        self.unscored = np.concatenate((self.unscored, rows))
        if estimated and not self.baselines:
            known = history.trusted
            before = known.minutes.searchsorted(self.start)
            self.baselines = Baselines.of(history.zone, known.minutes[:before], known.co2[:before])
        if self.baselines and len(self.unscored):
            (minutes, truth, co2, low, high), self.unscored = self.unscored.T, np.empty((0, 5))
            self.card.add({"estimate": co2, **self.baselines.at(minutes.astype(np.int64))}, truth)
            self.in_band += int(np.count_nonzero((low <= truth) & (truth <= high)))
            self.withheld_ppm = float(truth[-1])

    def reports(self, room: str, time: int, end: int | None) -> list[Message]:
        report = EstimateReport(
            room=room,
            time=time,
            start=self.start,
            end=end,
            errors=self.card.errors,
            in_band=self.in_band,
            withheld_ppm=None if end else self.withheld_ppm,
        )
        return [report] if self.baselines else []


@dataclass
class EstimateScore:
    seen: int | None = None
    """The first minute whose outlook has not come, once any has."""
    loss: SensorLoss | None = None
    ended: list[tuple[int, int]] = field(default_factory=list)
    """The start and end of losses that the rest of the referee has yet to pass."""

    def take(self, outlooks: Outlooks, history: History, out: list[Message]) -> None:
        minutes, known = outlooks.minutes, history.trusted
        start, self.seen = int(minutes.min()), max(self.seen or 0, int(minutes.max()) + 1)
        if not len(known.minutes):
            return
        truth = spread(known.minutes, known.co2, start, int(minutes.max()) + 1)[minutes - start]
        rows, read = np.column_stack((minutes, truth, outlooks.ahead[:, 0])), outlooks.age_min == 0
        # Before its first reading a room has no last one to hold.
        withheld = ~read & np.isfinite(rows).all(axis=1) & (minutes > known.minutes[0])
        at = 0
        while (at := at if self.loss else _next(withheld, at)) < len(minutes):
            self.loss, stop = self.loss or SensorLoss(int(minutes[at])), _next(read, at)
            estimated = bool((outlooks.basis[at:stop] != BASES.index("measured")).any())
            self.loss.add(history, rows[at:stop][withheld[at:stop]], estimated)
            if (at := stop) < len(minutes):
                end = int(minutes[stop])
                out += self.loss.reports(outlooks.room, end + 1, end)
                self.ended.append((self.loss.start, end))
                self.loss = None

    def covers(self, start: int, stop: int) -> NDArray[np.bool_]:
        """The minutes without labels. Ask in order of time."""
        self.ended = [span for span in self.ended if span[1] > start]
        lost = np.zeros(stop - start, np.bool_)
        for first, end in [*self.ended, *([(self.loss.start, stop)] if self.loss else [])]:
            lost[max(first - start, 0) : end - start] = True
        return lost

    def reports(self, room: str) -> list[Message]:
        return self.loss.reports(room, self.seen, None) if self.loss and self.seen else []


def _next(flags: NDArray[np.bool_], at: int) -> int:
    """The first place from `at` that is set, or the length."""
    return at + int(flags[at:].argmax()) if flags[at:].any() else len(flags)
