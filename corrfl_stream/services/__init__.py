"""All that does I/O and keeps running."""
