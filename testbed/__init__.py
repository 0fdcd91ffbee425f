"""What the tests and the benchmarks share: simulated rooms, and ways to run the product on them."""

from pathlib import Path

ROOT = Path(__file__).parents[1]
SHARED_DATA = ROOT.parent / "shared" / "data"
