"""`backtest --report`: would this help in my rooms? One page, with the answer first."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from corrfl_schemas.fields import to_iso
from corrfl_stream.offline.page import download, figure, heading, notice, page, paragraph, table
from corrfl_stream.offline.report import plots
from corrfl_stream.offline.report.crossings import CALM_MIN, Warnings, window_min
from corrfl_stream.offline.report.study import MARGIN_PPM, Study

CLEAR_GAIN = 0.05
LEAST_GAIN = 0.01
FELT_PPM = 1.0
"""A smaller gain is lost in a sensor's last digit."""
LEAST_DAYS = 2
MOST_PLOTTED_ROOMS = 20


@dataclass(frozen=True)
class Report:
    studies: Sequence[Study]
    horizon_min: int
    threshold_ppm: float

    def html(self) -> str:
        return page("Would CO₂ forecasts help in these rooms?", self._blocks())

    def _blocks(self) -> Iterator[str]:
        if any(study.room.simulated for study in self.studies):
            yield notice("This data is simulated. It says nothing about a real building.")
        overview = pd.DataFrame(map(self._row, self.studies))
        if len(self.studies) > 1:
            counts = Counter(overview["answer"])
            answers = "; ".join(f"{answer.lower()} in {count}" for answer, count in counts.most_common())
            yield notice(f"Of {len(overview)} rooms: {answers}.")
            yield table(overview)
        for study in self.studies[:MOST_PLOTTED_ROOMS]:
            yield from self._room(study)
        if len(self.studies) > MOST_PLOTTED_ROOMS:
            yield paragraph(
                f"Only the first {MOST_PLOTTED_ROOMS} rooms are shown. Choose others with --room."
            )
        yield from self._method()
        yield download(overview, "rooms.csv")

    def _row(self, study: Study) -> dict[str, object]:
        mae, warnings = study.errors.mean(), study.warnings["forecast"]
        return {
            "room": study.room.name + " (simulated)" * study.room.simulated,
            "answer": _answer(study),
            "forecast error, ppm": mae["forecast"],
            "last_value error, ppm": mae["last_value"],
            "crossings": len(warnings.crossings),
            "warned of": warnings.warned,
            "false alarms": len(warnings.false_alarms),
        }

    def _room(self, study: Study) -> Iterator[str]:
        name = study.room.name
        if len(self.studies) > 1:
            yield heading(name)
        yield notice(f"{name}: {_answer(study).lower()}. {self._accuracy(study)}")
        if study.errors.empty:
            return
        yield paragraph(self._warning(study))
        yield paragraph(_outage(study))
        if self.horizon_min < 15:
            yield paragraph("Run this again with --horizon 30 if your ventilation needs longer to act.")
        span = " to ".join(to_iso(minute)[:10] for minute in (study.room.start, study.room.end))
        caption = f"{len(study.errors):,} forecasts from {span}. Each is drawn at the time it is for, in UTC."
        yield figure(plots.accuracy(study, self.horizon_min), caption)
        if any(len(w.crossings) or len(w.false_alarms) for w in study.warnings.values()):
            caption = (
                f"Crossings of {self.threshold_ppm:,.0f} ppm, and how long before them each alarm went off."
            )
            yield figure(plots.crossings(study, self.threshold_ppm), caption)
            yield table(self._warnings_table(study))
        if study.costs:
            yield figure(plots.outages(study), "Errors while each group is cut off. Lower is better.")
            yield table(_costs_table(study))

    def _accuracy(self, study: Study) -> str:
        if study.errors.empty:
            return "No forecast could be checked against a later reading."
        forecast, last_value = study.errors.mean()[["forecast", "last_value"]]
        words = (
            f"Looking {self.horizon_min} minutes ahead, the forecast was off by {forecast:.1f} ppm on "
            f"average, against {last_value:.1f} ppm for assuming that CO₂ stays as it is (last_value)."
        )
        if last_value:
            gain = 1 - forecast / last_value
            words += f" That is {abs(gain):.0%} {'less' if gain >= 0 else 'more'} error."
        if _days(study) < LEAST_DAYS:
            words += (
                f" The models spend a day learning, so bring at least {LEAST_DAYS} days, or better a week."
            )
        return words

    def _warning(self, study: Study) -> str:
        ours, lower = study.warnings["forecast"], study.warnings["lower"]
        level = f"{self.threshold_ppm:,.0f} ppm"
        if not len(ours.crossings):
            return (
                f"Early warning: CO₂ was never seen to rise through {level} (it peaked at "
                f"{study.room.labels.values.max():,.0f}), and the forecast gave "
                f"{_count(len(ours.false_alarms), 'false alarm')}. Try another level with --threshold."
            )
        return (
            f"Early warning: CO₂ rose through {level} {_count(len(ours.crossings), 'time')}. The forecast "
            f"{_record(ours)}. An alarm on the reading itself cannot warn ahead, but one set {MARGIN_PPM} "
            f"ppm lower, which needs no model, {_record(lower)}."
        )

    def _warnings_table(self, study: Study) -> pd.DataFrame:
        names = {
            "forecast": f"forecast reaches {self.threshold_ppm:,.0f} ppm",
            "last_value": f"last_value reaches {self.threshold_ppm:,.0f} ppm",
            "lower": f"last_value reaches {self.threshold_ppm - MARGIN_PPM:,.0f} ppm",
        }
        return pd.DataFrame(
            {
                "alarm when": names[name],
                "warned of": warnings.warned,
                "missed": len(warnings.crossings) - warnings.warned,
                "median minutes ahead": f"{warnings.median_lead_min:g}" if warnings.warned else "–",
                "false alarms": len(warnings.false_alarms),
            }
            for name, warnings in study.warnings.items()
        )

    def _method(self) -> Iterator[str]:
        yield heading("How this was measured")
        yield paragraph(
            "The history was played minute by minute through the same code that runs live, starting with no "
            "knowledge of the room. No forecast saw a later reading, and each was checked only against a "
            f"reading that was really taken. The answer is yes from {CLEAR_GAIN:.0%} and {FELT_PPM:.0f} ppm "
            f"less error than last_value, and a little from {LEAST_GAIN:.0%}."
        )
        yield paragraph(
            f"A crossing is a reading at or over the threshold after {CALM_MIN} minutes without one. An "
            f"alarm warned of it if it went off in the {window_min(self.horizon_min)} minutes before, and "
            f"was false if no such reading followed in that time. Alarms within {CALM_MIN} minutes of each "
            "other count once."
        )
        yield paragraph(
            "A group is the sensors that measure the same things. Each group's readings were withheld "
            "twice, for up to three days, while the room's CO₂ still came through. Its nodes then run a "
            "model that was rebuilt from the other groups, where they would otherwise keep a frozen one."
        )


