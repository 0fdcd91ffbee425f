"""How well a room's CO₂ is known for a day without its sensor, beside `hold` and `usual`.

python -m benchmarks.estimate DATA ... [--after 55,65,75,85] [--timezone ZONE] [--together]

Each room loses its sensor for 24 hours after each share of its readings, in a run of its own.
With --together the folder's other rooms are in that run too, and teach it.
"""

import argparse
from pathlib import Path

from benchmarks.rows import row
from corrfl_producers.simulator import simulate_rooms
from corrfl_stream.compiled import use_compiler
from corrfl_stream.load import load_rooms
from testbed.lost_sensor import AFTER_PCT, MODELS, scores


def measure():
    mean = scores(simulate_rooms(28)).mean()
    return [
        row(
            f"Estimate for a day without the CO₂ sensor, simulated, MAE beside {model}",
            mean["estimate"],
            "ppm",
            model,
            mean[model],
        )
        for model in MODELS[1:]
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", nargs="+", type=Path)
    parser.add_argument("--after", type=lambda text: [float(x) for x in text.split(",")], default=AFTER_PCT)
    parser.add_argument("--timezone")
    parser.add_argument("--together", action="store_true")
    options = parser.parse_args()
    for folder in options.data:
        table = scores(load_rooms(folder), options.after, options.timezone, options.together)
        table.loc["mean of the rooms"] = mean = table.mean()
        print(table.round(1).assign(**table[["in_band", "within_it"]].round(2)).to_string(na_rep=""))
        print(
            f"{folder.name}: {mean['estimate'] / mean['hold']:.3f} of hold's MAE, and in high minutes "
            f"{mean['high_estimate'] / mean['high_usual']:.3f} of usual's.\n"
        )


if __name__ == "__main__":
    use_compiler()
    main()
