"""A seeded run of the state machines. An even seed is a replay with delays, duplicates, reordering, crashes
and clock jumps. An odd one is a live building, whose devices change.

python -m tests.federation.simulation FIRST COUNT      runs that many seeds, and prints those that fail
"""

import random
import sys
from functools import cache

from corrfl_schemas import topics
from corrfl_schemas.control import OutageOrder
from corrfl_stream.offline.backtest import Backtest
from testbed.checker import Facts, problems
from testbed.rooms import START, logged, small_room
from testbed.world import QUICK, World
from tests.federation.changing_building import simulate_building

MINUTES = 144
SCENES = 24
TIMEOUT_S = 8
TICK_S = 0.5


@cache
def scene(number):
    """A room with its own gaps and scheduled outage, and the facts of its undisturbed run."""
    dice = random.Random(number)

    def span(longest):
        start = dice.randrange(MINUTES - 20)
        return start, start + dice.randrange(1, longest)

    gaps = {name: [span(12)] for name in dice.sample(["a", "b", "c", "d", "labels"], 2)}
    rooms = [small_room(MINUTES, seed=number, gaps=gaps)]
    orders = [
        OutageOrder(room="lab", group=group, start=START + start, end=START + stop)
        for group, (start, stop) in (
            (g, span(70)) for g in dice.sample(["m1", "m2", "m3"], dice.choice([1, 1, 2]))
        )
    ]
    return rooms, orders, Facts(logged(Backtest(rooms, QUICK, orders, keep_forecasts=False)))


def simulate(seed):
    """The world at the end, and what is wrong with it."""
    return (simulate_building if seed % 2 else simulate_replay)(seed)


def simulate_replay(seed):
    dice = random.Random(seed)
    rooms, orders, undisturbed = scene(seed // 2 % SCENES)
    world = World(rooms, orders=orders, timeout_s=TIMEOUT_S, referee=False)
    away = dict.fromkeys([*world.processes, *world.producers], 0)
    """The tick at which each next runs."""

    def cut(start, end):
        return end if dice.random() < 0.7 else dice.randint(start, end)

    for tick in range(10_000):
        if all(producer.elapsed_min >= MINUTES for producer in world.producers.values()):
            break
        world.wall_s += TICK_S if dice.random() < 0.95 else dice.choice([30, 3600, 10**6])
        for name in dice.sample(list(away), len(away)):
            if tick < away[name]:
                continue
            # The server may be away for longer than the timeout. A group that is, is really missing.
            away[name] = tick + dice.choice(
                [1, 1, 1, 2, 20 if name in ("trainer", "combiner", "outlook") else 2]
            )
            if producer := world.producers.get(name):
                blocks = list(producer.play(producer.elapsed_min + dice.randrange(24)))
                world.publish(dice.sample(blocks, len(blocks)))
                continue
            process = world.processes[name]
            if not process.running:
                process.restart()
                away[name] = tick + 1
            elif dice.random() < 0.1:
                process.checkpoint()
            process.turn(cut, dice.choice(["before", "after"]) if dice.random() < 0.04 else None)
        for topic in (topics.READINGS, topics.LABELS, topics.HEARTBEATS):
            for old in dice.choices(world.topics[topic], k=2) if world.topics[topic] else ():
                world.append(topic, old.key, old.value)
    for process in world.processes.values():
        if not process.running:
            process.restart()
    while True:
        before = sum(map(len, world.topics.values()))
        world.run(TICK_S)
        if sum(map(len, world.topics.values())) == before:
            break
    # Long after the end, nobody may be reported missing.
    world.run(2 * TIMEOUT_S + 16, tick_s=1)
    return world, problems(world.log(), undisturbed) + world.reasons()


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    failed = 0
    for seed in range(first, first + count):
        if found := simulate(seed)[1]:
            failed += 1
            print(f"seed {seed}: {found}", flush=True)
    print(f"{count - failed} passed, {failed} failed")
    sys.exit(failed > 0)
