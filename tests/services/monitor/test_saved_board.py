"""A board as it is stored, by this release and by the first."""

import base64
import json
import zlib

import pytest

from corrfl_schemas import topics
from corrfl_stream.reporting.stored import Bookmark, SavedReports
from corrfl_stream.services.monitor.board import Board
from corrfl_stream.services.monitor.page.render import render
from corrfl_stream.services.monitor.saving import BOOKMARK_KEY, restore
from corrfl_stream.storage.model import VERSION
from testbed import ROOT
from testbed.reports import at_s, estimate, event, feed, service, values, whole_room


@pytest.fixture
def released():
    records = json.loads((ROOT / "tests/formats/released/0ac5210/messages.json").read_text())
    ours = [record for record in records if record["topic"] == topics.MONITOR_STATE]
    return {record["key"].encode(): base64.b64decode(record["value"]) for record in ours}


def opened(packed):
    return json.loads(zlib.decompress(packed))


def saved(board):
    rooms = {
        name.encode(): SavedReports.of_room(name, room).packed() for name, room in board.ledger.rooms.items()
    }
    return rooms | {BOOKMARK_KEY: Bookmark.of_ledger(board.ledger, board.offsets, board.refused).packed()}


def holds(new, old):
    """Whether all of `old` is in `new`, which may have more fields."""
    if isinstance(old, dict):
        return all(name in new and holds(new[name], value) for name, value in old.items())
    return new == old


def test_the_first_releases_state_opens_whole(released):
    board = restore(0, 1, released)
    old, bookmark = opened(released[b"room00"])["room"], opened(released[BOOKMARK_KEY])
    room = board.ledger.rooms["room00"]
    reports = [old["trainer"], old["combiner"], *old["workers"].values(), *old["outages"].values()]
    pairs = zip(room.messages(), reports + old["events"], strict=True)
    assert [was["kind"] for now, was in pairs if not holds(now.model_dump(mode="json"), was)] == []
    assert room.trails.packed == {
        name: base64.urlsafe_b64decode(text) for name, text in old["trails"].items()
    }
    assert (board.offsets, board.refused) == (bookmark["offsets"], bookmark["refused"])
    assert holds({name: r.model_dump() for name, r in board.ledger.services.items()}, bookmark["services"])
    assert restore(0, 1, saved(board)).ledger == board.ledger


def test_the_first_releases_figures_are_shown_but_not_as_current(released):
    board = restore(0, 1, released)
    assert values(board, "mae_ppm")["room00", "m3", "published"] == pytest.approx(1639.19 / 255)
    assert values(board, "co2_ppm") == {}
    page = render({0: board}, at_s(1))
    assert "CO₂ is not known" in page and "6.43" in page


def test_a_board_comes_back_as_it_was():
    feed(board := Board(), *whole_room("a", 1), *whole_room("b", 1), service("trainer"))
    feed(board, *whole_room("a", 2), estimate("a", 2), event("room_retired", 2, "b"), event("room_back", 2))
    assert restore(0, 1, saved(board) | {b"b": None}).ledger == board.ledger


@pytest.mark.parametrize("key", [b"room00", BOOKMARK_KEY])
@pytest.mark.parametrize("change", [{"colour": "red"}, {"version": VERSION + 1}])
def test_an_unknown_field_or_a_later_version_is_refused(released, key, change):
    for records in (released, saved(restore(0, 1, released))):
        with pytest.raises(ValueError, match=next(iter(change))):
            restore(0, 1, records | {key: zlib.compress(json.dumps(opened(records[key]) | change).encode())})


def test_a_room_that_has_moved_to_an_added_partition_is_dropped_and_its_record_deleted(released):
    boards = [restore(partition, 2, released) for partition in (0, 1)]
    assert sorted((list(b.ledger.rooms), list(b.unsaved)) for b in boards) == [
        ([], ["room00"]),
        (["room00"], []),
    ]
