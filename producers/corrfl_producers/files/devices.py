"""Deciding, by their names, which of a table's series belong to which node."""

import re
from collections import Counter, defaultdict
from dataclasses import replace

from corrfl_producers.vocabulary import words
from corrfl_producers.vocabulary.headings import Heading, read_heading
from corrfl_producers.vocabulary.rivals import evidence
from corrfl_producers.vocabulary.words import EDGES, slug, without
from corrfl_schemas.limits import MAX_NAME_CHARS

NOT_A_DEVICE = (
    "its name is another reading's, with an unknown word. If it is a second sensor, set use = true for it in "
    "corrfl.toml"
)


def read_headings(names: list[tuple[str, str]], entities: bool, one_device: bool) -> list[Heading]:
    """Understand (name, unit) pairs together. Each heading's owner is its node, or empty for the file's own.

    `S1_Temp, S2_Temp` are two nodes, and `temp, scd30_co2` are one. The names of `entities` always start with
    their device's name. If the table says that all are of `one_device`, a chip's name does not make another.
    """
    alone = [read_heading(*name) for name in names]
    doubted = _versions_of_a_reading(alone, entities)
    rest = iter(_with_owners([n for at, n in enumerate(names) if at not in doubted], entities, one_device))
    return [replace(h, left_out=NOT_A_DEVICE) if at in doubted else next(rest) for at, h in enumerate(alone)]


def _versions_of_a_reading(headings: list[Heading], entities: bool) -> set[int]:
    """Find names such as `co2_xyz` beside `co2`, whose word is no place or sensor and is in no other name."""
    owners = Counter(owner for owner, _ in {(h.owner, h.channel) for h in headings if h.is_known})
    plain = {(h.owner, h.channel) for h in headings if h.is_known and not words.AVERAGED.search(h.stem)}
    doubted = set()
    for at, heading in enumerate(headings):
        if heading.is_known and heading.owner and owners[heading.owner] == 1:
            before, _, after = (without(part, words.AVERAGED) for part in words.find_quantity(heading.stem))
            # A word in front usually names a device. It is doubted only for CO₂, which may become the labels.
            if not after and heading.channel == "co2" and not entities:
                before, after = "", before
            named = any(pattern.search(after) for pattern in (words.SENSOR_NAME, words.PLAIN, *words.CHIPS))
            if (before, heading.channel) in plain and before != heading.owner and not named:
                doubted.add(at)
    return doubted


def _with_owners(names: list[tuple[str, str]], entities: bool, one_device: bool) -> list[Heading]:
    headings = _without_channel_numbers([read_heading(*name) for name in names], entities)
    if entities or one_device:
        headings = [_without_chip(heading, entities) for heading in headings]
    if not entities:
        headings = _without_plain_owners(headings)
    headings = _without_plain_endings(headings)
    known = [heading for heading in headings if heading.is_known]
    leading = {h.owner for h in known if h.owner and h.stem.startswith(h.owner)}
    owners = {heading.owner for heading in known}
    headings = [_owned_extreme(heading, owners) or _with_owner(heading, leading) for heading in headings]
    if entities or _names_several(headings, leading):
        return headings
    return [
        replace(owned if owned.is_known else read_heading(*name), owner="")
        for owned, name in zip(headings, names, strict=True)
    ]


def _without_channel_numbers(headings: list[Heading], entities: bool) -> list[Heading]:
    """`Ch1 Temp, Ch2 CO2` are one logger's inputs. If a number has several quantities, it is a device."""
    loggers = defaultdict(list)
    for at, heading in enumerate(headings):
        # A bare number counts only in front: co2_2 is a second sensor.
        bare = heading.owner.isdigit() and not heading.stem.startswith(heading.owner)
        if heading.is_known and words.CHANNEL_NUMBER.search(heading.owner) and not bare:
            loggers[without(heading.owner, words.CHANNEL_NUMBER)].append(at)
    merged = list(headings)
    for logger, inputs in loggers.items():
        pairs = {(headings[at].owner, headings[at].channel) for at in inputs}
        one_each = len(pairs) == len({number for number, _ in pairs})
        # `Sensor 1` and `K1` may be devices. They count as inputs only if no quantity comes twice.
        vague = any(re.search(r"(?<![a-z])(k|sensor|probe)[\W_]*\d", number) for number, _ in pairs)
        quantities = len({channel for _, channel in pairs})
        if one_each and quantities > 1 and not (vague and (entities or quantities < len(pairs))):
            for at in inputs:
                merged[at] = replace(headings[at], owner=logger)
    return merged


