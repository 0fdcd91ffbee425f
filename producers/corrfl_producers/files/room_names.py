"""Splitting a folder or a table whose CO₂ sensors are named after different rooms."""

import re
from itertools import pairwise
from pathlib import PurePosixPath

from corrfl_producers.files.tables import column_key
from corrfl_producers.files.tracks import FileTrack, Meaning
from corrfl_producers.vocabulary.exclusions import HEAD_COUNT

_START, _END = r"(?:(?<![a-z])|(?-i:(?<=[a-z])(?=[A-Z])))", r"(?![a-z\d])"
_KIND = (
    r"(?:bed|bath|class|board|living|dining|meeting|conference|seminar|staff)[ _-]?room"
    r"|office|lab|kitchen|library|lobby|lounge|gym"
)
_NUMBER = r"[ _.-]{0,2}(?:[a-z]?\d{1,4}[a-z]?(?:[.-]\d\d?(?![\d-]))?|[a-rt-z](?<![a-z]{2}(?-i:[a-z])))"
_ROOM_NAMES = (
    re.compile(
        rf"{_START}(?P<kind>{_KIND}|room|raum|büro|huone|salle|sala|aula|lokaal|rm){_NUMBER}{_END}",
        re.IGNORECASE,
    ),
    re.compile(rf"{_START}(?P<kind>zone|space){_NUMBER}{_END}", re.IGNORECASE),
    re.compile(rf"{_START}(?P<kind>{_KIND}){_END}", re.IGNORECASE),
)


def named_rooms(tracks: list[FileTrack], prefix: str) -> dict[Meaning, str]:
    """If one folder's CO₂ sensors are named after several rooms, map each series that names one to it."""
    named = {t.meaning: name for t in tracks if not t.placed and (name := _room_in(t.meaning))}
    rooms = {column_key(name): name for m, name in named.items() if m.channel == "co2" and not m.left_out}
    if len(rooms) < 2:
        return {meaning: prefix + name for meaning, name in _rooms_by_head_count(tracks).items()}
    return {m: prefix + rooms[key] for m, name in named.items() if (key := column_key(name)) in rooms}


def _rooms_by_head_count(tracks: list[FileTrack]) -> dict[Meaning, str]:
    """A room has one head count. Files that each have one beside their CO₂, over the same time, are rooms."""
    counted = {t.meaning.file for t in tracks if t.meaning.left_out == HEAD_COUNT and not t.placed}
    used = (t for t in tracks if t.meaning.file in counted and not t.meaning.left_out)
    co2 = [t for t in used if t.meaning.channel == "co2"]
    spans_s = sorted(t.rows.seconds[[0, -1]].tolist() for t in co2)
    nodes = {t.meaning.file: t.meaning.node for t in co2}
    if len(set(nodes.values())) < len(co2) or not any(b[0] < a[1] for a, b in pairwise(spans_s)):
        return {}
    return {t.meaning: nodes[t.meaning.file] for t in tracks if t.meaning.file in nodes}


def _room_in(meaning: Meaning) -> str:
    names = (meaning.key, meaning.node, PurePosixPath(meaning.file).stem)
    found = (match for pattern in _ROOM_NAMES for name in names if (match := pattern.search(name)))
    # In the folder `office`, office_1 and office_2 are its sensors.
    own = column_key(meaning.room).rstrip("0123456789")
    return next((m[0] for m in found if column_key(m["kind"]) != own or own == "room"), "")
