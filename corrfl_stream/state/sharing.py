"""What is stored of the sharing: by each room, and by the sharer."""

from typing import Annotated

from corrfl_schemas.sharing import Replayed, SharedWeights
from corrfl_stream.air.sharing import borrower
from corrfl_stream.roles.sharing import pool, rounds
from corrfl_stream.state.arrays import Array, Layout
from corrfl_stream.state.core import Common
from corrfl_stream.state.roles import RoleFormat
from corrfl_stream.state.stored import Stored

SIGNS = ("presence", "light", "sound", "warmth")
FITS = (
    "presence, light, sound",
    "presence, light",
    "presence, sound",
    "presence",
    "light, sound",
    "light",
    "sound",
    "warmth",
)
HALF_LIVES = ("5", "20", "60", "180")
COLUMNS = 3 * len(HALF_LIVES) + 2
"""Four weights for each of up to three signs, the rise of an empty room, and the usual miss."""
Table = Annotated[Array, Layout("float64", FITS, COLUMNS)]


class LearnedBorrower(Stored, twin=borrower.LearnedBorrower):
    """`sums` holds the lower triangles, row by row, of the products of the inputs, a constant and CO₂."""

    sums: Annotated[Array, Layout("float64", FITS, COLUMNS * (COLUMNS + 1) // 2)]
    spans: Annotated[Array, Layout("float64", ("light", "sound"), ("lowest", "highest"))]
    seen_min: Annotated[Array, Layout("float64", 1)]
    shared: Table
    teachers: int


class BorrowerInFlight(Stored, twin=borrower.BorrowerInFlight):
    traces: Annotated[Array, Layout("float64", SIGNS, ("integral", "weight"), HALF_LIVES)]
    heard_at: Annotated[Array, Layout("float64", SIGNS)]
    reading: Annotated[Array, Layout("float64", ("minute", "ppm"))]
    traces_then: Annotated[Array, Layout("float64", SIGNS, HALF_LIVES)]


class Borrower(Stored, twin=borrower.Borrower):
    learned: LearnedBorrower
    flight: BorrowerInFlight


class Rounds(Stored, twin=rounds.Rounds):
    next_at: int
    answer: SharedWeights | None
    awaited_at: int | None
    waiting_since_s: float | None
    gave_up: bool


class Member(Stored, twin=pool.Member):
    time: int
    asks: bool
    replayed: Replayed | None
    unanswered: bool
    tables: list[tuple[int, Table | None]]


class Pool(Stored, twin=pool.Pool):
    members: dict[str, Member]


class Sharer(Common):
    pools: dict[str, Pool]


FORMAT = RoleFormat(Sharer, Stored)
