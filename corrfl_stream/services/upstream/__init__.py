"""A site's link to a central trainer, which `--upstream` turns on. `services/relay` is the other end."""
