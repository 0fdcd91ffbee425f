"""The figures of docs/sensors.md.

python -m benchmarks.sensors ../shared/data
"""

import sys
import time
from pathlib import Path

import numpy as np

from corrfl_schemas.sensing import DAY_MIN
from corrfl_stream.compiled import use_compiler
from corrfl_stream.load import load_rooms
from corrfl_stream.trust.labels import label_room
from corrfl_stream.trust.selector import LabelScreen, warm_up
from testbed.sensor_faults import failovers, set_aside, stuck_days


def speed(room):
    warm_up()
    year, screen = np.resize(room.labels.values[:, 0], 365 * DAY_MIN), LabelScreen()
    began_s = time.process_time()
    LabelScreen().keep(0, year)
    year_s, began_s = time.process_time() - began_s, time.process_time()
    for minute in range(10_000):
        screen.keep(minute, year[minute : minute + 1])
    return (
        f"A room-year: {year_s:.3f} CPU s. One minute alone: {(time.process_time() - began_s) * 100:.0f} µs."
    )


def main(data):
    folders = {name: load_rooms(data / name) for name in ("rooms", "building", "classrooms", "two-sensors")}
    for name, rooms in folders.items():
        readings, aside = np.sum([set_aside(room) for room in rooms], axis=0)
        print(f"{name}: {len(rooms)} rooms, {aside:,} of {readings:,} plausible readings set aside")
    print(
        "\nA sensor stuck for a day in building, MAE in ppm",
        stuck_days(folders["building"]).round(2).to_string(),
        sep="\n",
    )
    for room in folders["two-sensors"]:
        errors = failovers(room)
        print(
            f"\n{room.name}, {len(errors)} failovers, MAE in ppm", errors.mean().round().unstack(), sep="\n"
        )
        print(*(remark.what for remark in label_room(room.name, room.nodes).remarks), sep="\n")
    print(speed(folders["rooms"][0]))


if __name__ == "__main__":
    use_compiler()
    main(Path(sys.argv[1]))
