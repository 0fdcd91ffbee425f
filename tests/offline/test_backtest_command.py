"""`corrfl backtest` forks and skips work, and must still give what a plain `Backtest` does."""

import os
import signal
import subprocess
import sys
from dataclasses import replace
from unittest import mock

import pandas as pd
import pytest

from corrfl_producers.simulator import write_simulated
from corrfl_schemas.control import OutageOrder
from corrfl_schemas.errors import InputError
from corrfl_stream.offline import processes
from corrfl_stream.offline.backtest import Backtest
from corrfl_stream.offline.backtest_command import BacktestCommand, Wanted
from corrfl_stream.offline.parallel_playback import play_on_cores
from corrfl_stream.reporting.tables import ForecastLog, OutlookLog
from corrfl_stream.roles.warm_start import SavedState
from corrfl_stream.settings.learning import Hardware, Learning
from corrfl_stream.settings.outlook import Ventilation
from testbed.rooms import START, small_room
from testbed.sharing_rooms import bare, teacher

pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")

LEARNING = Learning(warmup="2h")
ROOMS = [
    teacher("a"),
    bare(later_min=500),
    teacher("gap", seed=1, later_min=-300, gaps={"door": [(1500, 1800)]}),
    replace(small_room(900, {"d": ("co2",)}, "single"), simulated=False),
]


@pytest.fixture(autouse=True)
def fork_for_any_work(monkeypatch):
    monkeypatch.setattr(processes, "LEAST_WORK_S", 1e-6)


def command(wanted, cores, orders=()):
    with mock.patch("os.sched_getaffinity", lambda _: range(cores), create=True):
        return BacktestCommand(ROOMS, LEARNING, orders, Ventilation(), Hardware(), wanted).run()


def assert_same_rows(results, expected):
    forecasts, outlooks = ForecastLog(), OutlookLog()
    for message in results.messages:
        forecasts.note(message)
        outlooks.note(message)
    pd.testing.assert_frame_equal(forecasts.frame(), expected.forecasts)
    pd.testing.assert_frame_equal(outlooks.frame(), expected.outlooks)


@pytest.mark.parametrize("cores", [1, 3])
def test_only_a_room_with_an_outage_gets_an_autoencoder_and_nothing_shown_changes(cores):
    expected = Backtest(ROOMS, LEARNING).run()
    summary, results = command(Wanted(forecasts=True, outlooks=True), cores)
    assert results.unplayed == {"gap"}
    assert expected.trainer.rooms["gap"].reports()[0].groups["m1"].rebuilt_models
    assert "borrowed" in set(expected.outlooks["basis"]) and summary["rooms"]["single"]["notes"]
    for room in expected.summary["rooms"].values():
        del room["rehearsal"]
    assert summary | {"seconds": 0} == expected.summary | {"seconds": 0}
    assert_same_rows(results, expected)


def test_processes_give_the_scores_and_the_state_of_one():
    orders = [OutageOrder(room="a", group="m1", start=START + 1000, end=START + 1400)]
    expected = Backtest(ROOMS, LEARNING, orders).run()
    summary, results = command(Wanted(rehearsal=True, forecasts=True, outlooks=True, state=True), 2, orders)
    assert summary["rooms"]["a"]["outages"]
    assert summary | {"seconds": 0} == expected.summary | {"seconds": 0}
    assert_same_rows(results, expected)
    state = SavedState.of(expected.worker, expected.trainer, expected.outlook)
    assert results.state_parts == state.parts


def refuse(playback):
    raise InputError("bad rooms")


@pytest.mark.parametrize(
    ("job", "error", "words"),
    [
        (refuse, InputError, "bad rooms"),
        (lambda playback: 1 / 0, RuntimeError, "ZeroDivisionError"),
        (lambda playback: os.kill(os.getpid(), signal.SIGKILL), InputError, "was killed"),
    ],
)
def test_a_process_that_fails_ends_the_backtest(job, error, words):
    with pytest.raises(error, match=words):
        play_on_cores(job, ROOMS, 2, lambda _: None)


def test_a_summary_without_an_outage_loads_neither_torch_nor_pandas(tmp_path):
    write_simulated(tmp_path, days=1)
    script = (
        "import sys; from corrfl_stream.cli.app import app; app(standalone_mode=False); print(*sys.modules)"
    )
    words = subprocess.check_output([sys.executable, "-c", script, "backtest", tmp_path], text=True).split()
    assert "(combined)" in words and not {"torch", "pandas"} & set(words)


def test_results_come_with_their_items_from_several_processes():
    made = dict(processes.map_on_cores(lambda n: (n * n, os.getpid()), range(7), float, cores=3))
    assert {n: square for n, (square, _) in made.items()} == {n: n * n for n in range(7)}
    assert len({pid for _, pid in made.values()}) == 3
