"""The referee: in a replay, scores what was withheld."""
