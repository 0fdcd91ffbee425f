"""The worker trains the nodes, publishes their forecasts, and sends their weights to the trainer."""
