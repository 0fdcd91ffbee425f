"""The CPU time and memory that each role takes for one of the campus's rooms, in one process with no broker.

python -m benchmarks.campus.profile [--rooms N] [--minutes N] [--calls ROLE ...]

Each role gets a batch every second, looks for timeouts every 5 s and reports every 30 s, as the run loop
has it do on a partition of 1,000 rooms. The rooms have learned for two days, by when their state has its
full size. `--calls` lists the functions in which those roles, or the monitor, spend their time.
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
from corrfl_stream.compiled import use_compiler
from corrfl_stream.roles.saving import restore, save
from corrfl_stream.services.monitor.board import Board
from testbed.world import Record

SWEEP_EVERY_S, REPORT_EVERY_S = 5, 30
PARTS = ("decode", "step", "sweep", "report", "encode")


class Profile:
    def __init__(self, campus):
        self.campus, self.calls = campus, {}
        self.cpu_s, self.memory, self.save_s = defaultdict(float), {}, {}
        self.queues = {role.name: defaultdict(list) for role in campus.roles}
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
        for role in self.campus.roles:
            if topic in role.inputs:
                self.queues[role.name][topic].append(record)
        if topic == topics.SCORES:
            self.reports.append(record)

    def play(self, minute):
        for second, sends in enumerate(self.campus.sends(minute)):
            self.unix_s, self.reports = self.unix_s + 1, []
            for room, topic, value in sends:
                self.append(topic, room.encode(), value)
            for role in self.campus.roles:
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

    def save(self):
        for role in self.campus.roles:
            began_s = time.process_time()
            sum(map(len, save(role)))
            self.save_s[role.name] = time.process_time() - began_s


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rooms", type=int, default=200)
    parser.add_argument("--minutes", type=int, default=3)
    parser.add_argument("--calls", nargs="+", default=[], metavar="ROLE")
    options = parser.parse_args()
    use_compiler()
    # The first minute is not timed, and the dispatch step comes after the last.
    campus = Campus(options.rooms, 1, 1 + options.minutes, minutes_to_step=2 + options.minutes, days=2)
    profile = Profile(campus)
    gc.freeze()
    profile.play(0)
    profile.cpu_s.clear()
    profile.calls = {name: cProfile.Profile(time.process_time) for name in options.calls}
    for minute in range(options.minutes):
        profile.play(1 + minute)
    profile.save()
    for name, calls in profile.calls.items():
        print(f"The {name}:")
        pstats.Stats(calls).strip_dirs().sort_stats("cumtime").print_stats(45)
    print("µs of CPU for each room-minute; then for each room, µs to save it and kB of Python's and numpy's")
    print(f"{'':10}", *(f"{name:>8}" for name in (*PARTS, "all", "save", "kB")))
    for name in (*profile.memory, "monitor"):
        parts_us = [1e6 * profile.cpu_s[name, part] / options.rooms / options.minutes for part in PARTS]
        once = 1e6 * profile.save_s.get(name, 0), profile.memory.get(name, 0) / 1000
        figures = *parts_us, sum(parts_us), *(x / options.rooms for x in once)
        print(f"{name:10}", *(f"{x:8.0f}" for x in figures))


if __name__ == "__main__":
    main()
