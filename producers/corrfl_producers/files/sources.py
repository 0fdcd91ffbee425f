"""Finding the tables under a path, through folders, zip and gzip, without reading them yet."""

import gzip
import io
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import IO

from corrfl_producers.files import limits
from corrfl_producers.files.notes import Note, Notes
from corrfl_producers.simulator import MARKER
from corrfl_producers.vocabulary.profiles import PROFILES
from corrfl_producers.vocabulary.words import AVERAGED, without
from corrfl_schemas.errors import InputError

TABLES = {".csv", ".tsv", ".txt", ".dat", ".parquet", ".pq"}
WORKBOOKS = {".xlsx", ".xlsm", ".xls"}
OTHER_SPREADSHEETS = {".ods", ".numbers", ".xlsb"}
FINLAND_NAME = re.compile(r"(?P<room>room\d+)_[A-Z][A-Z0-9-]*_(?P<node>[^_]+)_\d.*")
EXPORT_SUFFIX = re.compile("|".join(f"{p.file_suffix}$" for p in PROFILES if p.file_suffix))
DATE_IN_NAME = re.compile(
    r"[ _-]*(?<!\d)(?:20\d\d(?:[-_.][01]\d(?:[-_.][0-3]\d)?|[01]\d[0-3]\d)"
    r"|[0-3]?\d[-_.][0-3]?\d[-_.]20\d\d$)"
    r"(?:[T_ -]\d\d(?:[-_:.]?\d\d){1,2}Z?)?(?!\d)"
)
_UNNAMED_SHEET = re.compile(
    r"(?i)|(?:sheet|tabelle|feuil|blad|hoja|foglio|data|page|week|(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct"
    r"|nov|dec)(?:[ru]*ary|ch|il|e|y|ust|t?(?:em|o)?ber)?)[ _(-]*\d*\)?"
)
UNREADABLE = (OSError, EOFError, zipfile.BadZipFile, zlib.error, RuntimeError)

Opener = Callable[[], IO[bytes]]


@dataclass(frozen=True)
class SourceFile:
    name: str
    """The path below the data folder, with a zip as one more folder."""
    path: Path
    """The file on disk that is or holds it."""
    folder: PurePosixPath
    """The folder that decides its room."""
    open: Opener
    simulated: bool = False
    room: str = ""
    node: str = ""
    """The room and the node that its folder and its name suggest."""
    is_sheet: bool = False

    @cached_property
    def stem(self) -> str:
        return PurePosixPath(re.sub(r"(?i)\.gz$", "", self.name)).stem

    @property
    def is_workbook(self) -> bool:
        return PurePosixPath(self.name).suffix.lower() in WORKBOOKS

    @property
    def finland(self) -> re.Match[str] | None:
        return FINLAND_NAME.fullmatch(self.stem)

    @property
    def title(self) -> str:
        """The stem without what a vendor adds to each export."""
        if self.is_sheet:
            return self.node
        return self.finland["node"] if self.finland else EXPORT_SUFFIX.sub("", self.stem)

    def sheet(self, name: str, among_workbooks: bool) -> "SourceFile":
        """One of a workbook's several sheets. Its name gives a node, unless it is only a count or a date."""
        own = "" if _UNNAMED_SHEET.fullmatch(DATE_IN_NAME.sub("", name)) else name
        # A sheet called `Hourly averages` holds the means of the workbook's own node.
        stands_alone = not among_workbooks and without(own.lower(), AVERAGED)
        node = own if stands_alone else "_".join(filter(None, (self.node, own)))
        return replace(self, name=f"{self.name}/{name}", node=node, is_sheet=True)

    def read(self) -> bytes:
        try:
            with self.open() as raw:
                stream = gzip.GzipFile(fileobj=raw) if self.name.lower().endswith(".gz") else raw
                data = stream.read(limits.MAX_FILE_BYTES + 1)
        except UNREADABLE as error:
            raise _unreadable(self.name, error) from error
        _check_size(self.name, len(data))
        return data


def find_sources(path: Path, notes: Notes) -> list[SourceFile]:
    """Find every table under `path`, each with the room that its folder gives it."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a room's folder, a folder of rooms, or one file.")
    if path.suffix.lower() in OTHER_SPREADSHEETS:
        raise InputError(f"{path} is a kind of spreadsheet that is not read. Save it as .xlsx or CSV.")
    finder = _Finder(notes)
    try:
        sources = list(finder.folder(path, PurePosixPath()) if path.is_dir() else finder.file(path))
    except OSError as error:
        raise _unreadable(str(error.filename or path), error) from error
    if not sources:
        raise InputError(f"{path} holds no CSV or Parquet file, nor a workbook. Give your exports' folder.")
    saved = {(source.folder, source.stem) for source in sources if not source.is_workbook}
    copies = {s.name for s in sources if s.is_workbook and (s.folder, s.stem) in saved}
    notes += [Note(name, "not read: a table of the same name lies beside it") for name in sorted(copies)]
    sources = [source for source in sources if source.name not in copies]
    if finland_folders := {source.folder for source in sources if source.finland}:
        beside = {source.name for source in sources if source.folder not in finland_folders}
        why = "not read: it lies outside the Finland dataset's rooms"
        notes += [Note(name, why) for name in sorted(beside)]
        sources = [source for source in sources if source.name not in beside]
    return _with_nodes(_with_rooms(sources, path.resolve().name if path.is_dir() else sources[0].title))


def _with_nodes(sources: list[SourceFile]) -> list[SourceFile]:
    """A file names its node. Files of a room whose names differ only in a date are one logger's."""
    undated = [(source.room, DATE_IN_NAME.sub("", source.title).strip(" _-")) for source in sources]
    titles = defaultdict(set)
    for source, key in zip(sources, undated, strict=True):
        titles[key].add(source.title)
    return [
        replace(source, node=(name or room) if len(titles[room, name]) > 1 else source.title)
        for source, (room, name) in zip(sources, undated, strict=True)
    ]


