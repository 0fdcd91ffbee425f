"""Deciding which of a table's series belong to which node."""

import re
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import count

import numpy as np

from corrfl_producers.files.notes import Note, Notes
from corrfl_producers.files.tracks import FileTrack, agree
from corrfl_producers.vocabulary import words
from corrfl_producers.vocabulary.exclusions import RELAY_TEMPERATURE, is_relay, switches_power
from corrfl_producers.vocabulary.headings import Heading, read_heading
from corrfl_producers.vocabulary.rivals import Evidence, evidence
from corrfl_producers.vocabulary.words import EDGES, slug, without
from corrfl_schemas.limits import MAX_NAME_CHARS

NO_NUMBERS = "it holds no numbers"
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
            # A word in front usually names a device. Only for the labels' sake is that doubted too.
            if not after and heading.channel == "co2" and not entities:
                before, after = "", before
            named = any(pattern.search(after) for pattern in (words.SENSOR_NAME, words.PLAIN, *words.CHIPS))
            if (before, heading.channel) in plain and before != heading.owner and not named:
                doubted.add(at)
    return doubted


def _with_owners(names: list[tuple[str, str]], entities: bool, one_device: bool) -> list[Heading]:
    headings = _without_channel_numbers([read_heading(*name) for name in names])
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


def _without_channel_numbers(headings: list[Heading]) -> list[Heading]:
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
        if one_each and len({channel for _, channel in pairs}) > 1:
            for at in inputs:
                merged[at] = replace(headings[at], owner=logger)
    return merged


def _owned_extreme(heading: Heading, owners: set[str]) -> Heading | None:
    """Give `max_co2_desk` and `co2_desk_max` to the node that has `co2_desk`."""
    before, _, after = words.find_quantity(heading.stem)
    owner = without("_".join(filter(None, (before, after))), words.AVERAGED, words.EXTREME)
    if heading.is_known or heading.left_out or not heading.quantity or not owner or owner not in owners:
        return None
    return replace(
        heading, channel=slug(without(heading.stem, words.any_word(re.escape(owner)))), owner=owner
    )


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
            equals[heading.channel, weight.momentary if heading.channel == "co2" else weight].add(
                heading.owner
            )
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


def settle_rivals(tracks: list[FileTrack], notes: Notes) -> list[FileTrack]:
    """Where a node has several tracks for one channel, keep the best. Leave out or move each other one."""
    rivals = defaultdict(list)
    for at, track in enumerate(tracks):
        if not track.meaning.left_out:
            rivals[track.meaning.room, track.meaning.node, track.meaning.channel].append(at)
    settled, taken = list(tracks), set(rivals)
    for (room, node, channel), places in rivals.items():
        if len(places) == 1:
            continue
        seconds = {at: tracks[at].readings.seconds for at in places}
        most = max(map(len, seconds.values()))
        places.sort(key=lambda at: _rank(tracks[at], len(seconds[at]) / most), reverse=True)
        winner, numbers = tracks[places[0]], count(2)
        first_s, last_s = seconds[places[0]][[0, -1]]
        for at in places[1:]:
            rival = tracks[at]
            if seconds[at][0] > last_s or seconds[at][-1] < first_s:
                # One follows the other, as when a logger's column or unit is renamed.
                first_s, last_s = min(first_s, seconds[at][0]), max(last_s, seconds[at][-1])
            elif why := _why_left_out(rival, winner):
                settled[at] = rival.with_meaning(left_out=why)
            else:
                own = f"{node}_{rival.qualifier or next(numbers)}"
                while (room, own, channel) in taken:
                    own = f"{node}_{next(numbers)}"
                taken.add((room, own, channel))
                settled[at] = rival.with_meaning(node=own)
                what = f"{rival.meaning.key!r} differs from {winner.meaning.key!r}, so it is node {own}"
                notes.append(Note(rival.meaning.file, what))
    return settled


def without_means(tracks: list[FileTrack]) -> list[FileTrack]:
    """Leave out a mean whose reading is there at the same time, even in another file such as co2_avg.csv."""

    def place(track: FileTrack) -> tuple[str, str, str]:
        return track.meaning.room, without(track.meaning.node.lower(), words.AVERAGED), track.meaning.channel

    readings = defaultdict(list)
    for track in tracks:
        if not (track.meaning.left_out or track.is_mean):
            readings[place(track)].append(track.rows.seconds)

    def is_redundant(track: FileTrack) -> bool:
        own, kept = track.rows.seconds, track.meaning.left_out or track.asked_for or not track.is_mean
        return not kept and any(own[0] <= s[-1] and s[0] <= own[-1] for s in readings[place(track)])

    why = "it is a mean of readings that are here too"
    return [track.with_meaning(left_out=why) if is_redundant(track) else track for track in tracks]


def without_relay_heat(tracks: list[FileTrack]) -> list[FileTrack]:
    """Leave out the temperature of a node that is named as a relay, or that switches power and runs hot."""
    channels = defaultdict(list)
    for track in (track for track in tracks if track.meaning.left_out != NO_NUMBERS):
        channels[track.meaning.room, track.meaning.node].append(track.meaning.channel)

    def is_own_heat(track: FileTrack) -> bool:
        meaning, own = track.meaning, channels[track.meaning.room, track.meaning.node]
        if meaning.channel != "temperature" or meaning.left_out or track.asked_for:
            return False
        # Without a unit, a relay's 52 °C passes for 52 °F, which is 11 °C.
        hot = switches_power(own) and not 17 <= np.nanmedian(track.values) <= 28
        return hot or (is_relay(f"{meaning.node} {meaning.key}") and not {"co2", "humidity"} & set(own))

    return [t.with_meaning(left_out=RELAY_TEMPERATURE) if is_own_heat(t) else t for t in tracks]


def _rank(track: FileTrack, share: float) -> tuple[bool, bool, bool, bool, Evidence]:
    """`share` is its number of readings over the fullest rival's. Even a sparse reading outranks a mean."""
    evidence = track.evidence
    return track.asked_for, evidence.plausible, evidence.momentary and share >= 0.05, share >= 0.5, evidence


def _why_left_out(rival: FileTrack, winner: FileTrack) -> str:
    """Return why a rival is left out, or "" if it may be another sensor and so gets a node of its own."""
    channel, key = winner.meaning.channel, winner.meaning.key
    if rival.asked_for:
        return ""
    if agree(channel, winner.readings, rival.readings):
        return f"it repeats {key!r}"
    # A second CO₂ sensor can stand in for the first, so only another version of the first is left out.
    spare = (
        channel == "co2"
        and rival.evidence.plausible
        and rival.evidence.refinement == winner.evidence.refinement
        and rival.evidence.momentary == winner.evidence.momentary
    )
    return (
        ""
        if spare or rival.evidence == winner.evidence
        else f"{key!r} is the likelier {channel} of this node"
    )
