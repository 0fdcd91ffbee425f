"""The CPU time, bytes and memory of a federation's processes, with their children. It needs Linux."""

import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import numpy as np
import psutil

from testbed.wire import Wire

IDLE_S = 20


def family(pid):
    return [process := psutil.Process(pid), *process.children(recursive=True)]


def _cpu_s(pid):
    total_s = 0
    for process in family(pid):
        # Another process's CPU clock, as clock_getcpuclockid gives it. /proc counts only hundredths.
        own_s = time.clock_gettime(~process.pid << 3 | 2)
        total_s += own_s + sum(process.cpu_times()[2:4])
    return total_s


def _resident_mb(pid):
    """Libraries that its processes share count once."""
    sizes = []
    for process in family(pid):
        with suppress(psutil.NoSuchProcess):
            sizes.append(process.memory_info())
    return (sum(size.rss - size.shared for size in sizes) + max(size.shared for size in sizes)) / 1e6


@dataclass
class Meters:
    """Each reading is the sites' CPU seconds, the centre's, and the bytes up and down between them."""

    sites: list[int]
    centre: list[int]
    wire: Wire
    site_mb: float = 0
    """The most that any site has held during the rounds."""

    def _read(self):
        cpu_s = (sum(map(_cpu_s, pids)) for pids in (self.sites, self.centre))
        return np.array([*cpu_s, self.wire.up_bytes, self.wire.down_bytes]), time.monotonic()

    @contextmanager
    def rounds(self, count):
        """Around rounds that run back to back. Then it watches the same processes wait."""
        over = threading.Event()

        def watch_memory():
            while True:
                self.site_mb = max(self.site_mb, *map(_resident_mb, self.sites))
                if over.wait(0.25):
                    return

        before, began_s = self._read()
        (watching := threading.Thread(target=watch_memory)).start()
        try:
            yield
        finally:
            over.set()
            watching.join()
        after, ended_s = self._read()
        self.each_round, self.round_s = (after - before) / count, (ended_s - began_s) / count
        time.sleep(IDLE_S)
        later, later_s = self._read()
        self.idle_a_second = (later - after) / (later_s - ended_s)

    def paced(self, round_s):
        """A round that lasts this long, as it does in a building."""
        return self.each_round + self.idle_a_second * (round_s - self.round_s)
