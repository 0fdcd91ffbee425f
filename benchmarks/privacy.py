"""Whether what a site sends upstream tells when a room was in use.

python -m benchmarks.privacy [DATA] [--site-rooms N]

It runs on simulated rooms, or on those in DATA that have a motion sensor. A classifier learns from some sites
to tell whether a room was in use in an hour, or a day, and is scored on the other sites. It is given the time
of the week and all that was sent, and is compared with one that has only the time of the week.
"""

import argparse
from pathlib import Path

from benchmarks.rows import row
from corrfl_stream.load import load_rooms
from testbed.privacy.attack import FOLDS, SPANS, attack
from testbed.privacy.recording import MODES, measured, record, simulated

ROOMS, DAYS = 12, 8
"""The week on which a site's first lesson rests, and a day in which that is sent."""


def rows(recordings):
    made = []
    for mode in MODES:
        for name, span in SPANS.items():
            score, title = attack(recordings, mode, span), f"Telling the {name} in use, {mode}"
            unit = "AUC (gain {:+.3f} to {:+.3f})".format(*score.gain_interval)
            # With the weights it must find the leak, or finding none without them would mean nothing.
            hidden = mode == "default"
            reach = f"gains {'at most' if hidden else 'over'} {span.most_gain}"
            holds = (score.gain <= span.most_gain) == hidden
            made.append(
                row(title, score.with_records, unit, "the time of the week", score.clock_alone, reach, holds)
            )
            made.append(
                row("  within each room", score.within_rooms[1], "AUC", "the same", score.within_rooms[0])
            )
    return made


def measure():
    """Each room is a site of its own, so that no other room hides it."""
    return rows(record([simulated(DAYS, seed) for seed in range(ROOMS)]))


def main():
    from benchmarks.__main__ import show

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--site-rooms", type=int, default=1, metavar="N", help="the rooms of each site")
    options = parser.parse_args()
    if options.data:
        rooms = [
            measured(r) for r in load_rooms(options.data) if any("pir" in node.channels for node in r.nodes)
        ]
    else:
        rooms = [simulated(DAYS, seed) for seed in range(ROOMS)]
    if not 0 < options.site_rooms <= len(rooms) // FOLDS:
        parser.error(f"it takes {FOLDS} sites, and there are {len(rooms)} rooms with a motion sensor")
    show(rows(record(rooms, options.site_rooms)))


if __name__ == "__main__":
    main()
