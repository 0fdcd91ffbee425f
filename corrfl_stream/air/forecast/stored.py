"""What is stored of a room's warnings."""

from typing import Annotated

from corrfl_stream.air.forecast import warner
from corrfl_stream.storage.arrays import Array, Layout
from corrfl_stream.storage.model import Json, Stored, without

COURSE = "minute, ppm, gap, 4 smoothed levels, 2 mean steps, then a ring of 64 minutes"
SAMPLE = "27 and 8 inputs, 4 changes, 4 spreads, minute of the week, step and excess"
TIMETABLE = ("rise", "share", "peak", "level", "weight of rise", "weight of share", "weight of the others")


class LearnedWarner(Stored, twin=warner.LearnedWarner):
    """A regression has the rows of its inputs' covariance, then a row of weights for each output."""

    change: Annotated[Array, Layout("float64", 27 + 4, 27)]
    spread: Annotated[Array, Layout("float64", 8 + 4, 8)]
    odds: Annotated[Array, Layout("float64", 5 + 1, 5)]
    edges: Annotated[Array, Layout("float64", ("15", "30", "60"), ("under", "over"))]
    timetable: Annotated[Array, Layout("float32", (7 + 2) * 48, TIMETABLE)]
    floor: Annotated[Array, Layout("float64", ("ppm",))]


class WarnerInFlight(Stored, twin=warner.WarnerInFlight):
    readings: Annotated[Array, Layout("float64", COURSE)]
    estimates: Annotated[Array, Layout("float64", COURSE)]
    samples: Annotated[Array, Layout("float64", 13, SAMPLE)]
    made_at: Annotated[Array, Layout("int64", 13)]

    @staticmethod
    def from_version_2(old: Json) -> Json:
        return without(old, "switch")


class Warner(Stored, twin=warner.Warner):
    learned: LearnedWarner
    flight: WarnerInFlight
