"""The sign list: positions, and one row for each sign."""
