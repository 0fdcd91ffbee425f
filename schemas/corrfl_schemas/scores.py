"""Running totals, for the monitor, and what the trainer tells the referee in a replay.

A report replaces the one before it under the same key unless its `time` is older, so losing or repeating
one changes nothing.
"""

from typing import Annotated, Literal

from pydantic import Field

from corrfl_schemas.control import Roster
from corrfl_schemas.data import Horizon
from corrfl_schemas.fields import Count, Minute, Minutes, Name, Number, Part, Ppm, Seconds, Share, Versioned
from corrfl_schemas.limits import MAX_NODES

MAX_FAILED_ROOMS = 100
MAX_FAULT_CHARS = 1000


class Errors(Part):
    """Absolute errors, summed over the same scored forecasts."""

    forecasts: Count
    sums_ppm: dict[str, Annotated[Number, Field(ge=0)]]
    """By model. `last_value` is always among them."""

    @property
    def mae_ppm(self) -> dict[str, float]:
        return {model: total / self.forecasts for model, total in self.sums_ppm.items() if self.forecasts}


class Timing(Part):
    """What has been wrong with a sender's stamps. It is forgotten after an hour without either fault."""

    ahead_min: Minutes
    """How far its clock last ran ahead of the broker's."""
    late: Count
    """What it has sent for minutes that were already closed, and so was not used."""


class GroupReport(Versioned):
    """From a worker. Its model is `live`."""

    kind: Literal["group"] = "group"
    room: Name
    group: Name
    time: Minute
    readings: Count
    late_readings: Count
    """Those that came after their minute was closed, or were not its first."""
    errors: Errors
    forecast_ppm: Ppm | None
    """The mean of the nodes' forecasts in the last closed minute."""
    heartbeats: Count
    heartbeat_bytes: Count
    mistimed: dict[Name, Timing] = Field(default_factory=dict, max_length=MAX_NODES)
    """By node, only those with a fault."""


class CombinerReport(Versioned):
    """From the maker of the room forecast. Its model is `room`."""

    kind: Literal["room"] = "room"
    room: Name
    time: Minute
    horizon_min: Horizon
    errors: Errors
    labels_up: bool
    co2_ppm: Ppm | None
    forecast_ppm: Ppm | None
    late_labels: Count = 0
    """Those that came after their minute was closed, or were not its first."""
    mistimed: Timing | None = None
    """Of the labels, if they have a fault."""


class Outage(Part):
    group: Name
    start: Minute
    """The first minute without readings."""
    end: Minute | None = None
    rebuilt_models: Count = 0
    frozen_models: Count = 0
    """Those of them that were only the frozen weights."""
    corrfl_share: Share = 0
    """The mean over its rebuilt models."""
    coverage: Share = 0
    """As rehearsed when it began."""
    bytes: Count = 0
    """All of the room's weights, up and down, while it lasted."""


class GroupStatus(Part):
    state: Literal["waiting", "up", "missing"]
    uplink_bytes: Count
    """Keys and values of the records."""
    uplink_weights: Count
    downlink_bytes: Count
    rebuilt_models: Count
    coverage: Share
    corrfl_share: Share
    fallback: str | None
    """During an outage, why the frozen weights are published."""
    outage: Outage | None = None
    """The one under way."""


class TrainerReport(Versioned):
    kind: Literal["trainer"] = "trainer"
    room: Name
    time: Minute
    roster: Roster
    groups: dict[Name, GroupStatus]
    losses: dict[str, Number]
    correlations: dict[str, Number]
    device: str
    warmup_left_min: Minutes = 0
    rebuilds: bool = True
    """False where there is no autoencoder, as in `corrfl run`."""


class OutageReport(Versioned):
    """From the referee: what each model would have forecast on the silent nodes."""

    kind: Literal["outage"] = "outage"
    room: Name
    time: Minute
    outage: Outage
    errors: Errors
    forecasts_ppm: dict[str, Ppm]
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
    partition: Count
    sent_at_s: Seconds
    lag_records: Count
    step_s: Seconds
    """The slowest batch since the last report, from fetched to committed."""
    delay_s: Seconds
    """The longest time since the last report from a record's arrival at the broker to its commit here."""
    dead_letters: Count
    lost_inputs: Count = 0
    """How often records that it had yet to read were gone: expired, or deleted with their topic."""
    rebuild_s: Seconds | None = None
    """From noticing the latest outage to committing its first rebuilt model."""
    failed_rooms: tuple[Name, ...] = Field((), max_length=MAX_FAILED_ROOMS)
    """The first of those whose code has raised, and which have yet to recover."""
    fault: str | None = Field(None, max_length=MAX_FAULT_CHARS)
    """What trying again has not cured. Such a report tells nothing else, and is repeated while it holds."""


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
    co2: dict[str, list[Ppm]]


Report = GroupReport | CombinerReport | TrainerReport | OutageReport | RefereeReport | ServiceReport


MAX_PAUSES = 8


class Pause(Part):
    """Minutes in which a running producer sends no readings."""

    start: Minute
    end: Minute
    cut: Name | None
    """The group, or `co2`, whose outage was ordered. Null for a gap in the recording."""


class ProducerReport(Versioned):
    """From one producer, about one room."""

    kind: Literal["producer"] = "producer"
    room: Name
    source: Name
    """A group, or `labels`."""
    time: Minute
    """How far it has played."""
    pauses: tuple[Pause, ...] = Field(max_length=MAX_PAUSES)
    """The latest that have begun."""
    every_s: Seconds
    """How often it reports."""
    command: Annotated[str, Field(max_length=4000)]
    """What starts it again."""
