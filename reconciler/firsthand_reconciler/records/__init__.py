"""A record as values, and what the readers of all harnesses share."""
