"""What is stored of the outlook."""

from typing import Annotated

from corrfl_schemas.control import Roster
from corrfl_schemas.outlook import Outlook
from corrfl_stream.air import learned
from corrfl_stream.air.estimate import cues, estimator
from corrfl_stream.roles.outlook import arrivals, pace, room
from corrfl_stream.state import sharing, warning
from corrfl_stream.state.arrays import Array, Layout
from corrfl_stream.state.core import Common, Inbox, Watermarks
from corrfl_stream.state.roles import RoleFormat
from corrfl_stream.state.stored import Stored
from corrfl_stream.state.trust import SensorWatch

CHANNELS = ("pir", "people", "light", "sound", "temperature", "humidity", "voc", "eco2", "co2")
CUES = ("motion", "people", "light", "sound", "temperature", "vapour", "voc", "eco2")
INPUTS = 1 + len(CUES) * 5 + 24
"""A constant; each cue's presence and four integrals; 12 knots of a weekday, and 12 of a weekend day."""
CASES = ("with sensors", "without")
LAGS = ("15", "45", "120", "300", "720", "1380")
GUESSES = ("hold", "usual", "linear", "root")
STATUS = ("review at", "fitted", "known", "sensor share", "interval", "smooth ppm", "floor ppm", "read at")


class LearnedEstimator(Stored, twin=estimator.LearnedEstimator):
    """`sums` holds the lower triangles, row by row, of the products of the inputs and the target."""

    totals: Annotated[Array, Layout("float64", ("minutes learned", "ppm a minute"))]
    sums: Annotated[Array, Layout("float64", ("linear", "root"), (INPUTS + 1) * (INPUTS + 2) // 2)]
    ranges: Annotated[Array, Layout("float64", ("least", "most"), INPUTS)]
    hours: Annotated[Array, Layout("float64", ("minutes", "sum of logs"), 168)]
    lows: Annotated[Array, Layout("float64", 28)]
    errors: Annotated[Array, Layout("float64", CASES, LAGS, ("quiet", "busy"), (*GUESSES, "count"))]
    misses: Annotated[Array, Layout("float64", CASES, LAGS, ("near the floor", "raised"), 24)]
    misses_ppm: Annotated[Array, Layout("float64", CASES, 24)]


class EstimatorInFlight(Stored, twin=estimator.EstimatorInFlight):
    status: Annotated[Array, Layout("float64", STATUS)]
    gaps: Annotated[Array, Layout("float64", 6)]
    traces: Annotated[Array, Layout("float64", CUES, ("integral", "weight"), ("5", "20", "60", "180"))]
    heard_at: Annotated[Array, Layout("float64", ("any node", "apart from the CO₂"), CUES)]
    anchors: Annotated[Array, Layout("float64", ("newest", "changed"), INPUTS + 4)]
    past: Annotated[Array, Layout("float64", 96, CASES, (*GUESSES, "minute", "reading"))]
    models: Annotated[
        Array, Layout("float64", (*CASES, "in use"), ("linear", "root", "mean", "least", "most"), INPUTS)
    ]
    rises: Annotated[Array, Layout("float64", ("rehearsed", "in use"), 168)]
    reviewed_min: float
    unexplained: tuple[float, float]
    apart: bool


class Estimator(Stored, twin=estimator.Estimator):
    learned: LearnedEstimator
    flight: EstimatorInFlight


class WeekClock(Stored, twin=learned.WeekClock):
    zone: str
    shift_min: int
    zone_assumed: bool


class LearnedOutlook(Stored, twin=learned.LearnedOutlook):
    estimator: LearnedEstimator
    warner: warning.LearnedWarner | None
    clock: WeekClock
    borrower: sharing.LearnedBorrower


class Arrivals(Stored, twin=arrivals.Arrivals):
    """A node's columns are CHANNELS."""

    inbox: Inbox
    newest: int
    late: tuple[int, Annotated[Array, Layout("float64", "columns")]] | None


class NodeCues(Stored, twin=cues.NodeCues):
    signals: Annotated[
        Array, Layout("float64", CHANNELS, ("value", "heard at", "pace", "baseline", "weight"))
    ]


class NodeInput(Stored, twin=arrivals.NodeInput):
    arrivals: Arrivals
    cues: NodeCues
    measures_co2: bool
    last_values: dict[str, float]


class ClockFollower(Stored, twin=pace.ClockFollower):
    behind_min: int
    since_s: float


class OutlookRoom(Stored, twin=room.OutlookRoom):
    roster: Roster
    watermarks: Watermarks
    estimator: Estimator
    warner: warning.Warner
    clock: WeekClock
    borrower: sharing.Borrower
    rounds: sharing.Rounds
    watch: SensorWatch
    labels: Arrivals
    devices: dict[str, NodeInput]
    pace: ClockFollower
    opened_s: float | None
    last_input: int
    latest: Outlook | None


FORMAT = RoleFormat(Common, OutlookRoom, LearnedOutlook)
