"""When each row of a table was taken."""
