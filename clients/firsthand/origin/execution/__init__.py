"""Runs untrusted candidate programs against a probe, outside this process."""
