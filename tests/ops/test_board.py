import json
import re

import pytest
from prometheus_client import generate_latest

from corrfl_schemas import topics
from corrfl_schemas.liveness import Event
from corrfl_stream.services.monitor.board import Board
from corrfl_stream.services.monitor.metrics import CATALOGUE, Metrics
from corrfl_stream.services.monitor.view import status
from tests.ops.reports import START, feed, outage, record, service, trainer, whole_room, worker
from tests.ops.tools import ROOT


@pytest.fixture
def board():
    return Board(partition=0, partitions=1)


def values(board, name):
    """By the values of the labels."""
    samples = [sample for family in Metrics({0: board}).collect() for sample in family.samples]
    return {tuple(s.labels.values()): s.value for s in samples if s.name == f"corrfl_{name}"}


def event(kind, minute, group="m3"):
    return Event(kind=kind, room="a", group=group, time=START + minute)


def test_a_group_waiting_for_its_first_reading_is_neither_up_nor_down(board):
    feed(board, trainer("a", 1, {"m1": "up", "m2": "missing", "m3": "waiting"}))
    assert values(board, "group_up") == {("a", "m1"): 1, ("a", "m2"): 0}
    assert values(board, "group_waiting")["a", "m3"] == 1


def test_the_whole_run_and_an_outage_each_have_their_own_last_value(board):
    feed(board, *whole_room("a", 1))
    mae = values(board, "mae_ppm")
    assert (mae["a", "m3", "live"], mae["a", "m3", "last_value"]) == (6, 7)
    assert (mae["a", "m3", "published"], mae["a", "m3", "outage_last_value"]) == (8, 9)
    assert (mae["a", "room", "live"], mae["a", "room", "last_value"]) == (4, 5)
    assert values(board, "outage_improvement_ratio") == {("a", "m3"): pytest.approx(0.2)}
    assert values(board, "outage_bytes_per_point") == {("a", "m3"): pytest.approx(50)}


def test_reading_old_records_again_changes_nothing(board):
    history = [*whole_room("a", 1), event("group_missing", 2), event("group_back", 3), *whole_room("a", 4)]
    feed(board, *history)
    before = board.rooms["a"].model_dump_json()
    for message in history:
        feed(board, message)
        assert board.rooms["a"].model_dump_json() == before


def test_an_earlier_outage_does_not_replace_a_later_one(board):
    feed(board, outage("a", 9, start=5), outage("a", 9, start=1))
    assert board.rooms["a"].outages["m3"].outage.start == START + 5


@pytest.mark.parametrize("again_at", [10, 12])
def test_an_aborted_event_that_is_made_again_shows_once(board, again_at):
    feed(
        board,
        trainer("a", 20, {"m3": "missing"}),
        event("group_missing", 10),
        event("group_missing", again_at),
    )
    room = status({0: board}, "a")["room"]
    assert [shown["time"] for shown in room["events"]] == [START + again_at]
    assert room["spans"] == [{"group": "m3", "start": START + again_at, "end": None}]


def test_a_service_that_stops_reporting_is_down_and_its_lag_is_no_longer_claimed(board):
    feed(board, service("trainer"), service("referee", age_s=60))
    assert values(board, "service_up") == {("trainer", "0"): 1, ("referee", "0"): 0}
    assert list(values(board, "lag_records")) == [("trainer", "0")]


def test_a_year_with_an_outage_every_six_hours_takes_no_more_room_than_its_first_half(board):
    sizes = []
    for quarter in range(4 * 365):
        minute = 10**6 + quarter * 360
        events = event("group_missing", minute), event("group_back", minute + 60)
        feed(board, *whole_room("a", minute), outage("a", minute, start=minute), *events)
        if quarter in (730, 1459):
            sizes.append(len(board.rooms["a"].model_dump_json()))
    assert sizes[1] <= sizes[0] + 20 < 70_000


@pytest.mark.parametrize(
    ("report", "change", "reason"),
    [
        (worker("a", 2), {"time": "2150-01-01T00:00:00Z"}, "future"),
        (worker("a", 2), {"readings": 10**400}, "digits"),
        (worker("a", 2), {"forecast_ppm": float("nan")}, "finite"),
        (worker("a", 2), {"version": 2}, "version"),
        (worker("a", 2), {"padding": "x" * 70_000}, "too large"),
        (trainer("a", 2), {"losses": dict.fromkeys(map(str, range(99)), 1)}, "at most 64"),
        (outage("a", 2), {"errors": {"forecasts": 1, "sums_ppm": {"frozen": 1}}}, "published"),
    ],
)
def test_a_bad_report_is_refused_with_its_reason_and_changes_nothing(board, report, change, reason):
    feed(board, *whole_room("a", 1))
    before = board.rooms["a"].model_dump_json()
    board.read(topics.SCORES, record(json.dumps(report.model_dump(mode="json") | change).encode()))
    assert reason in board.letters[0].reason
    assert board.rooms["a"].model_dump_json() == before
    assert b'corrfl_dead_letters_total{partition="0",service="monitor"} 1' in generate_latest(
        Metrics({0: board})
    )


def test_made_up_names_cannot_add_series_without_end(board):
    feed(board, *(worker("a", 1, f"m{n}") for n in range(99)), *(service(f"s{n}") for n in range(99)))
    assert (len(values(board, "readings_total")), len(values(board, "service_up"))) == (8, 32)


def test_a_room_on_the_wrong_partition_is_refused():
    boards = [Board(partition, partitions=2) for partition in (0, 1)]
    for board in boards:
        feed(board, trainer("a", 1))
    assert sorted((len(board.rooms), board.refused) for board in boards) == [(0, 1), (1, 0)]


def test_what_is_meant_for_the_referee_is_not_decoded(board):
    board.read(topics.SCORES, record(b"not JSON", b"a/brief"))
    board.read(topics.SCORES, record(b"not JSON", b"a/trace"))
    assert board.refused == 0


def test_the_docs_list_exactly_the_metrics():
    listed = re.findall(r"^\| `corrfl_(\w+)`", (ROOT / "docs/monitoring.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(CATALOGUE)
