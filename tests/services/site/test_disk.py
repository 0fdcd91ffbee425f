"""A power cut, damage and a full disk cost no more than promised, and never leave the folder unreadable."""

import errno
import os
import random
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from corrfl_schemas.errors import InputError
from corrfl_schemas.outlook import Outlook, Outlooks
from corrfl_stream.services.monitor.page.render import render
from corrfl_stream.services.site import folder, journal, keeper
from corrfl_stream.services.site.history import KEPT_MIN, RoomHistory
from corrfl_stream.services.site.inputs import NOTHING
from corrfl_stream.services.site.journal import BLOCK, Journal
from corrfl_stream.services.site.stored import Entry
from corrfl_stream.storage.model import VERSION
from testbed.site_stand import START, Stand


@pytest.fixture(autouse=True)
def short_rounds(monkeypatch):
    monkeypatch.setattr(journal, "KEPT_ENTRIES", 40)
    monkeypatch.setattr(keeper, "KEPT_ENTRIES", 40)
    monkeypatch.setattr(keeper, "ROUND_ENTRIES", 10)


def entry(minute, nodes=0):
    noise = random.Random(minute)
    readings = {str(node): {"co2": noise.random()} for node in range(nodes)}
    given = NOTHING.model_copy(update={"readings": readings})
    return Entry(version=VERSION, minute=minute, closes=True, rooms={"lab": given}, turning=[])


def minutes_in(path):
    return [entry.minute for _, entry in Journal(path).entries(0)]


def test_the_journal_keeps_its_newest_entries_in_a_file_that_does_not_grow(tmp_path):
    for minute in range(1, 101):
        Journal(tmp_path / "journal").append(entry(minute))
    assert minutes_in(tmp_path / "journal") == list(range(61, 101))
    assert (tmp_path / "journal").stat().st_size == 40 * BLOCK


def test_entries_of_changing_sizes_stay_in_order_round_after_round(tmp_path):
    ring, sizes = Journal(path := tmp_path / "journal"), random.Random(0)
    for minute in range(1, 201):
        ring.append(entry(minute, sizes.choice([0, 400, 900])))
        ring = Journal(path) if minute % 7 == 0 else ring
    assert minutes_in(path)[-39:] == list(range(162, 201))


@pytest.mark.parametrize("harm", ["cut short", "zeros", "noise"])
def test_a_torn_entry_costs_only_itself(tmp_path, harm):
    ring = Journal(path := tmp_path / "journal")
    for minute in (1, 2):
        ring.append(entry(minute))
    ring.append(entry(3, nodes=600))
    whole = path.read_bytes()
    end = len(whole.rstrip(b"\0"))
    assert end > 3 * BLOCK
    for at in (*range(2 * BLOCK, 2 * BLOCK + 30), *range(2 * BLOCK + 30, end - 1, 256), end - 1):
        tail = {"cut short": b"", "zeros": bytes(len(whole) - at), "noise": b"\xa5" * (len(whole) - at)}[harm]
        path.write_bytes(whole[:at] + tail)
        assert minutes_in(path) == [1, 2]
        Journal(path).append(entry(4))
        assert minutes_in(path) == [1, 2, 4]


class Power:
    """Keeps what a disk is sure to hold: each file as of its last sync, under the names last synced."""

    def __init__(self, monkeypatch, root):
        self.root, self.contents, self.names, self.cuts, self.closed = root, {}, {}, [], 0
        self._held = root.with_name("held")
        """Links to every file, so that no inode's number is used twice."""
        self._held.mkdir()
        for call in ("fsync", "fdatasync"):
            monkeypatch.setattr(os, call, self._sync, raising=False)

    def _sync(self, descriptor):
        paths = {path.stat().st_ino: path for path in (self.root, *self.root.rglob("*"))}
        if not (path := paths.get(inode := os.fstat(descriptor).st_ino)):
            return
        if path.is_dir():
            self.names[path] = {file: file.stat().st_ino for file in path.iterdir() if file.is_file()}
        else:
            self.contents[inode] = path.read_bytes()
            (self._held / str(len(self.cuts))).hardlink_to(path)
        synced = {file: inode for files in self.names.values() for file, inode in files.items()}
        # A disk may also write a new name long before it is asked to, and before the file's content.
        hasty = {file: inode for inode, file in paths.items() if file.is_file()}
        for names in (synced, hasty):
            self.cuts.append((self.closed, {file: self.contents.get(i, b"") for file, i in names.items()}))


def test_a_power_cut_between_any_two_syncs_loses_at_most_the_minute_in_hand(tmp_path, monkeypatch):
    learned = {}
    with monkeypatch.context() as patched:
        power = Power(patched, state := tmp_path / "state")
        stand = Stand(state)
        for power.closed in range(12):
            learned[power.closed + 1] = stand.run(1).learned()
        stand.die()
    monkeypatch.setattr(os, "fsync", lambda _: None)
    assert len(power.cuts) > 40
    for closed, files in power.cuts:
        shutil.rmtree(state)
        for file, content in files.items():
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        again = Stand(state, START + 12).die()
        kept = len(again.history())
        assert kept in (closed, closed + 1) and not again.site.building.damaged
        assert not kept or again.learned() == learned[kept]


