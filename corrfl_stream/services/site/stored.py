"""What a site stores in its folder, beside the roles' own parts."""

import math

import numpy as np

from corrfl_schemas.control import RetireOrder
from corrfl_schemas.fields import SiteName
from corrfl_schemas.liveness import Event
from corrfl_schemas.sharing import RoomWeights, SharedWeights
from corrfl_schemas.upstream import RebuiltModel
from corrfl_stream.roles.checkpoint import Versioned
from corrfl_stream.roles.warm_start import Recipe
from corrfl_stream.storage.model import Json, Stored
from corrfl_stream.trust.sensor import BARE_LABELS

HISTORY_ROW = np.dtype(
    [
        ("minute", "<i4"),
        ("co2", "<u2"),
        ("low", "<u2"),
        ("high", "<u2"),
        ("threshold", "<u2"),
        ("risk", "<f2"),
        ("basis", "u1"),
        ("ventilate", "?"),
    ]
)
"""A minute's outlook, for the page. `basis` is a place in `BASES`, and where it is `none` CO₂ is 0."""
HISTORY_HEAD = b"corrfl minutes 1"
"""As long as a row."""


class RoomInput(Stored):
    co2: dict[str, float]
    """By CO₂ sensor, the preferred first, what it measured: NaN if nothing, or OFFLINE."""
    readings: dict[str, dict[str, float]]
    """By node and channel. A node without values gives a progress mark."""
    orders: list[RetireOrder]
    events: list[Event]
    models: list[RebuiltModel]
    """From upstream."""
    shared: list[SharedWeights]
    """From upstream or the site's other rooms. The room takes them once the minute is closed."""

    @staticmethod
    def from_version_2(old: Json) -> Json:
        """That held the label which the gateway had chosen."""
        label = old["co2"]
        return old | {"co2": {} if label is None or math.isnan(label) else {BARE_LABELS: label}}


class Entry(Versioned):
    """One record of the journal."""

    minute: int
    closes: bool
    """False for orders that came in the course of `minute`."""
    rooms: dict[str, RoomInput]
    turning: list[str]
    """The rooms in which more happened than learning, so that a replay must pause here as the site did."""


class RoomHead(Versioned):
    """What a room's checkpoint says of itself."""

    room: str
    recipe: Recipe
    entry: int
    """The number of the last entry that it covers."""
    minute: int
    """The last that was closed."""
    now_s: float
    weights: RoomWeights | None
    """The last that it sent to teach the other rooms."""


class SavedListing(Versioned):
    nodes: dict[str, list[str]]
    retained: dict[str, list[str]]
    retired: list[str]


class SavedName(Versioned):
    site: SiteName


class SavedOrder(Versioned):
    order: RetireOrder
