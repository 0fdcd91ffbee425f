"""`backtest --report`, and the counting of warnings behind it."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest

from corrfl_producers.room import Series
from corrfl_producers.simulator import write_simulated
from corrfl_stream.cli.app import app
from corrfl_stream.offline.report.crossings import judge
from corrfl_stream.offline.report.document import Report
from corrfl_stream.offline.report.study import study
from corrfl_stream.settings.learning import Learning
from tests.building.rooms import DAY, between, whole_room


def warnings(high, alarms, missing=()):
    minutes = np.setdiff1d(np.arange(1000), missing)
    labels = Series("air", ("co2",), minutes, np.where(np.isin(minutes, high), 1100.0, 600.0)[:, None])
    judged = judge(labels, 1000, np.array(alarms, np.int64), horizon_min=5)
    return dict(zip(judged.crossings, judged.lead_min, strict=True)), judged.false_alarms.tolist()


@pytest.mark.parametrize(
    ("high", "alarms", "leads", "false_alarms"),
    [
        ([100, 101], [96, 97, 100, 101], {100: 4}, []),
        ([100, 101], [100, 101], {100: 0}, []),
        ([100, 110, 120, 300], [105, 118, 125], {100: 0, 300: 0}, []),
        ([100], [50, 51, 60, 500], {100: 0}, [50, 500]),
        ([], [990], {}, []),
    ],
    ids=["early", "only once it is high", "hovering is one crossing", "far too early", "outcome unknown"],
)
def test_each_crossing_is_warned_of_or_missed_and_each_stray_alarm_is_false(
    high, alarms, leads, false_alarms
):
    assert warnings(high, alarms) == (leads, false_alarms)


def test_what_happened_in_a_gap_is_neither_a_crossing_nor_a_false_alarm():
    assert warnings(high=[0, 300], alarms=[195], missing=range(200, 300)) == ({}, [])


def test_the_report_opens_with_the_answer_and_agrees_with_the_summary(tmp_path, capsys):
    write_simulated(tmp_path / "data", days=4)
    arguments = ["backtest", tmp_path / "data", "--report", tmp_path / "report.html", "--threshold", 480]
    app([*map(str, arguments), "--json"], standalone_mode=False)
    scores = json.loads(capsys.readouterr().out)["rooms"]["room00"]["room_forecast"]
    html = (tmp_path / "report.html").read_text("utf-8")
    simulated, answer = re.findall(r'class="notice">(.*?)</p>', html)
    assert "simulated" in simulated
    assert f"off by {scores['mae']:.1f} ppm on average, against {scores['last_value']:.1f} ppm" in answer
    assert f"{scores['forecasts']:,} forecasts" in html
    assert "rose through 480 ppm" in html
    assert html.count('src="data:image/png') == 3 and not re.search(r'(src|href)="(?!data:)', html)
    assert all(f'<td class="text">{group}</td>' in html for group in ("m1", "m2", "m3"))


def test_rooms_that_cannot_gain_are_told_so_and_their_names_stay_text():
    room = between(whole_room(), 0, 3 * DAY)
    air = room.groups["m3"][0]
    steady = replace(room.labels, values=np.full_like(room.labels.values, 420))
    rooms = [
        replace(room, name="<b>$store$", nodes=(air,), labels=steady),
        replace(between(room, 0, 200), name="new"),
        replace(between(room, 0, 4), name="newer"),
    ]
    html = Report(study(rooms, Learning(), 1000, lambda _: None), 5, 1000).html()
    assert "&lt;b&gt;$store$: no." in html and "<b>" not in html
    assert "no other group can stand in" in html and "never seen to rise" in html
    assert "new: too little data to tell" in html and "No forecast could be checked" in html
