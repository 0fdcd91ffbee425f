"""Running totals, for the monitor, and what the trainer tells the referee in a replay.

A report replaces the one before it under the same key unless its `time` is older, so losing or repeating
one changes nothing.
"""

from typing import Literal

from pydantic import Field

from corrfl_schemas.control import Roster
from corrfl_schemas.fields import Minute, Name, Part, Versioned


class Errors(Part):
    """Absolute errors, summed over the same scored forecasts."""

    forecasts: int
    sums_ppm: dict[str, float]
    """By model. `last_value` is always among them."""

    @property
    def mae_ppm(self) -> dict[str, float]:
        return {model: total / self.forecasts for model, total in self.sums_ppm.items() if self.forecasts}


class GroupReport(Versioned):
    """From a worker. Its model is `live`."""

    kind: Literal["group"] = "group"
    room: Name
    group: Name
    time: Minute
    readings: int
    late_readings: int
    """Those that came after their minute was closed, or were not its first."""
    errors: Errors
    forecast_ppm: float | None
    """The mean of the nodes' forecasts in the last closed minute."""
    heartbeats: int
    heartbeat_bytes: int


class RoomReport(Versioned):
    """From the maker of the room forecast. Its model is `room`."""

    kind: Literal["room"] = "room"
    room: Name
    time: Minute
    horizon_min: int
    errors: Errors
    labels_up: bool
    co2_ppm: float | None
    forecast_ppm: float | None


class GroupStatus(Part):
    state: Literal["waiting", "up", "missing"]
    uplink_bytes: int
    """Keys and values of the records."""
    uplink_weights: int
    downlink_bytes: int
    rebuilt_models: int
    coverage: float
    corrfl_share: float
    fallback: str | None
    """During an outage, why the frozen weights are published."""


class TrainerReport(Versioned):
    kind: Literal["trainer"] = "trainer"
    room: Name
    time: Minute
    roster: Roster
    groups: dict[Name, GroupStatus]
    losses: dict[str, float]
    correlations: dict[str, float]
    device: str


class Outage(Part):
    group: Name
    start: Minute
    """The first minute without readings."""
    end: Minute | None = None
    rebuilt_models: int = 0
    corrfl_share: float = 0
    """The mean over its rebuilt models."""
    coverage: float = 0
    """As rehearsed when it began."""
    bytes: int = 0
    """All of the room's weights, up and down, while it lasted."""


class OutageReport(Versioned):
    """From the referee: what each model would have forecast on the silent nodes."""

    kind: Literal["outage"] = "outage"
    room: Name
    time: Minute
    outage: Outage
    errors: Errors
    forecasts_ppm: dict[str, float]
    """Each model's newest forecast. Empty once the outage is over."""

    @property
    def improvement_pct(self) -> float | None:
        """The paper's IR: `published` against `frozen`."""
        sums = self.errors.sums_ppm
        return 100 * (1 - sums["published"] / sums["frozen"]) if sums.get("frozen") else None

    @property
    def mb_per_point(self) -> float | None:
        """The paper's PI, which exists only where there is an improvement."""
        gain = self.improvement_pct
        return self.outage.bytes / 1e6 / gain if gain is not None and gain > 0 else None


class RefereeReport(Versioned):
    kind: Literal["referee"] = "referee"
    room: Name
    time: Minute


class ServiceReport(Versioned):
    """From the run loop, about one partition."""

    kind: Literal["service"] = "service"
    service: str
    partition: int
    sent_at_s: float
    lag_records: int
    step_s: float
    """The slowest batch since the last report, from fetched to committed."""
    delay_s: float
    """The longest time since the last report from a record's arrival at the broker to its commit here."""
    dead_letters: int
    rebuild_s: float | None = None
    """From noticing the latest outage to committing its first rebuilt model."""


class Brief(Versioned):
    """From the trainer to the referee: it has told all that happened before `time`."""

    kind: Literal["brief"] = "brief"
    room: Name
    time: Minute
    outage: Outage | None = None
    models: dict[str, bytes] = Field(default_factory=dict)
    """Candidates made at `time`, as little-endian float32."""


class Trace(Versioned):
    """From the referee: a silent node's forecasts under each model."""

    kind: Literal["trace"] = "trace"
    room: Name
    node: Name
    times: list[Minute]
    co2: dict[str, list[float]]


Report = GroupReport | RoomReport | TrainerReport | OutageReport | RefereeReport | ServiceReport
