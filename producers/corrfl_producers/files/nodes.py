"""Joining one room's tracks, from all its files, into nodes."""

import re
from collections import defaultdict
from dataclasses import replace
from datetime import UTC, date, datetime, time
from itertools import pairwise

import numpy as np

from corrfl_producers.files.holding import LONG_HOLD_H, hold, leading_hourly_means, longest_hold_s
from corrfl_producers.files.layout import RoomLayout
from corrfl_producers.files.limits import MAX_CELLS, MAX_SPAN_DAYS
from corrfl_producers.files.notes import Note, Notes
from corrfl_producers.files.one_sensor import check_one_node, check_one_sensor
from corrfl_producers.files.tracks import FileTrack
from corrfl_producers.room import Samples, Series, first_of_each_minute, join_channels
from corrfl_schemas import limits
from corrfl_schemas.errors import InputError
from corrfl_schemas.sensing import usual_interval_min

STRAY_GAP_DAYS = 90
DAY_S = 86400


def build_nodes(room: str, tracks: list[FileTrack], layout: RoomLayout, notes: Notes) -> tuple[Series, ...]:
    tracks = _without_future_means(tracks, notes)
    by_node: dict[str, dict[str, list[FileTrack]]] = defaultdict(lambda: defaultdict(list))
    for track in tracks:
        by_node[track.meaning.node][track.meaning.channel].append(track)
    _check_limits(room, by_node)
    _check_zones(tracks)
    span_s = _find_span(room, tracks, layout, notes)
    inside = [t.rows.seconds[slice(*t.rows.seconds.searchsorted(span_s))] for t in tracks]
    last_s = max(int(seconds[-1]) for seconds in inside if len(seconds))
    if sum(track.on_change for track in tracks) * (last_s - span_s[0]) // 60 > MAX_CELLS:
        raise InputError(
            f"Room {room} would fill to over {MAX_CELLS:,} values. Set its start in corrfl.toml."
        )
    nodes = []
    for name, channels in sorted(by_node.items()):
        readings = {channel: _merged(parts, span_s, notes) for channel, parts in channels.items()}
        readings = {channel: taken for channel, taken in readings.items() if len(taken.seconds)}
        if changes := {c: r for c, r in readings.items() if any(t.on_change for t in channels[c])}:
            readings |= hold(changes, last_s)
            if "co2" in changes and (held_h := longest_hold_s(changes["co2"], last_s) // 3600) >= LONG_HOLD_H:
                what = f"one CO₂ value is held for {held_h} hours; check that the sensor was on"
                notes.append(Note(f"{room}/{name}", what))
        if node := _node(f"{room}/{name}", name, readings, notes):
            nodes.append(node)
    _check_groups(room, nodes, notes)
    return tuple(nodes)


def _without_future_means(tracks: list[FileTrack], notes: Notes) -> list[FileTrack]:
    """Drop or delay means that are stamped at their start. Beside readings, they would know the future."""
    read = {(track.meaning.node, track.meaning.channel) for track in tracks if not track.means}
    kept = [track for track in tracks if not (track.means and read)]
    for track in (track for track in tracks if track.means and read):
        meaning, rows = track.meaning, track.rows
        if (meaning.node, meaning.channel) in read:
            why = f"{meaning.key!r} holds means of readings that are here too"
            notes.dropped(meaning.file, why, rows.lines)
        else:
            period_s = 60 * usual_interval_min(rows.seconds // 60)
            kept.append(replace(track, rows=replace(rows, seconds=rows.seconds + period_s)))
    return kept


def _merged(tracks: list[FileTrack], span_s: tuple[int, int], notes: Notes) -> Samples:
    """Join one channel's readings from all the files that hold some, in the order of time."""
    parts = []
    for track in tracks:
        check_one_sensor(track, span_s, notes)
        inside = slice(*track.rows.seconds.searchsorted(span_s))
        part = Samples(track.rows.seconds[inside], track.values[inside])
        if track.on_change and len(part.seconds) and (means := leading_hourly_means(part)):
            why = f"{track.meaning.key!r} starts with hourly means, which are not readings"
            notes.dropped(track.meaning.file, why, track.rows.lines[inside][:means])
            part = Samples(part.seconds[means:], part.values[means:])
        parts.append(part)
    if len(parts) == 1:
        return parts[0]
    check_one_node(list(zip(tracks, parts, strict=True)), notes)
    seconds, values = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
    order = np.argsort(seconds, kind="stable")
    return Samples(seconds[order], values[order])


def _node(where: str, name: str, readings: dict[str, Samples], notes: Notes) -> Series | None:
    channels, repeats = {}, 0
    for channel, taken in readings.items():
        minutes, values = first_of_each_minute(taken)
        if len(minutes) < 2 or usual_interval_min(minutes) > limits.MAX_INTERVAL_MIN:
            why = f"{channel} is left out: it is read less often than every {limits.MAX_INTERVAL_MIN} minutes"
            notes.append(Note(where, why))
            continue
        channels[channel] = minutes, values
        repeats = max(repeats, int((~np.isnan(taken.values)).sum()) - len(minutes))
    if repeats:
        notes.append(Note(where, "repeated, or not the first of their minute", repeats, warn=False))
    return join_channels(name, channels) if channels else None


def _check_limits(room: str, by_node: dict[str, dict[str, list[FileTrack]]]) -> None:
    cure = "in corrfl.toml, which `corrfl inspect --write` starts"
    if len(by_node) > limits.MAX_NODES:
        raise InputError(
            f"Room {room} has {len(by_node)} nodes; the limit is {limits.MAX_NODES}. Give each room a folder "
            f"or a `room` column, or give files of one sensor the same node {cure}."
        )
    for node, channels in by_node.items():
        if len(channels) > limits.MAX_CHANNELS:
            raise InputError(
                f"Node {node} of room {room} has {len(channels)} channels; the limit is "
                f"{limits.MAX_CHANNELS}. Set use = false for some {cure}."
            )
        for name in (room, node, *channels):
            is_valid = re.match(limits.NAME_PATTERN, name) and name.isprintable()
            if len(name) > limits.MAX_NAME_CHARS or not is_valid:
                raise InputError(
                    f"The name {name[:80]!r} has over {limits.MAX_NAME_CHARS} characters, a slash, or one "
                    f"that cannot be printed. Rename it, at its source or {cure}."
                )


def _check_zones(tracks: list[FileTrack]) -> None:
    """Refuse local time beside UTC, which would show one sensor the other's future."""
    bare = next((track for track in tracks if track.rows.zone_assumed), None)
    zoned = next((track for track in tracks if not track.rows.zone_assumed), None)
    if bare and zoned:
        raise InputError(
            f"{bare.meaning.file}, line {bare.rows.lines.min()}: the times have no zone, while those of "
            f"{zoned.meaning.file} have one. Give --timezone, such as Europe/Helsinki or UTC, to align them."
        )


def _check_groups(room: str, nodes: list[Series], notes: Notes) -> None:
    groups = defaultdict(list)
    for node in sorted(nodes, key=lambda node: node.minutes[0]):
        groups[node.channels].append(node)
    if len(groups) > limits.MAX_GROUPS:
        raise InputError(
            f"Room {room} has {len(groups)} different sets of channels; the limit is {limits.MAX_GROUPS}. "
            "Set use = false for some series in corrfl.toml, which `corrfl inspect --write` starts."
        )
    for group in groups.values():
        if len(group) > 1 and all(a.minutes[-1] < b.minutes[0] for a, b in pairwise(group)):
            names = ", ".join(node.name for node in group)
            notes.append(Note(room, f"{names} follow each other in time; corrfl.toml can make them one node"))


def _find_span(room: str, tracks: list[FileTrack], layout: RoomLayout, notes: Notes) -> tuple[int, int]:
    """Find the seconds [start, end) to keep: within the layout's bounds, and without stray stamps."""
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
