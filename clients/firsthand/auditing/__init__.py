"""Fetching evidence, auditing, monitoring, anchoring and the examiner."""
