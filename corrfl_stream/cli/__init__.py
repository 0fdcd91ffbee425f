"""The commands. Each imports what it runs when it runs, so a worker never loads torch."""
