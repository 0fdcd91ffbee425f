"""How groups get their names."""

from collections.abc import Iterable, Mapping
from itertools import count

Channels = tuple[str, ...]


def name_groups(
    channel_sets: Iterable[Channels], named: Mapping[Channels, str], names_used: int = 0
) -> dict[Channels, str]:
    """Name each sorted channel set m1, m2, …, keeping the names already given and skipping those used.

    The order is by falling channel count, then by channel names, with those that measure CO₂ last.
    """
    names, numbers = dict(named), count(max(names_used, len(named)) + 1)
    for channels in sorted(set(channel_sets) - set(named), key=lambda c: ("co2" in c, -len(c), c)):
        names[channels] = f"m{next(numbers)}"
    return names
