"""`corrfl run`: the whole live product in one process, with its state in a folder."""
