"""A folder for each harness: `harness.toml`, and `reader.py` if its record has a format of its own."""
