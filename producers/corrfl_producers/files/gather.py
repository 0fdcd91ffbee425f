"""Reading every wanted file under a path, each with its layout."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

from corrfl_producers.files.clock import find_zone
from corrfl_producers.files.layout import LAYOUT_NAME, FileLayout, Layout, RoomLayout, read_layout
from corrfl_producers.files.notes import Note, Notes
from corrfl_producers.files.sources import Source, find_sources
from corrfl_producers.files.tables import NotATable, read_table
from corrfl_producers.files.tracks import Meaning, Track, TrackReader
from corrfl_producers.options import ReadOptions
from corrfl_schemas.errors import InputError

FORECAST_COLUMNS = ["room", "node", "made_at", "model", "co2"]


@dataclass
class Gathered:
    layout: Layout
    layout_file: Path | None
    notes: Notes
    tracks: dict[str, list[Track]] = field(default_factory=lambda: defaultdict(list))
    """Those in use, by room."""
    meanings: list[Meaning] = field(default_factory=list)
    """Of every series, in use or not."""
    simulated: set[str] = field(default_factory=set)

    def room_layout(self, room: str) -> RoomLayout:
        return self.layout.rooms.get(room, RoomLayout())


def gather(path: Path, options: ReadOptions) -> Gathered:
    notes = Notes()
    sources = find_sources(path, notes)
    top = path if path.is_dir() else path.parent
    layout_file = options.layout or (top / LAYOUT_NAME if (top / LAYOUT_NAME).exists() else None)
    layout = read_layout(layout_file) if layout_file else Layout()
    if not options.layout:
        _add_rooms_own_layouts(layout, top, sources)
    gathered = Gathered(layout, layout_file, notes)
    options = replace(
        options,
        timezone=options.timezone or layout.timezone,
        date_order=options.date_order or layout.date_order,
    )
    if options.timezone:
        find_zone(options.timezone)
    if path.is_dir():
        absent = set(layout.files) - {source.name for source in sources}
        notes += [Note(LAYOUT_NAME, f"there is no file {name!r}") for name in sorted(absent)]
    skipped = []
    for source in _wanted(sources, layout, options.rooms):
        try:
            _add(gathered, source, options)
        except NotATable as error:
            # Data folders come with a README.txt; a CSV that is no table is a mistake.
            if not source.name.lower().endswith(".txt"):
                raise
            skipped.append(error)
            notes.append(Note(source.name, "not read: it is not a table with times"))
    if missing := [room for room in options.rooms if room not in gathered.tracks]:
        known = sorted({meaning.room for meaning in gathered.meanings} or {source.room for source in sources})
        raise InputError(f"{path} has no room {missing[0]!r}. Give --room one of: {', '.join(known[:20])}.")
    if skipped and not gathered.meanings:
        raise skipped[0]
    if not gathered.tracks:
        why = "".join(f" {m.key!r} is left out: {m.left_out}." for m in gathered.meanings[:3])
        raise InputError(
            f"{path} has no co2 column, nor any other readings.{why} Give files with CO₂ in ppm."
        )
    return gathered


def _add_rooms_own_layouts(layout: Layout, top: Path, sources: list[Source]) -> None:
    """A room that was corrected alone is read the same way among others."""
    by_folder = defaultdict(list)
    for source in sources:
        by_folder[source.path.parent].append(source)
    for folder, inside in by_folder.items():
        if folder == top or not (folder / LAYOUT_NAME).exists():
            continue
        own = read_layout(folder / LAYOUT_NAME)
        below = folder.relative_to(top).as_posix()
        layout.rooms |= own.rooms
        layout.files |= {f"{below}/{name}": file for name, file in own.files.items()}
        for source in inside:
            file = layout.files.setdefault(source.name, FileLayout())
            file.timezone, file.date_order = file.timezone or own.timezone, file.date_order or own.date_order


def _wanted(sources: list[Source], layout: Layout, rooms: tuple[str, ...]) -> list[Source]:
    """The files that can hold the rooms asked for."""
    files = {source.name: layout.files.get(source.name, FileLayout()) for source in sources}
    sources = [source for source in sources if files[source.name].use]
    if not rooms:
        return sources

    def placed(source: Source) -> set[str | None]:
        file = files[source.name]
        return {file.room or source.room, *(series.room for series in file.series.values())} & set(rooms)

    # A room that no folder names can still be named by the rows of a table at the top.
    unplaced = set(rooms).difference(*map(placed, sources))
    return [s for s in sources if placed(s) or (unplaced and not s.finland and not s.folder.parts)]


def _add(gathered: Gathered, source: Source, options: ReadOptions) -> None:
    notes, layout = gathered.notes, gathered.layout.files.get(source.name, FileLayout())
    table = read_table(source.name, source.read(), notes)
    if table.names == FORECAST_COLUMNS:
        notes.append(Note(source.name, "not read: it holds forecasts, not readings"))
        return
    keys: dict[tuple[str, str, str], Track] = {}
    unseen = set(layout.series)
    for track in TrackReader(source, table, layout, options, notes).tracks():
        meaning = track.meaning
        unseen.discard(meaning.key)
        if options.rooms and meaning.room not in options.rooms:
            continue
        first = (
            track
            if meaning.left_out
            else keys.setdefault((meaning.room, meaning.node, meaning.channel), track)
        )
        if first is not track and first.rows is track.rows:
            meaning = replace(
                meaning, left_out=f"{first.meaning.key!r} is already this node's {meaning.channel}"
            )
        gathered.meanings.append(meaning)
        if meaning.left_out:
            surprising = meaning.channel in ("co2", "people") or first is not track
            asked = meaning.key in layout.series
            notes.append(
                Note(
                    source.name,
                    f"{meaning.key!r} is left out: {meaning.left_out}",
                    warn=surprising and not asked,
                )
            )
            continue
        gathered.tracks[meaning.room].append(track)
        if source.simulated:
            gathered.simulated.add(meaning.room)
    notes += [Note(LAYOUT_NAME, f"{source.name} has no series {key!r}") for key in sorted(unseen)]
