"""The journal: a ring of numbered entries in one file.

Each entry begins a block of its own, so a write that the power tears can harm no earlier one. The file's
space is claimed ahead, so entries still fit when something else has filled the disk. No index says where
they are: a reader takes every block that begins a whole entry, and puts those in order.
"""

import logging
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from corrfl_stream.services.site.folder import changing_in_place
from corrfl_stream.services.site.stored import Entry
from corrfl_stream.storage.files import sync_folder

log = logging.getLogger(__name__)

BLOCK = 4096
KEPT_ENTRIES = 2 * 1440
_MARK = b"corrflJ1"
_HEAD = struct.Struct("<8sQII")
"""The mark, the entry's number, the length of its JSON as zlib packs it, and the checksum of those two."""
_CHECKSUM = struct.Struct("<QI")


class _Place(NamedTuple):
    number: int
    offset: int
    length: int


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._places = sorted(self._scan())
        newest = self._places[-1] if self._places else None
        self.number = newest.number if newest else 0
        """The last that was given out."""
        self._offset = newest.offset + _in_blocks(_HEAD.size + newest.length) if newest else 0

    def _scan(self) -> Iterator[_Place]:
        with suppress(FileNotFoundError), self.path.open("rb", buffering=0) as file:
            for offset in range(0, os.fstat(file.fileno()).st_size - _HEAD.size, BLOCK):
                with suppress(OSError):
                    mark, number, length, checksum = _HEAD.unpack(os.pread(file.fileno(), _HEAD.size, offset))
                    if mark == _MARK and checksum == zlib.crc32(_CHECKSUM.pack(number, length)):
                        yield _Place(number, offset, length)

    def lacking(self, after: int) -> int:
        """How many entries are gone, from that one up to the newest."""
        return self.number - after - len({place.number for place in self._places if place.number > after})

    def entries(self, after: int) -> Iterator[tuple[int, Entry]]:
        """Those that were there when it was opened, less any that are torn or have been overwritten."""
        for place in (place for place in self._places if place.number > after):
            try:
                with self.path.open("rb") as file:
                    record = os.pread(file.fileno(), _HEAD.size + place.length, place.offset)
                entry = Entry.read(zlib.decompress(record[_HEAD.size :]), str(self.path))
            except (OSError, ValueError, zlib.error):
                log.warning("Entry %d of %s is incomplete, so its minute is lost", place.number, self.path)
                continue
            if _HEAD.unpack_from(record)[1] == place.number:
                yield place.number, entry

    def append(self, entry: Entry) -> None:
        """It is on the disk when this returns. If it raises, the next gets another number and place."""
        self.number += 1
        packed = zlib.compress(entry.model_dump_json().encode())
        checksum = zlib.crc32(_CHECKSUM.pack(self.number, len(packed)))
        record = _HEAD.pack(_MARK, self.number, len(packed), checksum) + packed
        record = record.ljust(_in_blocks(len(record)), b"\0")
        with changing_in_place(self.path) as file:
            size = self._claim(file.fileno(), KEPT_ENTRIES * len(record))
            if self._offset + len(record) > size >= KEPT_ENTRIES * BLOCK:
                self._offset = 0
            file.seek(self._offset)
            self._offset += len(record)
            file.write(record)

    def _claim(self, descriptor: int, wanted: int) -> int:
        """The file's size, once it has that space if it can be had."""
        if os.fstat(descriptor).st_size < wanted:
            with suppress(OSError):
                if hasattr(os, "posix_fallocate"):
                    os.posix_fallocate(descriptor, 0, wanted)
                else:
                    os.ftruncate(descriptor, wanted)
            sync_folder(self.path.parent)
        return os.fstat(descriptor).st_size


def _in_blocks(length: int) -> int:
    return -(-length // BLOCK) * BLOCK
