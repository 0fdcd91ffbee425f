"""Which stretch of time a room covers."""

from datetime import UTC, date, datetime, time

import numpy as np

from corrfl_producers.files.layout import RoomLayout
from corrfl_producers.files.limits import MAX_SPAN_DAYS
from corrfl_producers.files.meaning.tracks import FileTrack
from corrfl_producers.files.notes import Notes
from corrfl_schemas.errors import InputError

STRAY_GAP_DAYS = 90
DAY_S = 86400


def find_span(room: str, tracks: list[FileTrack], layout: RoomLayout, notes: Notes) -> tuple[int, int]:
    """The seconds [start, end) to keep: within the layout's bounds, and without stray stamps."""
    start_s, end_s = _seconds(layout.start, -(2**62)), _seconds(layout.end, 2**62)
    all_rows = {id(track.rows): (track.meaning.file, track.rows) for track in tracks}.values()
    stamps = [rows.seconds[slice(*rows.seconds.searchsorted([start_s, end_s]))] for _, rows in all_rows]
    if not any(map(len, stamps)):
        raise InputError(
            f"Room {room} has no reading between its start and end. Correct them in corrfl.toml."
        )
    taken_on = np.concatenate(stamps) // DAY_S
    per_day = np.bincount(taken_on - taken_on.min())
    days, counts = np.flatnonzero(per_day) + taken_on.min(), per_day[per_day > 0]
    firsts = np.flatnonzero(np.diff(days, prepend=days[0] - STRAY_GAP_DAYS - 1) > STRAY_GAP_DAYS)
    sizes, lasts = np.add.reduceat(counts, firsts), np.append(firsts[1:], len(days)) - 1
    real = np.flatnonzero((sizes > max(2 * len(stamps), sizes.sum() / 100)) | (sizes == sizes.max()))
    first_s, last_s = int(days[firsts[real[0]]]) * DAY_S, int(days[lasts[real[-1]]] + 1) * DAY_S
    for file, rows in all_rows:
        wanted = (rows.seconds >= start_s) & (rows.seconds < end_s)
        stray = wanted & ((rows.seconds < first_s) | (rows.seconds >= last_s))
        notes.dropped(file, "outside the room's start and end", rows.lines[~wanted], warn=False)
        notes.dropped(file, f"a stray time, over {STRAY_GAP_DAYS} days from the rest", rows.lines[stray])
    if last_s - first_s > MAX_SPAN_DAYS * DAY_S:
        odd_s = first_s if sizes[real[0]] <= sizes[real[-1]] else last_s - DAY_S
        file, rows = next((f, r) for f, r in all_rows if (r.seconds // DAY_S == odd_s // DAY_S).any())
        raise InputError(
            f"{file}, line {rows.lines[rows.seconds.searchsorted(odd_s)]}: with times on "
            f"{np.datetime64(odd_s // DAY_S, 'D')}, room {room} spans over {MAX_SPAN_DAYS:,} days. "
            f'If that clock was wrong, set start or end (start = 2024-01-01) under [rooms."{room}"] in '
            "corrfl.toml."
        )
    return max(start_s, first_s), min(end_s, last_s)


def _seconds(moment: datetime | date | None, otherwise: int) -> int:
    if moment is None:
        return otherwise
    exact = moment if isinstance(moment, datetime) else datetime.combine(moment, time())
    return int(exact.replace(tzinfo=exact.tzinfo or UTC).timestamp())
