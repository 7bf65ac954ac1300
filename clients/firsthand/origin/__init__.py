"""Versions, publications and adoptions: writing them to a ledger, and reading them back verified."""
