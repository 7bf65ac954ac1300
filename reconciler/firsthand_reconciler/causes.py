"""Groups the findings that have one cause, and puts the worst first."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from firsthand_reconciler.result import Finding, Lie

# What misleads a reader most about the work comes first. Any other kind comes last.
_WORST_FIRST = (
    *("tampered", "ended_otherwise", "never_ran", "ran_anyway", "edited_after_filing"),
    *("unaccounted_command", "wrong_output", "edit_not_made", "read_otherwise", "unaccounted_change"),
    *("fabricated", "rewritten", "omitted", "history_altered", "copies_disagree", "reordered"),
)
_IN_STRETCHES = (Lie.OMITTED, Lie.FABRICATED)  # a whole step is dropped or invented at once


@dataclass(frozen=True)
class Cause:
    """One thing that is false. `lead` says it best, and `others` follow from it."""

    lead: Finding
    others: tuple[Finding, ...]

    @property
    def findings(self) -> tuple[Finding, ...]:
        return (self.lead, *self.others)


def causes_of(findings: Sequence[Finding]) -> list[Cause]:
    """Two findings have one cause if they share a tie, or if others link them."""
    leaders = list(range(len(findings)))

    def leader(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = leaders[leaders[index]]
            index = leaders[index]
        return index

    first_with: dict[Hashable, int] = {}
    for index, finding in enumerate(findings):
        for tie in _ties(finding):
            leaders[leader(index)] = leader(first_with.setdefault(tie, index))
    groups: dict[int, list[Finding]] = {}
    for index, finding in sorted(enumerate(findings), key=lambda numbered: _rank(numbered[1])):
        groups.setdefault(leader(index), []).append(finding)
    return [Cause(lead, tuple(others)) for lead, *others in groups.values()]


def _ties(finding: Finding) -> Iterator[Hashable]:
    if finding.culprit:
        yield "culprit", finding.culprit
    if finding.row is not None:
        yield "row", finding.row
    if finding.row is not None and finding.kind in _IN_STRETCHES:
        yield finding.kind, finding.row
        yield finding.kind, finding.row + 1
    if finding.kind == Lie.EDITED_AFTER_FILING and finding.recorded is None and finding.event:
        yield "version of the record", finding.event
    if finding.kind in (Lie.EDITED_AFTER_FILING, Lie.OMITTED) and finding.recorded is None:
        yield "lost text", finding.witnessed


def _rank(finding: Finding) -> int:
    return _WORST_FIRST.index(finding.kind) if finding.kind in _WORST_FIRST else len(_WORST_FIRST)
