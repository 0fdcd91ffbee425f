"""Every setting, declared once. Each is a flag, a `CORRFL_*` variable and a key of the TOML file."""

import difflib
import logging
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, ValidationError

from corrfl_producers.options import DateOrder, ReadOptions
from corrfl_producers.room import Room
from corrfl_schemas.control import OutageOrder
from corrfl_schemas.errors import InputError
from corrfl_schemas.fields import to_iso, to_minute
from corrfl_stream.learning.recipe import Recipe
from corrfl_stream.roles.links import Precision
from corrfl_stream.roles.timing import Timeouts

log = logging.getLogger(__name__)

BROKER_PORT = 19092
MONITOR_PORT = 9464
PAPER_CYCLE_MIN = 20_160
_UNIT_MIN = {"m": 1, "min": 1, "h": 60, "d": 1440, "w": 10_080, "": 1}


def to_minutes(duration: Any) -> Any:
    if not isinstance(duration, str):
        return duration
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *(min|[mhdw]?)", duration.strip().lower())
    if not match:
        raise ValueError("write a duration such as 30m, 6h or 3d")
    return round(float(match[1]) * _UNIT_MIN[match[2]])


def _to_speed(speed: Any) -> Any:
    if speed is None or str(speed).lower() == "max":
        return None
    if not re.fullmatch(r"\d+(\.\d+)?", str(speed)):
        raise ValueError("write a number of times real time, such as 3600, or max")
    return speed


def pairs(example: str) -> BeforeValidator:
    """For a setting that is a table in the file, and `a=1,b=2` as a flag."""

    def to_table(text: Any) -> Any:
        if not isinstance(text, str):
            return text
        parts = [pair.partition("=") for pair in text.split(",")]
        if not all(sign for _, sign, _ in parts):
            raise ValueError(f"write {example}")
        return {name.strip(): value.strip() for name, _, value in parts}

    return BeforeValidator(to_table)


def _to_names(names: Any) -> Any:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names