def _days(study: Study) -> float:
    return len(study.errors) * study.room.labels.interval_min / 1440


def _answer(study: Study) -> str:
    if _days(study) < LEAST_DAYS:
        return "Too little data to tell"
    forecast, last_value = study.errors.mean()[["forecast", "last_value"]]
    gain_ppm = last_value - forecast
    if gain_ppm >= max(FELT_PPM, CLEAR_GAIN * last_value):
        return "Yes"
    return "A little" if gain_ppm > LEAST_GAIN * last_value else "No"


def _record(warnings: Warnings) -> str:
    lead = (
        f", typically {_count(warnings.median_lead_min, 'minute')} ahead" if warnings.median_lead_min else ""
    )
    missed, wrong = len(warnings.crossings) - warnings.warned, len(warnings.false_alarms)
    return f"warned of {warnings.warned}{lead}, missed {missed}, and gave {_count(wrong, 'false alarm')}"


def _outage(study: Study) -> str:
    if len(study.room.groups) == 1:
        return "If sensors fail: all of them measure the same things, so no other group can stand in."
    if not study.costs:
        return "If sensors fail: there was too little data to try it."
    costs = pd.DataFrame(study.costs).T
    room = costs["room_without"] - costs["room_forecast"]
    frozen, rebuilt = ((costs[model] - costs["connected"]).mean() for model in ("frozen", "published"))
    return (
        f"If sensors fail: the room forecast goes on without any one group. Losing {room.idxmax()} matters "
        f"most, and changes its error by {room.max():+z.2f} ppm. On the cut-off nodes themselves the error "
        f"changes by {frozen:+z.2f} ppm with a frozen model, and by {rebuilt:+z.2f} ppm with the rebuilt "
        f"one, so rebuilding {'helped' if frozen - rebuilt >= 0.01 else 'did not help'} here."
    )


def _costs_table(study: Study) -> pd.DataFrame:
    groups = study.room.groups
    return pd.DataFrame(
        {
            "group cut off": group,
            "measures": ", ".join(groups[group][0].channels),
            "nodes": ", ".join(node.name for node in groups[group]),
            "added error, room forecast": f"{cost['room_without'] - cost['room_forecast']:+z.2f} ppm",
            "its nodes, frozen": f"{cost['frozen'] - cost['connected']:+z.2f} ppm",
            "its nodes, rebuilt": f"{cost['published'] - cost['connected']:+z.2f} ppm",
        }
        for group, cost in study.costs.items()
    )


def _count(number: float, thing: str) -> str:
    return f"{number:g} {thing}{'s' * (number != 1)}"
