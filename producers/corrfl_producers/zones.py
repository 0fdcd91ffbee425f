"""Time zones by name, in whatever letter case."""

from functools import cache
from zoneinfo import available_timezones


@cache
def _by_lower_case() -> dict[str, str]:
    return {zone.lower(): zone for zone in available_timezones()}


def zone_name(typed: str) -> str | None:
    """As the zone database spells it, if it has it."""
    return _by_lower_case().get(typed.lower())
