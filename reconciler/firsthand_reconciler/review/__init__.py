"""Judges a range of commits: the runs that wrote it, its tests, and the signed statements that say so."""