@pytest.mark.parametrize("harm", ["cut short", "a flipped bit", "empty"])
def test_a_damaged_checkpoint_is_set_aside_and_its_room_learns_from_the_journal(tmp_path, harm):
    first = Stand(tmp_path).run(25).die()
    whole = bytearray((path := first.folder.checkpoint("lab")).read_bytes())
    whole[len(whole) // 2] ^= 1
    path.write_bytes(damaged := {"cut short": whole[:-100], "a flipped bit": whole, "empty": b""}[harm])
    assert Stand(tmp_path, first.minute).learned() == first.learned()
    assert Path(f"{path}.damaged").read_bytes() == damaged


@pytest.mark.parametrize("name", ["listing", "journal", "rooms/*.minutes"])
def test_no_other_damaged_file_stops_a_start(tmp_path, name):
    first = Stand(tmp_path).run(15).stop()
    (path,) = tmp_path.glob(name)
    path.write_bytes(random.Random(0).randbytes(5000))
    second = Stand(tmp_path, first.minute)
    assert second.learned() == first.learned()
    assert Stand(tmp_path, second.run(3).die().minute).learned() == second.learned()


def test_the_state_of_a_later_release_is_refused_and_left_as_it_is(tmp_path):
    path = Stand(tmp_path).run(5).stop().folder.checkpoint("lab")
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("head.json", f'{{"version": {VERSION + 1}}}')
    before = path.read_bytes()
    with pytest.raises(InputError, match="Upgrade"):
        Stand(tmp_path)
    assert path.read_bytes() == before


def fill(monkeypatch, journal_too=False):
    """No new block can be had. The journal's are its own, except on a file system that copies on write."""

    def refuse(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(folder.os, "fsync", refuse)
    if journal_too:
        monkeypatch.setattr(folder.os, "fdatasync", refuse, raising=False)


def test_with_a_full_disk_outlooks_go_on_it_says_so_and_a_kill_loses_nothing(tmp_path, monkeypatch, caplog):
    stand = Stand(tmp_path).run(12)
    fill(monkeypatch)
    stand.run(25).site.look()
    assert len(stand.outlooks()) == 37 and not list(tmp_path.rglob("*.part"))
    assert caplog.text.count("No space left") == 1
    page = render({0: stand.site.board}, stand.minute * 60)
    assert "No space left on device. Outlooks go on, but the journal has space until" in page
    again = Stand(tmp_path, stand.die().minute)
    assert again.learned() == stand.learned() and len(again.run(2).history()) == 39


def test_what_only_memory_held_is_written_as_soon_as_there_is_space(tmp_path, monkeypatch):
    stand = Stand(tmp_path).run(12)
    with monkeypatch.context() as full:
        fill(full, journal_too=True)
        assert "a stop would lose" in stand.run(45).site.keeper.trouble
    assert not stand.run(1).die().site.keeper.trouble
    again = Stand(tmp_path, stand.minute)
    assert again.learned() == stand.learned() and len(again.history()) == 58


def test_the_history_holds_30_days_and_no_more(tmp_path):
    ahead = [{"min": 0, "co2": 500, "low": 500, "high": 500}]
    outlook = Outlook(
        room="lab", time=0, basis="measured", age_min=0, ahead=ahead, threshold=1000, risk=0, ventilate=False
    )
    day, history = Outlooks.of([outlook] * 1440), RoomHistory(tmp_path / "minutes")
    for number in (*range(33), *range(34, 40)):
        day.minutes[:] = START + 7 + 1440 * number + np.arange(1440)
        history.note(day)
        if number % 2 == 0:
            history.save()
    rows = history.read(last := START + 7 + 1440 * 40 - 1)
    assert len(rows) == KEPT_MIN - 1440 and (rows["co2"] == 500).all()
    assert rows["minute"][[0, -1]].tolist() == [last + 1 - KEPT_MIN, last]
    assert (tmp_path / "minutes").stat().st_size == 16 * (KEPT_MIN + 1)


def test_a_file_that_cannot_be_written_holds_up_no_other_and_brings_no_flood_of_writes(tmp_path):
    stand = Stand(tmp_path, sensors="lab=lab/air,hall=hall/air").run(1)
    Path(f"{stand.folder.checkpoint('lab')}.part").mkdir()
    stand.folder.journal.unlink()
    stand.folder.journal.mkdir()
    covered = {stand.run(1).site.building.covered["hall"] for _ in range(20)}
    assert covered == {0, 5, 15} and len(stand.outlooks()) == 21
    assert "Is a directory" in stand.site.keeper.trouble
