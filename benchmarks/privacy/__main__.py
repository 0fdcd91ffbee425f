import argparse
from pathlib import Path

from benchmarks import privacy
from benchmarks.__main__ import show
from benchmarks.privacy.recording import measured, record
from corrfl_producers.load import load_rooms

parser = argparse.ArgumentParser(description=privacy.__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("data", type=Path, nargs="?")
if data := parser.parse_args().data:
    rooms = [room for room in load_rooms(data) if any("pir" in node.channels for node in room.nodes)]
    if len(rooms) < privacy.FOLDS:
        parser.error(f"it takes {privacy.FOLDS} rooms that have a motion sensor, and {data} has {len(rooms)}")
    show(privacy.rows([record(*measured(room)) for room in rooms]))
else:
    show(privacy.measure())
