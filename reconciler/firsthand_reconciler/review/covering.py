"""Which statements account for a file's change, by digests and not by commits.

A change is covered only from the base's version to the head's. So a statement about the last commit alone
cannot stand for the earlier ones, and leaving one out leaves the file uncovered.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from firsthand_reconciler.review.believing import Claim
from firsthand_reconciler.review.statement import FileChange, Hunk, Version

_Step = tuple[Claim, FileChange]


@dataclass
class Account:
    """Who wrote a version of a file, since the base."""

    writers: dict[int, str] = field(default_factory=dict)  # by line
    others: set[str] = field(default_factory=set)
    claims: set[Claim] = field(default_factory=set)

    def add(self, step: _Step, earlier: "Account") -> None:
        """Takes in one more way from an earlier version to this one."""
        claim, change = step
        carried = {_moved(line, change.hunks): run for line, run in earlier.writers.items()}
        self.writers |= {line: run for line, run in carried.items() if line is not None}
        for lines in change.lines:
            self.writers |= dict.fromkeys(range(lines.first, lines.last + 1), lines.run)
        self.others |= {*earlier.others, *change.others}
        self.claims |= {*earlier.claims, claim}


class Coverage:
    """`is_believed` is asked only about the statements that lead to a wanted version."""

    def __init__(
        self,
        claims: Iterable[Claim],
        is_believed: Callable[[Claim], bool],
        precedes_base: Callable[[str], bool],
    ) -> None:
        self._is_believed, self._precedes_base = is_believed, precedes_base
        self._leading_to: dict[Version, list[_Step]] = defaultdict(list)
        for claim in claims:
            for change in claim.predicate.files:
                self._leading_to[change.after].append((claim, change))

    def account(self, change: FileChange) -> Account | None:
        """None if no statements lead from the change's first version to its second."""
        return self._by_steps(change) or self._by_a_wider_range(change)

    def _by_steps(self, wanted: FileChange) -> Account | None:
        """Statements about one commit after another add up."""
        accounts = {_start(wanted.before): Account()}
        pending = sorted(self._steps_behind(wanted), key=lambda step: step[0].predicate.time_us)
        while ready := [step for step in pending if _start(step[1].before) in accounts]:
            pending = [step for step in pending if _start(step[1].before) not in accounts]
            for step in ready:
                earlier = accounts[_start(step[1].before)]
                accounts.setdefault(step[1].after, Account()).add(step, earlier)
        return accounts.get(wanted.after)

    def _steps_behind(self, wanted: FileChange) -> list[_Step]:
        steps: list[_Step] = []
        pending, seen = [wanted.after], {wanted.after, wanted.before}
        while pending:
            for claim, change in self._leading_to.get(pending.pop(), ()):
                if not self._is_believed(claim):
                    continue
                steps.append((claim, change))
                if change.before.blob and change.before not in seen:
                    seen.add(change.before)
                    pending.append(change.before)
        return steps

    def _by_a_wider_range(self, wanted: FileChange) -> Account | None:
        account = Account()
        for claim, change in self._leading_to.get(wanted.after, ()):
            if self._is_believed(claim) and self._precedes_base(claim.predicate.base):
                account.add((claim, change), Account())
        return account if account.claims else None


def _start(version: Version) -> Version:
    """A new file starts from nothing, whatever it was first called."""
    return version if version.blob else Version("")


def _moved(line: int, hunks: Sequence[Hunk]) -> int | None:
    """Where a line is afterwards, if it stays."""
    shift = 0
    for hunk in hunks:
        if line < hunk.old:
            break
        if line < hunk.old + hunk.removed:
            return None
        shift += hunk.added - hunk.removed
    return line + shift
