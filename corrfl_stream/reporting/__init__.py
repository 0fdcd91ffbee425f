"""What the roles report, gathered for the terminal, the page, the metrics and the summary."""
