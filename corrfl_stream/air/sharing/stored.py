"""What a room stores of what it teaches other rooms, and of what it borrows from them."""

from typing import Annotated

from corrfl_stream.air.sharing import borrower
from corrfl_stream.storage.arrays import Array, Layout
from corrfl_stream.storage.model import Stored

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
