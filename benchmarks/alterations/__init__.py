"""Alters honest records by seeded generators, and counts what an audit reports."""
