"""Settling which of a table's series is a node's channel, where several could be."""

from collections import defaultdict
from itertools import count

from corrfl_producers.files.meaning.tracks import FileTrack
from corrfl_producers.files.notes import Note, Notes
from corrfl_producers.files.rooms.clashes import agree
from corrfl_producers.vocabulary.rivals import Evidence


def settle_rivals(tracks: list[FileTrack], notes: Notes) -> list[FileTrack]:
    """The same tracks. A rival is left out if the evidence is against it, and otherwise gets its own node."""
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
        places.sort(key=lambda at: _standing(tracks[at], 2 * len(seconds[at]) >= most), reverse=True)
        winner, numbers = tracks[places[0]], count(2)
        first_s, last_s = seconds[places[0]][[0, -1]]
        for at in places[1:]:
            rival = tracks[at]
            if seconds[at][0] > last_s or seconds[at][-1] < first_s:
                # One follows the other, as when a logger's column or unit is renamed.
                first_s, last_s = min(first_s, seconds[at][0]), max(last_s, seconds[at][-1])
            elif why := _why_not(rival, winner):
                settled[at] = rival.taken_as(left_out=why)
            else:
                own = f"{node}_{rival.qualifier or next(numbers)}"
                while (room, own, channel) in taken:
                    own = f"{node}_{next(numbers)}"
                taken.add((room, own, channel))
                settled[at] = rival.taken_as(node=own)
                what = f"{rival.meaning.key!r} differs from {winner.meaning.key!r}, so it is node {own}"
                notes.append(Note(rival.meaning.file, what))
    return settled


def _standing(track: FileTrack, well_filled: bool) -> tuple[bool, bool, bool, Evidence]:
    return track.asked_for, track.evidence.plausible, well_filled, track.evidence


def _why_not(rival: FileTrack, winner: FileTrack) -> str:
    """Nothing, if it may be another sensor's."""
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
