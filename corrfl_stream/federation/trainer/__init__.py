"""The trainer: averages each group, and rebuilds one that is missing."""
