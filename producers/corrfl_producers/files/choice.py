"""Choosing the tracks that are a room's readings: the best of rivals, and no mean or relay's own heat."""

from collections import defaultdict
from itertools import count

import numpy as np

from corrfl_producers.files.notes import Note, Notes
from corrfl_producers.files.one_sensor import agree
from corrfl_producers.files.tracks import FileTrack
from corrfl_producers.vocabulary import words
from corrfl_producers.vocabulary.exclusions import RELAY_TEMPERATURE, is_relay, switches_power
from corrfl_producers.vocabulary.rivals import Evidence
from corrfl_producers.vocabulary.words import without

NO_NUMBERS = "it holds no numbers"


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
        usual_c = float(np.nanmedian(track.values))
        hot = switches_power(own) and (usual_c > 28 or (usual_c < 17 and meaning.unit == "°F"))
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
    if spare or rival.evidence == winner.evidence:
        return ""
    return f"{key!r} is the likelier {channel} of this node"
