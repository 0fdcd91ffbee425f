"""All that passes between a site and the trainer. None of it has a field that could hold a reading.

Each site has a topic up and a topic down, as an ACL covers a topic and never a key. On those a room goes by
the site's own name for it. The relay adds the site's, so that a site can speak for no other.
"""

import hashlib
import re
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter

from corrfl_schemas.control import Roster
from corrfl_schemas.data import Horizon
from corrfl_schemas.fields import Count, Minute, Name, Part, Seconds, SiteName, Versioned
from corrfl_schemas.limits import MAX_GROUPS, MAX_NAME_CHARS, MAX_SITE_ROOMS, SITE_PATTERN
from corrfl_schemas.scores import Errors
from corrfl_schemas.sharing import RoomWeights, SharedWeights
from corrfl_schemas.weights import Kind, WeightsRecord

Trouble = Literal["disk", "clock", "mqtt", "software", "sensors", "settings"]


class SiteHeartbeat(Versioned):
    """Up, every minute."""

    kind: Literal["beat"] = "beat"
    troubles: tuple[Trouble, ...] = Field((), max_length=6)


class RoomList(Versioned):
    """Up: the site's rooms. Any other that the trainer has of it retires."""

    kind: Literal["rooms"] = "rooms"
    site: SiteName
    rooms: tuple[Name, ...] = Field(max_length=MAX_SITE_ROOMS)


class GroupRecord(Part):
    """A binary weights record, which does not say itself whose it is."""

    group: Name
    value: bytes

    @classmethod
    def of(cls, record: WeightsRecord) -> "GroupRecord":
        return cls(group=record.group, value=record.value)

    def parse(self, room: str, node: str, *kinds: Kind) -> WeightsRecord:
        """Raises ValueError unless it is whole, and of one of these kinds."""
        record = WeightsRecord.parse(f"{room}/{self.group}/{node}".encode(), self.value)
        if record.kind not in kinds:
            raise ValueError(f"a {record.kind.name} record does not belong here")
        return record


class DailyErrors(Versioned):
    """A room's totals from its start to midnight, UTC. Only with --upstream-weights."""

    kind: Literal["errors"] = "errors"
    room: Name
    time: Minute
    forecast: Errors
    """Of the room forecast."""
    groups: dict[Name, Errors] = Field(max_length=MAX_GROUPS)


class RoomUpdate(Versioned):
    """Up: what has changed in a room by `time`.

    Without --upstream-weights it has only a roster with no groups, and an `estimator` with no fits but in
    the site's first room, where they are the merge of all its rooms'.
    """

    kind: Literal["update"] = "update"
    room: Name
    start: Minute
    """Its roster's. A room that has started again has another."""
    time: Minute
    roster: Roster | None = None
    records: tuple[GroupRecord, ...] = Field((), max_length=3 * MAX_GROUPS)
    """Each group's FedAvg, and word that it is silent or back."""
    estimator: RoomWeights | None = None
    errors: DailyErrors | None = None


class RebuiltModel(Versioned):
    """Down: a key frame for a silent group."""

    kind: Literal["rebuilt"] = "rebuilt"
    room: Name
    start: Minute
    dispatched: Minute
    """The group's last weights that the trainer has. A site that has newer ones is better off with those."""
    record: GroupRecord
    fallback: str | None = Field(max_length=400)
    """Why it is only the frozen weights."""


class TrainerSettings(Versioned):
    """Down: those that a site must share with the trainer."""

    kind: Literal["settings"] = "settings"
    preset: Literal["default", "paper"]
    horizon: Horizon
    mdf: Count


class SiteReport(Versioned):
    """From the relay to the monitor, for each heartbeat."""

    kind: Literal["site"] = "site"
    site: SiteName
    heard_at_s: Seconds
    """By the broker's clock."""
    troubles: tuple[Trouble | Literal["messages"], ...] = Field(max_length=7)
    """`messages` says that the relay has refused one of the site's in the last hour."""


FromSite = RoomList | RoomUpdate
Up = SiteHeartbeat | FromSite
Down = TrainerSettings | RebuiltModel | SharedWeights
UP: TypeAdapter[Up] = TypeAdapter(Annotated[Up, Field(discriminator="kind")])
DOWN: TypeAdapter[Down] = TypeAdapter(Down)

TOPIC_PREFIX = "corrfl.site."
UP_TOPIC = rf"{re.escape(TOPIC_PREFIX)}({SITE_PATTERN})\.up"


def up_topic(site: str) -> str:
    return f"{TOPIC_PREFIX}{site}.up"


def down_topic(site: str) -> str:
    return f"{TOPIC_PREFIX}{site}.down"


def site_of(topic: str) -> str | None:
    """Whose topic up it is."""
    return match[1] if (match := re.fullmatch(UP_TOPIC, topic)) else None


def central_name(room: str, site: str) -> str:
    """Raises ValueError for a name that `short_name` did not give."""
    if len(name := f"{room}@{site}") > MAX_NAME_CHARS:
        raise ValueError(f"with its site's, a room's name has at most {MAX_NAME_CHARS} characters")
    return name


def short_name(room: str, site: str) -> str:
    """The room's own, unless that leaves no space for the site's."""
    space = MAX_NAME_CHARS - len(f"@{site}")
    if len(room) <= space:
        return room
    return f"{room[: space - 9]}~{hashlib.sha256(room.encode()).hexdigest()[:8]}"
