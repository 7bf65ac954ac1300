"""The result of a search."""

from dataclasses import dataclass, field

from firsthand.sdk.reading import RunInfo
from firsthand_reconciler.facts import counted
from firsthand_reconciler.index.entry import Summary

_MOST_NAMED = 3


@dataclass(frozen=True)
class Match:
    """A run that was found."""

    run: RunInfo
    summary: Summary
    tokens: frozenset[int] = frozenset()  # of a search for any of several tokens, those that it holds


@dataclass
class Uncovered:
    """The runs about which a search can say nothing."""

    open: list[str] = field(default_factory=list)
    erased: int = 0
    failed: dict[str, str] = field(default_factory=dict)  # why each could not be verified or read
    waiting: list[str] = field(default_factory=list)  # for an auditor to index them

    @property
    def count(self) -> int:
        """How many there are in all."""
        return len(self.open) + self.erased + len(self.failed) + len(self.waiting)

    @property
    def sentence(self) -> str:
        """Empty if every run was covered. It may quote a run, so mask it before showing it."""
        reasons = {
            "still open": len(self.open),
            "erased": self.erased,
            "waiting for an auditor's `firsthand index`": len(self.waiting),
            "could not be verified or read": len(self.failed),
        }
        parts = ", ".join(f"{number} {reason}" for reason, number in reasons.items() if number)
        named = [f" {run[:12]}: {why}" for run, why in list(self.failed.items())[:_MOST_NAMED]]
        return f"could not cover {counted(self.count, 'run')}: {parts}.{''.join(named)}" if parts else ""


@dataclass(frozen=True)
class Found:
    """The matches come newest first."""

    matches: list[Match]
    uncovered: Uncovered
