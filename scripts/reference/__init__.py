"""Writes the manual's reference of commands, harnesses and rules from the code: `make reference`."""
