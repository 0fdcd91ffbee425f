"""What a board keeps, refuses and forgets."""

import json
import subprocess
import sys

import pytest

from corrfl_schemas import topics
from corrfl_stream.reporting.stored import SavedReports
from corrfl_stream.services.monitor.board import Board
from corrfl_stream.services.monitor.saving import restore
from testbed.reports import (
    START,
    changed,
    estimate,
    event,
    feed,
    outage,
    outlook,
    record,
    samples,
    service,
    trainer,
    values,
    whole_room,
    worker,
)


@pytest.fixture
def board():
    return Board()


def stored(board):
    return SavedReports.of_room("a", board.ledger.rooms["a"]).model_dump_json()


def label_values(board, minute):
    return {value for sample in samples(board, minute) for value in sample.labels.values()}


def last_report(minute):
    report = trainer("a", minute)
    return changed(report, roster=changed(report.roster, retired=True))


def test_reading_old_records_again_changes_nothing(board):
    silence = event("group_missing", 2, group="m3"), event("group_back", 3, group="m3")
    history = [*whole_room("a", 1), *silence, estimate("a", 3), *whole_room("a", 4)]
    feed(board, *history)
    before = stored(board)
    for message in history:
        feed(board, message)
        assert stored(board) == before


def test_events_of_one_kind_about_different_devices_are_all_kept(board):
    feed(board, event("clock_fast", 1, node="desk"), event("clock_fast", 2, node="door"))
    assert [held.node for held in board.ledger.rooms["a"].events] == ["desk", "door"]


def test_a_year_with_an_outage_every_six_hours_takes_no_more_room_than_its_first_half(board):
    sizes = []
    for quarter in range(4 * 365):
        minute = 10**6 + quarter * 360
        silence = event("group_missing", minute, group="m3"), event("group_back", minute + 60, group="m3")
        scores = outage("a", minute, start=minute), estimate("a", minute, start=minute)
        feed(board, *whole_room("a", minute), *scores, *silence)
        if quarter in (730, 1459):
            sizes.append(len(stored(board)))
    assert sizes[1] <= sizes[0] + 20 < 80_000


@pytest.mark.parametrize("news", [event("room_retired", 2), last_report(2)])
def test_a_retired_room_loses_its_series_and_slower_services_do_not_bring_it_back(board, news):
    feed(board, *whole_room("a", 1), *whole_room("b", 1))
    board.unsaved.clear()
    feed(board, news, worker("a", 3), outlook("a", 3), trainer("a", 1))
    assert list(board.ledger.rooms) == ["b"] and "a" not in label_values(board, 3)
    assert board.unsaved == {"a"} and not board.refused


def test_a_new_room_of_a_retired_name_starts_empty_and_outlives_the_old_event(board):
    feed(board, *whole_room("a", 1), last_report(2), trainer("a", 9), event("room_retired", 2))
    room = board.ledger.rooms["a"]
    assert (room.trainer.time, room.groups, room.combiner, room.events) == (START + 9, {}, None, [])


def test_a_retired_group_loses_its_series_its_points_and_its_workers_alert(board):
    feed(board, *whole_room("a", 1), service("worker-m3"), service("worker-m1"))
    feed(board, trainer("a", 2, {"m1": "up", "m2": "up"}), worker("a", 3), outage("a", 3))
    assert not [value for value in label_values(board, 3) if value in ("m3", "worker-m3")]
    assert values(board, "service_up", 3) == {("worker-m1", "0"): 0}
    assert not [name for name in board.ledger.rooms["a"].trails.packed if "m3" in name]


def test_a_room_that_replaces_a_group_and_its_worker_a_hundred_times_is_refused_nothing(board):
    for minute in range(1, 101):
        group = f"m{minute}"
        feed(board, trainer("a", minute, {group: "up"}), worker("a", minute, group))
        feed(board, service(f"worker-{group}", minute))
    assert board.refused == 0
    assert list(values(board, "readings_total", 100)) == [("a", "m100")]
    assert list(values(board, "service_up", 100)) == [("worker-m100", "0")]


@pytest.mark.parametrize(
    ("report", "change", "reason"),
    [
        (worker("a", 2), {"time": "2150-01-01T00:00:00Z"}, "future"),
        (worker("a", 2), {"readings": 10**400}, "readings"),
        (worker("a", 2), {"forecast_ppm": float("nan")}, "forecast_ppm"),
        (worker("a", 2), {"version": 2}, "version"),
        (worker("a", 2), {"padding": "x" * 300_000}, "too large"),
        (trainer("a", 2), {"losses": dict.fromkeys(map(str, range(99)), 1)}, "at most 64"),
        (outage("a", 2), {"errors": {"forecasts": 1, "sums_ppm": {"frozen": 1}}}, "published"),
        (outlook("a", 2), {"timezone": "Europe/Nowhere"}, "no time zone"),
        (outlook("a", 2), {"timezone": "Europe"}, "no time zone"),
    ],
)
def test_a_bad_report_is_refused_with_its_reason_and_changes_nothing(board, report, change, reason):
    feed(board, *whole_room("a", 1))
    before = stored(board)
    board.read(topics.SCORES, record(json.dumps(report.model_dump(mode="json") | change).encode()))
    assert reason in board.letters[0].reason
    assert stored(board) == before
    assert values(board, "dead_letters_total") == {("monitor", "0"): 1}


def test_made_up_names_cannot_add_series_without_end(board):
    feed(board, *(worker("a", 1, f"m{n}") for n in range(99)), *(service(f"s{n}") for n in range(99)))
    assert (len(values(board, "readings_total")), len(values(board, "service_up"))) == (8, 32)


def test_a_room_on_the_wrong_partition_is_refused():
    boards = [restore(partition, 2, {}) for partition in (0, 1)]
    for board in boards:
        feed(board, trainer("a", 1))
    assert sorted((len(board.ledger.rooms), board.refused) for board in boards) == [(0, 1), (1, 0)]


def test_what_is_meant_for_the_referee_is_not_decoded(board):
    board.read(topics.SCORES, record(b"not JSON", b"a/brief"))
    board.read(topics.SCORES, record(b"not JSON", b"a/trace"))
    assert board.refused == 0


def test_the_page_and_the_metrics_need_no_heavy_package():
    script = (
        "import sys, corrfl_stream.services.monitor.routes, corrfl_stream.reporting.stored;"
        "print(*{'faust', 'aiokafka', 'torch', 'pandas', 'numba', 'plotly'} & sys.modules.keys())"
    )
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.split() == []
    )
