"""What a `harness.toml` says, as values. Each module is one part of that file."""
