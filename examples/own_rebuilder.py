"""Score a rebuilder of your own beside the built-in ones: python examples/own_rebuilder.py [DATA]"""

import sys

from corrfl_producers.simulator import simulate_rooms
from corrfl_stream.learning.rebuilder import UNITS
from corrfl_stream.offline.backtest import backtest


class OutputDelta:
    """The frozen weights, with only the output layer moved as the peers moved theirs."""

    def observe(self, observation):
        """Called at every dispatch step with each group's weights. This one learns nothing from them."""

    def rebuild(self, outage):
        weights = outage.frozen.weights.copy()
        for change in outage.changes.values():
            weights[-UNITS:] += change[-UNITS:] / len(outage.changes)
        return weights


if __name__ == "__main__":
    data = sys.argv[1] if len(sys.argv) > 1 else simulate_rooms(days=7)
    run = backtest(data, rebuilders={"output_delta": OutputDelta}, outage="m3", outage_for="2d")
    print("MAE in ppm while m3 is silent" + ("" if len(sys.argv) > 1 else ", in a simulated room"))
    print(run.outages.pivot_table(index="model", columns="room", values="mae").round(2))
