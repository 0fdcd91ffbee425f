"""A local broker, and the supervisor of the demo's processes."""
