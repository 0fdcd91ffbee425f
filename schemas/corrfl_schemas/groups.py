"""How groups get their names."""

from collections.abc import Iterable, Mapping

Channels = tuple[str, ...]


def name_groups(channel_sets: Iterable[Channels], named: Mapping[Channels, str]) -> dict[Channels, str]:
    """Name each sorted channel set m1, m2, …, keeping the names already given.

    The order is by falling channel count, then by channel names, with those that measure CO₂ last.
    """
    names = dict(named)
    for channels in sorted(set(channel_sets) - set(named), key=lambda c: ("co2" in c, -len(c), c)):
        names[channels] = f"m{len(names) + 1}"
    return names