Duration = Annotated[int, BeforeValidator(to_minutes), Field(le=5_000_000)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Names = Annotated[tuple[str, ...], BeforeValidator(_to_names)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True, extra="forbid")


class Learning(Section):
    preset: Literal["default", "paper"] = "default"
    """The forecaster and autoencoder: ours, or those of the paper."""
    method: Literal["blend", "corrfl"] = "blend"
    """What is published for a missing group: CorrFL blended with peer delta, or CorrFL alone."""
    mdf: int = Field(5, ge=1, le=1000)
    """Batches of 8 minutes between dispatches of weights."""
    horizon: Duration = Field(5, ge=1, le=240)
    """How far ahead to forecast, in minutes."""
    cycle: Annotated[Duration, Field(ge=1)] | None = None
    """How often nodes take up their group's FedAvg, such as 12h. The preset has a default."""
    warmup: Annotated[Duration, Field(ge=0)] | None = None
    """How much data the trainer must see before it publishes anything but frozen weights, such as 1d."""
    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds the first weights."""
    encoding: Precision | None = None
    """How weights travel. By default 4bit, and exact with the paper preset."""

    @property
    def recipe(self) -> Recipe:
        cycle_min = self.cycle or (PAPER_CYCLE_MIN if self.preset == "paper" else Recipe.cycle_min)
        warmup_min = Recipe.warmup_min if self.warmup is None else self.warmup
        return Recipe(self.preset, self.method, self.mdf, self.horizon, cycle_min, warmup_min, self.seed)

    @property
    def precision(self) -> Precision:
        return self.encoding or ("exact" if self.preset == "paper" else "4bit")


class Files(Section):
    room: Names = ()
    """Only this room, or these, separated by commas."""
    timezone: str | None = None
    """The zone of stamps that name none, such as Europe/Helsinki."""
    label: str | None = None
    """The node whose CO₂ is the label, where a room has several."""
    date_order: DateOrder | None = None
    """What comes first in 01/02/2024."""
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


class Schedule(Section):
    outage: Names = ()
    """Withhold this group's readings for a while, or those of several, separated by commas."""
    outage_start: Names = ("25%",)
    """When, as a share of the room's history or a time in UTC. Several, separated by commas, repeat it."""
    outage_for: Duration = Field(3 * 1440, ge=1)
    """For how long, in the data's time, such as 6h. By default 3d."""

    def orders(self, rooms: list[Room]) -> list[OutageOrder]:
        if not self.outage and self.model_fields_set:
            raise InputError("--outage-start and --outage-for need the group too: add --outage m3.")
        groups = sorted({name for room in rooms for name in room.groups})
        if unknown := [name for name in self.outage if name not in groups]:
            raise InputError(f"--outage: there is no group {unknown[0]}. The groups are {', '.join(groups)}.")
        orders = [
            OutageOrder(room=room.name, group=name, start=start, end=start + self.outage_for)
            for room in rooms
            for start in (_start_in(room, text) for text in self.outage_start)
            for name in self.outage
            if name in room.groups and room.start - self.outage_for < start < room.end
        ]
        if self.outage and not orders:
            span = f"{rooms[0].name} runs from {to_iso(rooms[0].start)} to {to_iso(rooms[0].end)}"
            raise InputError(f"--outage-start lies outside the data: {span}.")
        _warn_of_empty(orders, {room.name: room for room in rooms})
        return orders


def _warn_of_empty(orders: list[OutageOrder], rooms: Mapping[str, Room]) -> None:
    def withholds(order: OutageOrder) -> bool:
        nodes = rooms[order.room].groups[order.group]
        return any(n.minutes.searchsorted(order.start) < n.minutes.searchsorted(order.end) for n in nodes)

    if empty := [order for order in orders if not withholds(order)]:
        first, more = empty[0], f" So do {len(empty) - 1} more." * (len(empty) > 1)
        log.warning(
            "%s: the outage of %s from %s falls in a gap of the data, and has nothing to score.%s "
            "Choose another --outage-start.",
            *(first.room, first.group, to_iso(first.start), more),
        )


def _start_in(room: Room, text: str) -> int:
    try:
        if text.endswith("%"):
            return room.start + round(float(text[:-1]) / 100 * (room.end - room.start))
        time = datetime.fromisoformat(text)
    except (ValueError, OverflowError):
        raise InputError(
            f"--outage-start {text}: write a share such as 25%, or a time such as 2019-03-01T12:00."
        ) from None
    return to_minute(time if time.tzinfo else time.replace(tzinfo=UTC))


class Pace(Section):
    speed: Annotated[Annotated[float, Field(gt=0, le=1e7)] | None, BeforeValidator(_to_speed)] = 7200
    """Times real time, or max. At 7200 a day takes 12 seconds."""


class Patience(Section):
    timeout: Seconds | None = None
    """Seconds unheard before a group is missing. By default three intervals ÷ speed, at least 3."""
    group_timeouts: Annotated[dict[str, Seconds], pairs("seconds by group, such as m1=600,m2=90")] = Field(
        default_factory=dict
    )
    """Other timeouts for some groups, such as m1=600,m2=90."""

    @property
    def timeouts(self) -> Timeouts:
        return Timeouts(self.timeout, self.group_timeouts)


class Kafka(Section):
    bootstrap: str = Field(f"127.0.0.1:{BROKER_PORT}", pattern=r"^[^\s,]+:\d{1,5}(,[^\s,]+:\d{1,5})*$")
    """Kafka's HOST:PORT, or several, separated by commas."""
    partitions: int = Field(1, ge=1, le=1000)
    """Of each topic, if they have to be created. At most this many copies of a service share the rooms."""
    connect_timeout: Seconds = 10
    """Seconds to wait for the broker at the start. Once running, a service waits for as long as it takes."""
    tls: bool = False
    """Connect with TLS. A CA file or a user name turns it on too."""
    tls_ca_file: Path | None = None
    """The authority that signed the broker's certificate, if the system does not trust it."""
    sasl_username: str | None = None
    """Log in with SASL/SCRAM as this user."""
    sasl_mechanism: Literal["SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    """The SCRAM variant."""
    sasl_password_file: Path | None = None
    """The file that holds the password. Or set CORRFL_SASL_PASSWORD."""
    sasl_password: SecretStr | None = None


class Serving(Section):
    http_host: str = "127.0.0.1"
    """The address to serve HTTP on."""
    http_port: int | None = Field(None, ge=1, le=65535)
    """The port for /healthz and /readyz. The monitor's is 9464 unless set; the others serve only if it is."""
    log_format: Literal["json", "text"] = "json"
    """Logs go to standard error."""


def split(values: Mapping[str, Any], *sections: type[Section]) -> list[Any]:
    """Each section, made of the values that are its own."""
    known = [name for section in sections for name in section.model_fields]
    for name in values.keys() - known:
        close = difflib.get_close_matches(name, known, n=1)
        raise InputError(f"There is no setting {name}." + (f" Did you mean {close[0]}?" if close else ""))
    try:
        return [
            section(**{k: v for k, v in values.items() if k in section.model_fields}) for section in sections
        ]
    except ValidationError as error:
        first = error.errors()[0]
        name, reason = str(first["loc"][0]), first["msg"].removeprefix("Value error, ")
        shown = "" if "password" in name else f" {values[name]}"
        if first["type"] == "string_pattern_mismatch":
            reason = "write HOST:PORT, such as 127.0.0.1:19092"
        raise InputError(f"--{name.replace('_', '-')}{shown}: {reason.rstrip('.')}.") from None


def flags(section: Section) -> list[str]:
    """The command-line flags that make this section again."""
    made = []
    for name in (name for name in type(section).model_fields if name in section.model_fields_set):
        match value := getattr(section, name):
            case dict():
                value = ",".join(f"{key}={item}" for key, item in value.items())
            case tuple():
                value = ",".join(value)
            case Path():
                value = value.resolve()
            case None:
                value = "max"
        made += [f"--{name.replace('_', '-')}", str(value)] if value != "" else []
    return made
