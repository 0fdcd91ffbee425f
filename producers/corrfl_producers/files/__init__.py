"""Reading files. `gather` takes each source through `text`, `times` and `meaning`; `rooms` joins them."""
