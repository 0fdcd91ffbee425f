"""The worker: trains the nodes, forecasts, and dispatches their weights."""
