"""cline."""
