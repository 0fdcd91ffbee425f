"""How a backtest's CPU time grows with the rooms and with the days."""

import time

from benchmarks.rows import row
from corrfl_producers.simulator import simulate_rooms
from corrfl_stream.offline.backtest import Backtest
from corrfl_stream.settings import Schedule

DAYS = 14


def cpu_s(days, rooms):
    simulated = simulate_rooms(days, rooms)
    orders = Schedule(outage="m3", outage_for=days * 1440 // 5).orders(simulated)
    began_s = time.process_time()
    Backtest(simulated, orders=orders, keep_forecasts=False).run()
    return time.process_time() - began_s


def measure():
    cpu_s(2, 1)
    one_s, rooms_s, days_s = cpu_s(DAYS, 1), cpu_s(DAYS, 10), cpu_s(10 * DAYS, 1)
    baseline = f"one simulated room, {DAYS} days"
    return [
        row(f"Ten times the {what}", took_s, "CPU s", baseline, one_s, "at most 11×", took_s <= 11 * one_s)
        for what, took_s in (("rooms", rooms_s), ("days", days_s))
    ]
