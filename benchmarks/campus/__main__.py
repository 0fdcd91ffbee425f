"""The campus benchmark at a size of your choice: python -m benchmarks.campus [--rooms N] [--minutes N]"""

import argparse
import os

from benchmarks.__main__ import show
from benchmarks.campus import MINUTES, ROOMS, measure

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--rooms", type=int, default=ROOMS)
parser.add_argument("--minutes", type=int, default=MINUTES, help="that are timed, after those for the start")
options = parser.parse_args()
if options.rooms < 2 or options.minutes < 3:
    parser.error("it takes 2 rooms and 3 minutes at least, so that one room can fall silent and be missed")
os.environ["OMP_NUM_THREADS"] = "1"
show(measure(options.rooms, options.minutes))