def _with_rooms(sources: list[SourceFile], top: str) -> list[SourceFile]:
    """A folder names its room. Where two folders have one name, their whole paths do."""
    namesakes = defaultdict(set)
    for source in sources:
        namesakes[source.folder.name or top].add(source.folder)

    def room(source: SourceFile) -> str:
        name = source.folder.name or top
        if source.finland:
            return source.finland["room"]
        return name if len(namesakes[name]) == 1 else "-".join(source.folder.parts) or top

    return [replace(source, room=room(source)) for source in sources]


class _Finder:
    """Walks the data folder once, and keeps the totals that the limits apply to."""

    def __init__(self, notes: Notes) -> None:
        self.notes = notes
        self.entries = 0
        self.archive_bytes = 0
        self.walked: set[Path] = set()

    def folder(self, folder: Path, below: PurePosixPath) -> Iterator[SourceFile]:
        if folder.resolve() in self.walked:
            return
        self.walked.add(folder.resolve())
        if len(below.parts) > limits.MAX_FOLDER_DEPTH:
            raise InputError(
                f"{folder} is over {limits.MAX_FOLDER_DEPTH} folders deep. Give a nearer folder."
            )
        for entry in sorted(folder.iterdir()):
            if entry.is_dir() and not _hidden(entry.name):
                yield from self.folder(entry, below / entry.name)
            elif self._wanted(below / entry.name):
                yield from self.file(entry, below)

    def file(self, file: Path, below: PurePosixPath | None = None) -> Iterator[SourceFile]:
        below = below or PurePosixPath()
        simulated = (file.parent / MARKER).exists()
        source = SourceFile(str(below / file.name), file, below, partial(_open_file, file), simulated)
        if file.suffix.lower() == ".zip":
            yield from self._zip(source, depth=1)
        else:
            _check_size(source.name, file.stat().st_size)
            yield source

    def _zip(self, outer: SourceFile, depth: int) -> Iterator[SourceFile]:
        if depth > limits.MAX_ZIP_NESTING:
            raise InputError(
                f"{outer.name} is a zip within {limits.MAX_ZIP_NESTING} others. Unpack it first."
            )
        try:
            archive = zipfile.ZipFile(outer.path if depth == 1 else io.BytesIO(outer.read()))
        except UNREADABLE as error:
            raise _unreadable(outer.name, error) from error
        members = [m for m in archive.infolist() if self._wanted(PurePosixPath(f"{outer.name}/{m.filename}"))]
        self.archive_bytes += sum(member.file_size for member in members)
        if self.archive_bytes > limits.MAX_ARCHIVE_BYTES:
            limit = f"{limits.MAX_ARCHIVE_BYTES // limits.MIB} MiB"
            raise InputError(f"With {outer.name}, the zips unpack to over {limit}. Unpack them first.")
        simulated = {name.parent for name in map(PurePosixPath, archive.namelist()) if name.name == MARKER}
        if depth == 1:
            # A folder may hold more zips than a process may hold open files.
            archive.close()
        for member in sorted(members, key=lambda m: m.filename):
            inside = PurePosixPath(member.filename.lstrip("/"))
            # A zip of one table stands for that table; any other stands for a folder.
            folder = outer.folder if len(members) == 1 else outer.folder / outer.stem / inside.parent
            open_member = partial(_open_member, outer.path) if depth == 1 else archive.open
            name, is_simulated = f"{outer.name}/{inside}", outer.simulated or inside.parent in simulated
            source = SourceFile(name, outer.path, folder, partial(open_member, member), is_simulated)
            _check_size(source.name, member.file_size)
            yield from self._zip(source, depth + 1) if inside.suffix.lower() == ".zip" else [source]

    def _wanted(self, name: PurePosixPath) -> bool:
        self.entries += 1
        if self.entries > limits.MAX_FILES:
            raise InputError(f"The data has over {limits.MAX_FILES:,} files. Give a folder with fewer.")
        if any(_hidden(part) for part in name.parts[1:]) or _hidden(name.name):
            return False
        if name.suffix.lower() in OTHER_SPREADSHEETS:
            self.notes.append(Note(str(name), "not read; save it as .xlsx or CSV if it holds readings"))
        plain = PurePosixPath(name.name.lower().removesuffix(".gz"))
        return plain.suffix in TABLES or name.suffix.lower() in (*WORKBOOKS, ".zip")


def _open_file(file: Path) -> IO[bytes]:
    if not file.is_file():
        raise OSError("it is not an ordinary file")
    return file.open("rb")


def _open_member(file: Path, member: zipfile.ZipInfo) -> IO[bytes]:
    with zipfile.ZipFile(file) as archive:
        return archive.open(member)


def _hidden(name: str) -> bool:
    return name.startswith((".", "~$", "__MACOSX"))


def _check_size(name: str, size_bytes: int) -> None:
    if size_bytes > limits.MAX_FILE_BYTES:
        limit = f"{limits.MAX_FILE_BYTES // limits.MIB} MiB"
        raise InputError(f"{name} holds over {limit}, the limit for one table. Split it by room or by month.")


def _unreadable(name: str, error: Exception) -> InputError:
    cause = getattr(error, "strerror", None) or error
    return InputError(f"Cannot read {name}: {cause}. Check its permissions, or export it again.")
