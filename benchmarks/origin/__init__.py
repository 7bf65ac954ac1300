"""Origin attribution on generated histories: `python -m benchmarks.origin --help`."""