def _owned_extreme(heading: Heading, owners: set[str]) -> Heading | None:
    """Give `max_co2_desk` and `co2_desk_max` to the node that has `co2_desk`."""
    before, _, after = words.find_quantity(heading.stem)
    owner = without("_".join(filter(None, (before, after))), words.AVERAGED, words.EXTREME)
    if heading.is_known or heading.left_out or not heading.quantity or not owner or owner not in owners:
        return None
    channel = slug(without(heading.stem, words.any_word(re.escape(owner))))
    return replace(heading, channel=channel, owner=owner)


def _is_plain(owner: str) -> bool:
    return not without(owner, words.PLAIN)


def _without_chip(heading: Heading, needs_owner: bool) -> Heading:
    owner = without(heading.owner, *words.CHIPS)
    return replace(heading, owner=owner) if owner or not needs_owner else heading


def _without_plain_owners(headings: list[Heading]) -> list[Heading]:
    """`indoor_co2` and `air_temperature` are one device's, unless such words alone tell two sensors apart."""
    equals = defaultdict(set)
    for heading in headings:
        if heading.is_known and _is_plain(heading.owner):
            weight = evidence(heading)._replace(unqualified=True, unit_fit=0)
            rank = weight.momentary if heading.channel == "co2" else weight
            equals[heading.channel, rank].add(heading.owner)
    owners = set().union(*equals.values())
    rivalled = {channel for (channel, _), rivals in equals.items() if len(rivals) > 1}
    if len(owners) < 2 or "co2" in rivalled or (rivalled and "" not in owners):
        return headings
    return [replace(h, owner="") if h.is_known and _is_plain(h.owner) else h for h in headings]


def _without_plain_endings(headings: list[Heading]) -> list[Heading]:
    """`desk_air_temperature` is `desk`'s, if there is one, and `desk_air` shows no CO₂ of its own."""
    channels = defaultdict(set)
    for heading in headings:
        if heading.is_known:
            channels[heading.owner].add(heading.channel)
    shorter = {}
    for owner, own in channels.items():
        ending = max((m.start() for m in words.PLAIN.finditer(owner) if m.end() == len(owner)), default=0)
        device = owner[:ending].strip(EDGES)
        if device and device in channels and "co2" not in own and not own & channels[device]:
            shorter[owner] = device
    return [replace(heading, owner=shorter.get(heading.owner, heading.owner)) for heading in headings]


def _names_several(headings: list[Heading], leading: set[str]) -> bool:
    known = {(heading.owner, heading.channel) for heading in headings if heading.is_known}
    owners = {owner for owner, _ in known}
    if any(count > 1 for count in Counter(channel for _, channel in known).values()):
        return True
    # Without a quantity that comes twice, only a name in front of every column shows several nodes.
    return len(owners) > 1 and owners == leading and not any(map(_is_plain, owners - {"air"}))


def _with_owner(heading: Heading, owners: set[str]) -> Heading:
    """Give any other name to the node whose name it starts with, and read the rest of it again."""
    for cut in reversed(range(min(len(heading.stem), MAX_NAME_CHARS + 1))):
        if heading.stem[cut] in EDGES and (owner := heading.stem[:cut]) in owners:
            own = read_heading(heading.stem[cut:], heading.unit)
            # In co2_monitor_power, the only quantity is part of the device's name.
            if heading.is_known and (own.quantity or not own.stem.strip("0123456789")):
                break
            channel = slug(own.stem) if own.owner and not own.left_out else own.channel
            return replace(own, channel=channel, owner=owner)
    return heading
