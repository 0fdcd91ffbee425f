"""Runs a site on a small tmpfs that fills up, and then turns read-only. It needs its own mount namespace.

unshare --map-root-user --mount python -m tests.services.site.small_disk FOLDER
"""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from corrfl_stream.services.site import journal, saver
from testbed.site_stand import Stand


def fill(disk):
    with suppress(OSError), (disk / "filler").open("ab", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))


def restarted(stand):
    again = Stand(stand.folder.path, stand.minute)
    assert again.learned() == stand.learned() and again.history().tobytes() == stand.history().tobytes()
    return again


def main(disk):
    saver.ROUND_ENTRIES, journal.WAL_BYTES = 20, 800_000
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", disk], check=True)
    stand = Stand(state := disk / "state").run(10)
    fill(disk)
    for end in (Stand.die, Stand.stop, Stand.die):
        assert "the journal has space until" in stand.run(70).site.saver.trouble
        end(stand)
        fill(disk)
        stand = restarted(stand)
    # SQLite shrinks its -shm file as it opens the journal, and another program may take that space.
    stand.die()
    (state / "journal.sqlite-shm").write_bytes(b"")
    fill(disk)
    stand = restarted(restarted(stand).run(10).die())

    (disk / "filler").unlink()
    assert not stand.run(1).site.saver.trouble
    stand.run(5).die()
    subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
    stand = restarted(stand).run(25)
    assert len(stand.outlooks()) == 25 and "a stop would lose" in stand.site.saver.trouble
    subprocess.run(["mount", "-o", "remount,rw", disk], check=True)
    assert not stand.run(1).site.saver.trouble
    restarted(stand.die())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
