"""A site's folder, and the one way in which its small files change.

listing           the rooms and nodes listed, and the topics retained on MQTT
journal           the input of the last two days
rooms/*.zip       each room's checkpoint
rooms/*.minutes   each room's last 30 days
orders/*.json     from `corrfl retire`, until the site has them in its journal
shape.json        from `corrfl relearn`
name.json         the name that it made up for --upstream
lesson.json       what it teaches other sites
"""

import fcntl
import hashlib
import logging
import os
import re
import secrets
import time
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from corrfl_schemas.control import RetireOrder
from corrfl_schemas.errors import InputError
from corrfl_stream.roles.checkpoint import Shape
from corrfl_stream.services.bridge.listing import Listing
from corrfl_stream.services.site.stored import SavedListing, SavedName, SavedOrder
from corrfl_stream.services.site.stored_lesson import SavedLesson
from corrfl_stream.services.upstream.lesson import Lesson
from corrfl_stream.storage.files import PRIVATE, sync_folder, write_whole
from corrfl_stream.storage.model import VERSION

log = logging.getLogger(__name__)

LOCK_WAIT_S = 1.0
"""A command that looks whether the site runs holds the lock for a moment."""
FOR_THE_SITE = 0o644
"""For what another user, such as root, leaves for the site. The folder around it is private."""


@contextmanager
def changing_in_place(path: Path) -> Iterator[BinaryIO]:
    """For a few blocks of a large file. They are on the disk at the end."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, PRIVATE), "wb") as file:
        # Linux caches what was read in units of up to 2 MB, and a write dirties a whole one.
        if hasattr(os, "posix_fadvise"):
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        yield file
        file.flush()
        getattr(os, "fdatasync", os.fsync)(file.fileno())


@dataclass
class Folder:
    path: Path
    _lock: int | None = None

    @property
    def journal(self) -> Path:
        return self.path / "journal"

    def checkpoint(self, room: str) -> Path:
        return self.path / "rooms" / f"{_stem(room)}.zip"

    def history(self, room: str) -> Path:
        return self.path / "rooms" / f"{_stem(room)}.minutes"

    @property
    def holds_a_site(self) -> bool:
        return (self.path / "listing").exists()

    def occupy(self) -> None:
        """Make the folder this process's own, until `leave` or its end."""
        try:
            for folder in (self.path, self.path / "rooms", self.path / "orders"):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            sync_folder(self.path.parent)
        except OSError as error:
            if not self.holds_a_site:
                raise InputError(f"Cannot make {self.path}: {error.strerror}. Set another --state.") from None
        if not os.access(self.path, os.W_OK) and not os.statvfs(self.path).f_flag & os.ST_RDONLY:
            raise InputError(f"This user may not write to {self.path}. Set another --state.")
        deadline_s = time.monotonic() + LOCK_WAIT_S
        while not self._try_lock():
            if time.monotonic() > deadline_s:
                raise InputError(
                    f"Another `corrfl run` is using {self.path}. Stop it, or for a second site set "
                    "another --mqtt-prefix and --state."
                )
            time.sleep(0.05)

    def _try_lock(self) -> bool:
        # The folder itself is locked, which takes no space on a full disk.
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return False
        self._lock = descriptor
        return True

    def leave(self) -> None:
        if self._lock is not None:
            os.close(self._lock)
            self._lock = None

    def is_occupied(self) -> bool:
        """By another process."""
        free = self._try_lock()
        self.leave()
        return not free

    def read_listing(self) -> Listing:
        path = self.path / "listing"
        try:
            saved = SavedListing.read(zlib.decompress(path.read_bytes()), str(path))
        except FileNotFoundError:
            return Listing()
        except (ValueError, zlib.error):
            log.error("%s is damaged. What was taken off the list since the last start stays on MQTT.", path)
            return Listing()
        return Listing(**saved.model_dump(exclude={"version"}))

    def write_listing(self, listing: Listing) -> None:
        saved = SavedListing(version=VERSION, **listing.model_dump())
        write_whole(self.path / "listing", zlib.compress(saved.model_dump_json().encode()))

    def read_lesson(self) -> Lesson | None:
        path = self.path / "lesson.json"
        try:
            saved = SavedLesson.read(path.read_bytes(), str(path))
        except FileNotFoundError:
            return None
        except (OSError, ValueError):
            log.error("%s is damaged. The site teaches other sites what its rooms know now.", path)
            return None
        return Lesson(saved.joined_at, saved.review_at, saved.fits)

    def write_lesson(self, lesson: Lesson) -> None:
        saved = SavedLesson(version=VERSION, **vars(lesson))
        write_whole(self.path / "lesson.json", saved.model_dump_json().encode())

    def orders(self) -> dict[Path, RetireOrder]:
        """The oldest first."""
        found = {}
        for path in sorted(self.path.glob("orders/*.json")):
            with suppress(OSError, ValueError):
                found[path] = SavedOrder.read(path.read_bytes(), str(path)).order
        return found

    def leave_order(self, order: RetireOrder) -> Path:
        # Numbered, as the clock may have gone back since the one before.
        last = max((int(path.stem.partition("-")[0]) for path in self.orders()), default=0)
        path = self.path / "orders" / f"{last + 1:09}-{os.getpid()}.json"
        write_whole(path, SavedOrder(version=VERSION, order=order).model_dump_json().encode(), FOR_THE_SITE)
        return path

    def allowed_shape(self) -> Shape | None:
        with suppress(FileNotFoundError, ValueError):
            return Shape.read((self.path / "shape.json").read_bytes(), "shape.json")
        return None

    def allow_shape(self, shape: Shape) -> None:
        write_whole(self.path / "shape.json", shape.model_dump_json().encode(), FOR_THE_SITE)

    def own_name(self) -> str:
        """One that no other site has."""
        path = self.path / "name.json"
        try:
            if not path.exists():
                name = SavedName(version=VERSION, site=f"site-{secrets.token_hex(3)}")
                write_whole(path, name.model_dump_json().encode())
            return SavedName.read(path.read_bytes(), str(path)).site
        except (OSError, ValueError):
            raise InputError(f"Cannot keep the site's name in {path}. Give it with --site.") from None

    def forget_unlisted(self, listed: Collection[str], before_s: float) -> None:
        """Delete the files of other rooms, if they were last written before that time."""
        stems = set(map(_stem, listed))
        for path in self.path.glob("rooms/*"):
            ours = re.fullmatch(r"([\w-]*-[0-9a-f]{12})\.(zip|minutes)(\.part|\.damaged)?", path.name)
            if ours and ours[1] not in stems and path.stat().st_mtime < before_s:
                path.unlink()


def _stem(room: str) -> str:
    """Readable, and apart from every other room's on any file system."""
    return f"{re.sub(r'[^a-zA-Z0-9]+', '-', room)[:40]}-{hashlib.sha256(room.encode()).hexdigest()[:12]}"
