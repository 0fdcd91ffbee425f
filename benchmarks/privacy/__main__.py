import argparse
from pathlib import Path

from benchmarks import privacy
from benchmarks.__main__ import show
from benchmarks.privacy.recording import measured, record, simulated
from corrfl_stream.load import load_rooms

parser = argparse.ArgumentParser(description=privacy.__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("data", type=Path, nargs="?")
parser.add_argument("--site-rooms", type=int, default=1, metavar="N", help="the rooms of each site")
options = parser.parse_args()
if options.data:
    rooms = [measured(r) for r in load_rooms(options.data) if any("pir" in node.channels for node in r.nodes)]
else:
    rooms = [simulated(privacy.DAYS, seed) for seed in range(privacy.ROOMS)]
if not 0 < options.site_rooms <= len(rooms) // privacy.FOLDS:
    parser.error(f"it takes {privacy.FOLDS} sites, and there are {len(rooms)} rooms with a motion sensor")
show(privacy.rows(record(rooms, options.site_rooms)))
