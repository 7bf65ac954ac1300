"""The verifier. It does no I/O: evidence comes in as values and iterators, and trust as a `Trust`."""

from firsthand_proto.verify.result import Basis, Erasure, Outcome, Problem, Stamped, Verification

__all__ = ["Basis", "Erasure", "Outcome", "Problem", "Stamped", "Verification"]
