"""How well rooms without a CO₂ sensor are known from the others, beside guessing no rise.

python -m benchmarks.sharing DATA [--merges] [--young] [--visitors DATA]

Every other room goes without its CO₂ sensor, and then the rest do. What follows the first 5.5 days is scored,
in the rooms that then rise by 150 ppm or more.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.rows import row
from corrfl_producers.options import ReadOptions
from corrfl_producers.simulator import simulate_rooms
from corrfl_schemas.sensing import OUTDOOR_PPM
from corrfl_stream.compiled import use_compiler
from corrfl_stream.load import load_rooms
from corrfl_stream.offline.borrowing import borrowed_rises, without_co2
from corrfl_stream.offline.outlooks import outlook_of, outlooks_of
from corrfl_stream.offline.report.contest import readings_at

DAY_MIN = 1440
SCORED_FROM_MIN = int(5.5 * DAY_MIN)
LEAST_RISE_PPM = 150
STUFFY_PPM = 1000
REACH = 0.58
LACKING = ((), ("light",), ("pir",))
AGES_H = (3, 12, 24, 48, 72, 100)


def by_room(rises):
    """MAEs in ppm, and shares of minutes. A minute without an estimate counts as a guess of no rise."""
    rise, high = rises["rise"], rises["rise"] >= LEAST_RISE_PPM
    in_band = rise.between(rises["low"], rises["high"]).astype(float).where(rises["estimate"].notna())
    facts = {
        "mae": (rises["estimate"].fillna(0) - rise).abs(),
        "no_rise": rise.abs(),
        "in_band": in_band,
        "high_in_band": in_band.where(high),
        "ventilated": rises["ventilate"].astype(float),
        "stuffy_ventilated": rises["ventilate"].astype(float).where(OUTDOOR_PPM + rise >= STUFFY_PPM),
    }
    table = pd.DataFrame(facts).groupby(rises["room"]).mean()
    return table.assign(share=table["mae"] / table["no_rise"], peak=rise.groupby(rises["room"]).max())


def scores(rooms):
    rises = borrowed_rises(rooms)
    table = by_room(rises[rises["elapsed_min"] >= SCORED_FROM_MIN])
    return table[table["peak"] >= LEAST_RISE_PPM]


def lacking(room, channels):
    nodes = []
    for node in room.nodes:
        if kept := [place for place, channel in enumerate(node.channels) if channel not in channels]:
            nodes.append(
                replace(node, channels=tuple(node.channels[i] for i in kept), values=node.values[:, kept])
            )
    return replace(room, nodes=tuple(nodes))


def merges(rooms):
    """The share of no rise's error for each merge: with the rooms as they are, and with unlike channels.

    For the latter a third lose their light sensor and a third their motion sensor, in each of three turns.
    """
    from benchmarks import sharing_rivals as rivals
    from corrfl_stream.air.sharing.fits import merge

    def share(some, make):
        # A merge that learns starts afresh with each half of the rooms, whose pool has just been made.
        with patch("corrfl_stream.offline.borrowing.outlooks_of", lambda *given: merged_by(make(), *given)):
            return scores(some)["share"].mean()

    def merged_by(rule, *given):
        with patch("corrfl_stream.roles.sharing.weight_store.merge", rule):
            return outlooks_of(*given)

    turns = [
        [lacking(room, LACKING[(i // 2 + turn) % 3]) for i, room in enumerate(rooms)] for turn in range(3)
    ]
    makers = {
        "median of like fits (the product)": lambda: merge,
        "mean of like fits": lambda: rivals.mean_of_like_fits,
        "plain mean": lambda: rivals.plain_mean,
        "CorrFL": rivals.CorrFLMapping,
    }
    return pd.DataFrame(
        {
            name: {"as they are": share(rooms, make), "unlike": np.mean([share(t, make) for t in turns])}
            for name, make in makers.items()
        }
    ).T


def young(rooms):
    """The MAE over a day's loss from day 5.5, of rooms that have had their CO₂ sensor for only some hours."""

    def fitted_late(room, hours):
        def cut(series):
            since_min = series.minutes - room.start - SCORED_FROM_MIN
            kept = (since_min >= -60 * hours) & (since_min < 0) | ("co2" not in series.channels)
            return replace(series, minutes=series.minutes[kept], values=series.values[kept])

        return replace(room, nodes=tuple(map(cut, room.nodes)), labels=cut(room.labels))

    errors, day = [], slice(SCORED_FROM_MIN, SCORED_FROM_MIN + DAY_MIN)
    for hours in AGES_H:
        for half in (rooms[::2], rooms[1::2]):
            new = {room.name: fitted_late(room, hours) for room in half}
            together = outlooks_of([new.get(room.name, room) for room in rooms], length_min=day.stop)
            for room in (room for room in half if new[room.name].has_co2):
                runs = {"shared": together[room.name][0], "alone": outlook_of(new[room.name])[0]}
                truth = readings_at(room.labels, runs["alone"].minutes[day])
                maes = {name: np.nanmean(np.abs(run.ahead[day, 0, 0] - truth)) for name, run in runs.items()}
                errors.append({"hours": hours, "room": room.name, **maes})
    return pd.DataFrame(errors)


