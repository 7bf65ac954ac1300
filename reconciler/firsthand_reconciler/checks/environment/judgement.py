"""Collects what the environment check concludes."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from firsthand_reconciler.checks.environment.programs import Program
from firsthand_reconciler.checks.environment.trace import Deed
from firsthand_reconciler.checks.environment.wording import some
from firsthand_reconciler.facts import Fact, Subject, Unchecked
from firsthand_reconciler.result import Check, Finding, Gap, Listed, Observation, unexplained
from firsthand_reconciler.units import EventRef, Place, Rule

_EXAMPLES = 3


class Lie(StrEnum):
    """The kinds of finding."""

    NEVER_RAN = "never_ran"
    ENDED_OTHERWISE = "ended_otherwise"
    EDIT_NOT_MADE = "edit_not_made"
    READ_OTHERWISE = "read_otherwise"
    RAN_ANYWAY = "ran_anyway"
    UNACCOUNTED_COMMAND = "unaccounted_command"
    UNACCOUNTED_CHANGE = "unaccounted_change"


class Sight(StrEnum):
    """The label that a row of the timeline gets."""

    CONFIRMED = "exit status confirmed"
    RAN = "ran"  # but no status was claimed, or none could be compared
    NOT_RUN = "not run"
    REWRITTEN = "rewritten by a hook"
    WRITTEN = "file written"
    READ = "read confirmed"
    UNDECIDED = "unwitnessed"
    HIDDEN_FAILURE = "hidden failure"


@dataclass
class Judgement:
    """`doubt` says why the evidence cannot show that something is missing from the record or the trace."""

    doubt: str | None = None
    has_results: bool = True  # a model call was witnessed, so a status can be compared
    findings: list[Finding] = field(default_factory=list)
    presumed: list[tuple[int, Finding]] = field(default_factory=list)  # with the row of the call
    gaps: list[Gap] = field(default_factory=list)
    listed: list[Listed] = field(default_factory=list)
    observations: dict[int, list[Observation]] = field(default_factory=lambda: defaultdict(list))
    unwitnessed: list[str] = field(default_factory=list)
    unchecked: list[Unchecked] = field(default_factory=list)  # beyond the facts
    facts: list[Fact] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    sights: Counter[Sight] = field(default_factory=Counter)
    _excused: dict[Rule, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def find(
        self,
        lie: Lie,
        message: str,
        *,
        row: int | None = None,
        place: Place | None = None,
        event: EventRef | None = None,
        recorded: str | None = None,
        witnessed: str | None = None,
        culprit: EventRef | None = None,
    ) -> None:
        """Accuses, if the evidence can carry it."""
        is_comparison = lie is Lie.ENDED_OTHERWISE and self.has_results
        if self.doubt and not is_comparison:
            self.undecided(f"{message} That is no finding, because {self.doubt}.", row)
        else:
            self.findings.append(
                Finding(Check.ENVIRONMENT, lie, message, place, event, recorded, witnessed, row, culprit)
            )

    def unexplained(self, seen: str, event: EventRef | None, lines: str) -> None:
        """Says what was seen, and accuses nobody. In doubt the audit is incomplete already."""
        if self.doubt:
            self.undecided(seen)
        else:
            self.gaps.append(unexplained(seen, event, lines))

    def see(self, row: int, sight: Sight, text: str, *sources: Program | Deed) -> None:
        """Labels a row."""
        self.sights[sight] += 1
        self.observations[row].append(Observation(sight, text, tuple(source.event for source in sources)))

    def undecided(self, text: str, row: int | None = None, *sources: Program) -> None:
        """Notes something that the trace can neither confirm nor contradict."""
        self.unwitnessed.append(text)
        if row is None:
            self.unchecked.append(Unchecked(text, "The trace cannot decide it."))
        else:
            self.see(row, Sight.UNDECIDED, text, *sources)

    def confirm(self, subject: Subject, what: str, row: int) -> None:
        """A witness saw what the step claims."""
        self.facts.append(Fact(subject, True, what, row=row))

    def leave_unchecked(self, subject: Subject, what: str, row: int, why: str) -> None:
        """Nothing shows whether the step's claim is true."""
        self.facts.append(Fact(subject, False, what, why, row))

    def refute(self, subject: Subject, what: str, row: int) -> None:
        """The step's claim has a finding or a gap, unless the evidence could carry none."""
        self.facts.append(
            Fact(
                subject, False, what, f"It cannot be judged, because {self.doubt}." if self.doubt else "", row
            )
        )

    def excuse(self, rule: Rule, what: str) -> None:
        """Counts a use of a rule."""
        self._excused[rule][what] += 1

    def show(self, rule: Rule, text: str, event: EventRef | None) -> None:
        """Lists something in full, because a reader should know of it."""
        self.listed.append(Listed(rule, text, event))

    def excused(self) -> list[dict[str, Any]]:
        """Each rule that was used, for the report."""
        return [
            {
                "rule": rule.name,
                "description": rule.description,
                "status": "unwitnessed" if rule.unwitnessed else "excused",
                "count": uses.total(),
                "examples": [what for what, _ in uses.most_common(_EXAMPLES)],
            }
            for rule, uses in self._excused.items()
        ]

    def unchecked_by_rules(self) -> Iterator[Unchecked]:
        """What a rule let pass without a witness for it."""
        for rule, uses in self._excused.items():
            if rule.unwitnessed:
                yield Unchecked(some(uses), rule.description)

    @property
    def undecidable(self) -> int:
        """How many things the trace could not decide."""
        by_rule = sum(uses.total() for rule, uses in self._excused.items() if rule.unwitnessed)
        return len(self.unwitnessed) + by_rule
