"""Every setting, declared once. Each is a flag, a `CORRFL_*` variable and a key of the TOML file."""
