"""Parting a folder or a table whose CO₂ sensors are named for different rooms."""

import re
from pathlib import PurePosixPath

from corrfl_producers.files.tracks import FileTrack, Meaning
from corrfl_producers.vocabulary.words import slug

_START, _END = r"(?:(?<![a-z])|(?-i:(?<=[a-z])(?=[A-Z])))", r"(?![a-z\d])"
_KIND = (
    r"(?:bed|bath|class|board|living|dining|meeting|conference|seminar|staff)[ _-]?room"
    r"|office|lab|kitchen|library|lobby|lounge|gym"
)
_NUMBER = r"[ _.-]{0,2}(?:[a-z]?\d{1,4}[a-z]?(?:[.-]\d\d?(?![\d-]))?|[a-rt-z](?<![a-z]{2}(?-i:[a-z])))"
_ROOM_NAMES = (
    re.compile(rf"{_START}(?P<kind>{_KIND}|room|raum|rm){_NUMBER}{_END}", re.IGNORECASE),
    re.compile(rf"{_START}(?P<kind>{_KIND}){_END}", re.IGNORECASE),
)


def named_rooms(tracks: list[FileTrack], prefix: str) -> dict[Meaning, str]:
    """A room for each series that names one, if the CO₂ among these tracks of one room names several."""
    named = {t.meaning: name for t in tracks if not t.placed and (name := _room_in(t.meaning))}
    rooms = {_key(name): name for m, name in named.items() if m.channel == "co2" and not m.left_out}
    if len(rooms) < 2:
        return {}
    return {meaning: prefix + rooms[_key(name)] for meaning, name in named.items() if _key(name) in rooms}


def _key(name: str) -> str:
    return slug(name).replace("_", "")


def _room_in(meaning: Meaning) -> str:
    names = (meaning.key, meaning.node, PurePosixPath(meaning.file).stem)
    found = (match for pattern in _ROOM_NAMES for name in names if (match := pattern.search(name)))
    # In the folder `office`, office_1 and office_2 are its sensors.
    own = _key(meaning.room).rstrip("0123456789")
    return next((m[0] for m in found if _key(m["kind"]) != own or own == "room"), "")
