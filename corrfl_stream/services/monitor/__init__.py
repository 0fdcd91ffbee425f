"""The monitor: a Faust app that turns reports and events into metrics and a status page."""
