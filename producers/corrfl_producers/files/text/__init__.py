"""From bytes to tables of text, and from text to numbers."""
