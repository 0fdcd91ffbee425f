"""The CPU time and memory that each role takes for one of the campus's rooms, in one process with no broker.

python -m benchmarks.campus.profile [--rooms N] [--minutes N] [--calls ROLE ...]

Each role gets a batch every second, looks for timeouts every 5 s and reports every 30 s, as the run loop
has it do on a partition of 1,000 rooms. The rooms have learned for two days, by when their state has its
full size. The memory is Python's and numpy's, without torch's.
`--calls` lists the functions in which those roles, or the monitor, spend their time.
"""

import argparse
import cProfile
import gc
import pstats
import time
import tracemalloc
from collections import defaultdict
from contextlib import contextmanager, nullcontext

from benchmarks.campus.rooms import Campus
from corrfl_schemas import topics
from corrfl_schemas.decode import decode
from corrfl_schemas.encode import encode
from corrfl_schemas.messages import topic_of
from corrfl_stream.roles.core.timing import Timeouts
from corrfl_stream.roles.saving import restore, save
from corrfl_stream.roles.sharing.role import Sharer
from corrfl_stream.services.monitor.board import Board
from testbed.world import Record

SWEEP_EVERY_S, REPORT_EVERY_S = 5, 30
PARTS = ("decode", "step", "sweep", "report", "encode")


class Profile:
    def __init__(self, campus):
        self.campus, self.calls = campus, {}
        self.cpu_s, self.memory = defaultdict(float), {}
        self.roles = [*campus.roles, Sharer(campus.roles[0].recipe, Timeouts())]
        self.queues = {role.name: defaultdict(list) for role in self.roles}
        self.board, self.unix_s = Board(), 60 * campus.start - 30
        for role in campus.roles:
            parts = list(campus.parts(role))
            tracemalloc.start()
            restore(role, parts)
            self.memory[role.name] = tracemalloc.get_traced_memory()[0]
            tracemalloc.stop()

    @contextmanager
    def timing(self, name, part):
        with self.calls.get(name, nullcontext()):
            began_s = time.process_time()
            yield
            self.cpu_s[name, part] += time.process_time() - began_s

    def append(self, topic, key, value):
        record = Record(key, value, 0, 1000 * self.unix_s)
        for role in self.roles:
            if topic in role.inputs:
                self.queues[role.name][topic].append(record)
        if topic == topics.SCORES:
            self.reports.append(record)

    def play(self, minute):
        for second, sends in enumerate(self.campus.sends(minute)):
            self.unix_s, self.reports = self.unix_s + 1, []
            for room, topic, value in sends:
                self.append(topic, room.encode(), value)
            for role in self.roles:
                self.turn(role, 60 * minute + second)
            with self.timing("monitor", "step"):
                for record in self.reports:
                    self.board.read(topics.SCORES, record)

    def turn(self, role, now_s):
        batch, self.queues[role.name] = self.queues[role.name], defaultdict(list)
        clock_min = (self.unix_s + 30) // 60
        with self.timing(role.name, "decode"):
            messages = [message for topic in role.inputs for message in decode(topic, batch[topic])]
        with self.timing(role.name, "step"):
            out = role.step(messages, now_s, False, clock_min)
        with self.timing(role.name, "sweep"):
            out += role.step([], now_s, True, clock_min) if now_s % SWEEP_EVERY_S == 0 else []
        with self.timing(role.name, "report"):
            out += role.reports() if now_s % REPORT_EVERY_S == 0 else []
        with self.timing(role.name, "encode"):
            encoded = [(topic_of(message), *encode(message)) for message in out]
        for topic, key, values in encoded:
            for value in values:
                self.append(topic, key, value)

    def show(self, title, count):
        """Print the times since the last call, divided by `count`."""
        for name, calls in self.calls.items():
            print(f"The {name}:")
            pstats.Stats(calls).strip_dirs().sort_stats("cumtime").print_stats(45)
            calls.clear()
        print(f"{title}\n{'':10}", *(f"{name:>8}" for name in (*PARTS, "all")))
        for name in (*self.queues, "monitor"):
            parts_us = [1e6 * self.cpu_s[name, part] / count for part in PARTS]
            print(f"{name:10}", *(f"{us:8.0f}" for us in (*parts_us, sum(parts_us))))
        self.cpu_s.clear()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rooms", type=int, default=200)
    parser.add_argument("--minutes", type=int, default=3)
    parser.add_argument("--calls", nargs="+", default=[], metavar="ROLE")
    options = parser.parse_args()
    # The first minute is not timed. At the dispatch step the rooms also share their weights.
    campus = Campus(options.rooms, 1, options.minutes + 3, minutes_to_step=options.minutes + 2, days=2)
    profile = Profile(campus)
    gc.freeze()
    profile.play(0)
    profile.cpu_s.clear()
    profile.calls = {name: cProfile.Profile(time.process_time) for name in options.calls}
    for minute in range(1, options.minutes + 1):
        profile.play(minute)
    profile.show("µs for each room in a usual minute", options.rooms * options.minutes)
    profile.play(options.minutes + 1)
    profile.play(options.minutes + 2)
    profile.show("µs for each room in the two minutes around a dispatch step", options.rooms)
    for role in campus.roles:
        began_s = time.process_time()
        stored_kb = sum(map(len, save(role))) / 1000 / options.rooms
        save_us = 1e6 * (time.process_time() - began_s) / options.rooms
        held_kb = profile.memory[role.name] / 1000 / options.rooms
        print(f"{role.name}: a room holds {held_kb:.0f} kB, and saves {stored_kb:.0f} kB in {save_us:.0f} µs")


if __name__ == "__main__":
    main()
