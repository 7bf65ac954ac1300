"""Finds runs by what was witnessed in them. What it finds are candidates: only an audit is evidence."""

from firsthand.auditing.index.found import Found, Match, Uncovered
from firsthand.auditing.index.searching import Index

__all__ = ["Found", "Index", "Match", "Uncovered"]
