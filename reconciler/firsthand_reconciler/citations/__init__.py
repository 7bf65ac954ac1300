"""Finds a report's quotations in a run, and says who wrote each."""

from firsthand_reconciler.citations.locate import Citation, Label, citations_json, locate, shares
from firsthand_reconciler.citations.quotations import Quotation, quotations, read_quotations

__all__ = [
    "Citation",
    "Label",
    "Quotation",
    "citations_json",
    "locate",
    "quotations",
    "read_quotations",
    "shares",
]
