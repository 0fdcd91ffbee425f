"""What a site recovers, and says, when its folder has lost something."""

import sqlite3
from contextlib import closing

import pytest

from corrfl_stream.services.site import journal
from testbed.site_stand import LAB, START, Stand


def told(stand):
    stand.site.look()
    return stand.site.board.troubles["disk"]


def test_a_room_whose_checkpoint_is_missing_learns_again_from_the_journal(tmp_path, caplog):
    first = Stand(tmp_path).run(100).stop()
    first.folder.room_file("lab").unlink()
    again = Stand(tmp_path, first.minute)
    assert again.learned() == first.learned() and len(again.history()) == 100
    assert "checkpoint of lab was missing" in told(again) and "was missing" in caplog.text
    assert not told(Stand(tmp_path, again.run(1).die().minute))


@pytest.mark.parametrize("content", [b"", b"nonsense" * 100_000], ids=["emptied", "overwritten"])
def test_a_journal_that_was_emptied_or_overwritten_is_told_of(tmp_path, content):
    Stand(tmp_path).run(20).stop()
    first = Stand(tmp_path, START + 20).run(10).die()
    for path in tmp_path.glob("journal.sqlite*"):
        path.write_bytes(content)
    again = Stand(tmp_path, first.minute).run(5)
    assert "any minutes after 2026-01-02T00:19:00Z are lost" in told(again)
    assert len(again.history()) == 25 == len(Stand(tmp_path, again.die().minute).history())


def test_entries_that_were_overwritten_are_counted_and_the_rest_are_replayed(tmp_path):
    first = Stand(tmp_path).run(30).die()
    with closing(sqlite3.connect(first.folder.journal)) as database, database:
        database.execute("UPDATE entries SET entry = zeroblob(length(entry)) WHERE number IN (11, 12)")
        database.execute("DELETE FROM entries WHERE number IN (13, 14)")
    again = Stand(tmp_path, first.minute)
    assert "lacks 4 of its entries" in told(again) and len(again.history()) == 26


def test_a_folder_that_is_whole_has_nothing_to_tell(tmp_path):
    assert not told(Stand(tmp_path, Stand(tmp_path).run(30).die().minute))


def test_a_room_that_was_off_the_list_for_longer_than_the_journal_reaches_has_lost_nothing(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(journal, "KEPT_ENTRIES", 12)
    both = f"{LAB},hall=hall/air"
    first = Stand(tmp_path, sensors=both).run(5).stop()
    without = Stand(tmp_path, first.minute).run(20).stop()
    assert not told(Stand(tmp_path, without.minute, sensors=both))


def test_a_damaged_checkpoint_is_told_of_though_the_journal_is_gone_too(tmp_path):
    first = Stand(tmp_path).run(5).stop()
    first.folder.room_file("lab").write_bytes(b"nonsense")
    first.folder.journal.unlink()
    assert "checkpoint of lab was damaged" in told(Stand(tmp_path, first.minute))
