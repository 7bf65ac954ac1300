"""Which step of which run wrote each line of a file, from witnessed contents alone."""
