"""Deciding which of a table's series belong to which node."""

from collections import Counter, defaultdict
from dataclasses import replace
from itertools import count

from corrfl_producers.files.notes import Note, Notes
from corrfl_producers.files.tracks import FileTrack, agree
from corrfl_producers.vocabulary import words
from corrfl_producers.vocabulary.headings import Heading, read_heading
from corrfl_producers.vocabulary.rivals import Evidence, evidence
from corrfl_producers.vocabulary.words import EDGES, slug, without
from corrfl_schemas.limits import MAX_NAME_CHARS


def read_headings(names: list[tuple[str, str]], entities: bool, one_device: bool) -> list[Heading]:
    """Understand (name, unit) pairs together. Each heading's owner is its node, or empty for the file's own.

    `S1_Temp, S2_Temp` are two nodes, and `temp, scd30_co2` are one. The names of `entities` always start with
    their device's name. If the table says that all are of `one_device`, a chip's name does not make another.
    """
    headings = [read_heading(*name) for name in names]
    if entities or one_device:
        headings = [_without_chip(heading, entities) for heading in headings]
    if not entities:
        headings = _without_plain_owners(headings)
    headings = _without_plain_endings(headings)
    known = [heading for heading in headings if heading.is_known]
    leading = {h.owner for h in known if h.owner and h.stem.startswith(h.owner)}
    headings = [_with_owner(heading, leading) for heading in headings]
    if entities or _names_several(headings, leading):
        return headings
    return [
        replace(owned if owned.is_known else read_heading(*name), owner="")
        for owned, name in zip(headings, names, strict=True)
    ]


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
            equals[
                heading.channel,
                heading.channel == "co2" or evidence(heading)._replace(unqualified=True, unit_fit=0),
            ].add(heading.owner)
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
        places.sort(key=lambda at: _rank(tracks[at], 2 * len(seconds[at]) >= most), reverse=True)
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


def _rank(track: FileTrack, well_filled: bool) -> tuple[bool, bool, bool, Evidence]:
    return track.asked_for, track.evidence.plausible, well_filled, track.evidence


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