def visit(rooms, visitors):
    """Rooms of other buildings, each taught by all of `rooms`, and scored from its third day."""
    frames = []
    for room in visitors:
        # No room borrows from a later time, so the teachers are moved, by whole weeks.
        shift_min = (room.start - max(teacher.end for teacher in rooms)) // (7 * DAY_MIN) * 7 * DAY_MIN
        together = [*(moved(teacher, shift_min) for teacher in rooms), without_co2(room)]
        run, _ = outlooks_of(together)[room.name]
        frame = pd.DataFrame(run.ahead[:, 0] - OUTDOOR_PPM, columns=["estimate", "low", "high"])
        rise = readings_at(room.labels, run.minutes) - np.percentile(room.labels.values, 2)
        frames.append(frame.assign(room=room.name, ventilate=run.ventilate, rise=rise)[2 * DAY_MIN :])
    return by_room(pd.concat(frames, ignore_index=True).dropna(subset="rise"))


def moved(room, shift_min):
    nodes = tuple(replace(node, minutes=node.minutes + shift_min) for node in room.nodes)
    return replace(room, nodes=nodes, labels=replace(room.labels, minutes=room.labels.minutes + shift_min))


def measure():
    mean = scores(simulate_rooms(14, 6)).mean()
    what = "Rise in CO₂ of a room without a CO₂ sensor, simulated, MAE"
    return [row(what, mean["mae"], "ppm", "no rise", mean["no_rise"])]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--merges", action="store_true", help="compare the ways to merge")
    parser.add_argument("--young", action="store_true", help="rooms whose CO₂ sensor is new")
    parser.add_argument("--visitors", type=Path, help="rooms of other buildings, to be taught by DATA")
    parser.add_argument("--timezone", help="that of DATA")
    options = parser.parse_args()
    rooms = [
        room for room in load_rooms(options.data, ReadOptions(timezone=options.timezone)) if room.has_co2
    ]
    table = scores(rooms)
    table.loc["mean of the rooms"] = mean = table.mean()
    print(table.round(2).to_string())
    print(f"{mean['share']:.3f} of the error of guessing no rise; the reach is {REACH}.\n")
    if options.merges:
        print(merges(rooms).round(3).to_string(), end="\n\n")
    if options.young:
        print(young(rooms).drop(columns="room").groupby("hours").mean().round(1).to_string(), end="\n\n")
    if options.visitors:
        print(visit(rooms, load_rooms(options.visitors)).round(2).to_string())


if __name__ == "__main__":
    use_compiler()
    main()
