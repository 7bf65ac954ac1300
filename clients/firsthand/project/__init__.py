"""A project's `.firsthand.toml`, the user's approval of it, and the shims that witness every run there."""
