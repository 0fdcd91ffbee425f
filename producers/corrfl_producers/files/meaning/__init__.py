"""What a table's series are: whose, of which channel, and in which unit."""
