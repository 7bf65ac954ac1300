"""Fetching evidence, from a ledger or a bundle, and putting it before the verifier."""

from firsthand.auditing.evidence.exporting import export
from firsthand.auditing.evidence.loading import Loaded, is_bundle, load

__all__ = ["Loaded", "export", "is_bundle", "load"]
