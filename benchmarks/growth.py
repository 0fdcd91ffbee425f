"""How a backtest's CPU time grows with the rooms and with the days."""

import time
from collections import defaultdict
from statistics import fmean

from benchmarks.rows import row
from corrfl_producers.simulator import simulate_rooms
from corrfl_stream.offline.backtest import Backtest
from corrfl_stream.settings.replay import Schedule

DAYS, ROUNDS = 14, 2


def cpu_s(days, rooms):
    simulated = simulate_rooms(days, rooms)
    orders = Schedule(outage="m3", outage_for=days * 1440 // 5).orders(simulated)
    began_s = time.process_time()
    Backtest(simulated, orders=orders, keep_forecasts=False).run()
    return time.process_time() - began_s


def measure():
    cpu_s(2, 1)
    # A virtual machine's speed drifts by more than the tenth that is allowed. So the short run is repeated
    # around the long ones, for as long as they take.
    short, rooms, days = (DAYS, 1), (DAYS, 10), (10 * DAYS, 1)
    times_s = defaultdict(list)
    for size in [*[short] * 3, rooms, *[short] * 4, days, *[short] * 3] * ROUNDS:
        times_s[size].append(cpu_s(*size))
    one_s, rooms_s, days_s = (fmean(times_s[size]) for size in (short, rooms, days))
    baseline = f"one simulated room, {DAYS} days"
    return [
        row(f"Ten times the {what}", took_s, "CPU s", baseline, one_s, "at most 11×", took_s <= 11 * one_s)
        for what, took_s in (("rooms", rooms_s), ("days", days_s))
    ]
