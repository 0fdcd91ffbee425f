"""What the tests and the benchmarks share: simulated rooms, and ways to run the product on them."""
