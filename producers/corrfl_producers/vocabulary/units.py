"""Units: their spellings, and the conversion to ppm, °C, % and hPa."""

import re

import numpy as np
from numpy.typing import NDArray

UNIT = (
    r"(?:[°º?]|deg(?:rees)?[ _]?)[cf]|celsius|fahrenheit|kelvin|%[ ]?(?:r?h)?|pct|percent|fraction"
    r"|ppmv?|ppb|[hk] ?pa|pa|m?bar|mm ?hg|in ?hg|psi|lux|lx|db[ ]?\(?a?\)?|dbm"
    r"|(?:bq|[μµum]?g)/m\^?[3³]|pci/l|g/kg|k?g ?(?:co2 ?(?:eq?)?)?/[km]wh"
)
"""A pattern, to be matched without regard to case."""

CONVERSIONS: dict[str, dict[str, tuple[float, float]]] = {
    "co2": {"ppm": (1, 0), "ppb": (0.001, 0), "%": (10_000, 0)},
    "temperature": {"°C": (1, 0), "°F": (5 / 9, -160 / 9), "K": (1, -273.15)},
    "humidity": {"%": (1, 0), "fraction": (100, 0)},
    "pressure": {
        "hPa": (1, 0),
        "Pa": (0.01, 0),
        "kPa": (10, 0),
        "bar": (1000, 0),
        "mmHg": (1.33322387415, 0),
        "inHg": (33.8638866667, 0),
        "psi": (68.9475729, 0),
    },
}
"""The (factor, offset) from each unit to the quantity's canonical unit, which is listed first."""

ROOM_RANGES: dict[str, dict[str, tuple[float, float]]] = {
    "temperature": {"°C": (0, 45), "°F": (50, 110), "K": (260, 320)},
    "humidity": {"%": (1, 100), "fraction": (0, 1)},
    "pressure": {"hPa": (600, 1100), "Pa": (60_000, 110_000), "kPa": (60, 110), "inHg": (24, 32)},
}
"""The (low, high] that a room reads in each unit. The ranges do not overlap, so a value shows its unit."""

_SPELLINGS = {
    "°C": r"(°|º|\?|deg(rees)?[ _]?)?c|celsius",
    "°F": r"(°|º|\?|deg(rees)?[ _]?)?f|fahrenheit",
    "K": "k|kelvin",
    "%": "%[ ]?(r?h)?|pct|percent",
    "fraction": "0|fraction",
    "ppm": "ppmv?",
    "hPa": "h ?pa|mbar",
    "": "-",
}
_BY_LOWER_CASE = {unit.lower(): unit for units in CONVERSIONS.values() for unit in units}


def spelling(unit: str) -> str:
    """Return the spelling that CONVERSIONS uses for a unit. An unknown unit is returned as it is."""
    lower = unit.strip().lower()
    usual = (name for name, pattern in _SPELLINGS.items() if re.fullmatch(pattern, lower))
    return next(usual, _BY_LOWER_CASE.get(lower.replace(" ", ""), unit.strip()))


def fits(quantity: str, unit: str) -> bool:
    return not unit or quantity not in CONVERSIONS or unit in CONVERSIONS[quantity]


def canonical_unit(quantity: str) -> str:
    return next(iter(CONVERSIONS.get(quantity, [""])))


def convert(quantity: str, unit: str, values: NDArray[np.float64]) -> NDArray[np.float64]:
    factor, offset = CONVERSIONS.get(quantity, {}).get(unit, (1, 0))
    # Rounded, so that 0.46 becomes 46 and not 46.00000000000001.
    return values if (factor, offset) == (1, 0) else np.round(values * factor + offset, 6)
