"""The wall clock, CPU time and memory of `corrfl backtest`, from start to finish."""

import resource
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.rows import row
from testbed import SHARED_DATA
from testbed.stack import CORRFL

YEAR_LONG = ("hka-n112", "hka-n203")
"""The two rooms of more-rooms that the 36 are copies of."""


def _cpu_s():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cost(data, *flags):
    """Wall seconds, CPU seconds and peak MB. Pages that the processes share are counted once."""
    began_s, cpu_s, peak_mb = time.monotonic(), _cpu_s(), 0
    run = psutil.Popen(
        [*CORRFL, "backtest", data, *flags], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while run.poll() is None:
        with suppress(psutil.NoSuchProcess):
            children = sum(child.memory_full_info().uss for child in run.children())
            peak_mb = max(peak_mb, (run.memory_info().rss + children) / 1e6)
        time.sleep(0.05)
    assert run.returncode == 0, f"corrfl backtest {data} failed"
    return time.monotonic() - began_s, _cpu_s() - cpu_s, peak_mb


def _rows(title, data, *flags, most_s=None, most_mb=None):
    figures = zip(cost(data, *flags), ("s", "CPU s", "MB"), (most_s, None, most_mb), strict=True)
    return [
        row(f"Backtest of {title}", value, unit, reach=str(most or ""), holds=most and value <= most)
        for value, unit, most in figures
    ]


def measure():
    office, more = SHARED_DATA / "rooms" / "uci-office", SHARED_DATA / "more-rooms"
    if not more.exists():
        return [row("corrfl backtest", None, "s", "skipped: the shared data is not here")]
    cost(office)  # The first run after an install compiles the kernels.
    with tempfile.TemporaryDirectory() as year:
        for number in range(36):
            shutil.copytree(more / YEAR_LONG[number % 2], Path(year, f"room{number:02}"))
        return [
            *_rows("one room of 16 days", office, most_s=1.6, most_mb=307),
            *_rows("one room of 16 days, with --json", office, "--json"),
            *_rows("more-rooms", more, most_s=5.3),
            *_rows("more-rooms, with --json", more, "--json"),
            *_rows("36 rooms that report every 15 minutes for a year", year, most_s=28),
        ]
