"""Collects what the environment check concludes."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from firsthand_reconciler.checks.environment.trace import FileEvent, Program
from firsthand_reconciler.result import Check, Finding, Observation
from firsthand_reconciler.units import EventRef, Rule

_EXAMPLES = 3


class Lie(StrEnum):
    NEVER_RAN = "never_ran"
    ENDED_OTHERWISE = "ended_otherwise"
    EDIT_NOT_MADE = "edit_not_made"
    UNACCOUNTED_COMMAND = "unaccounted_command"
    UNACCOUNTED_CHANGE = "unaccounted_change"


class Sight(StrEnum):
    CONFIRMED = "exit status confirmed"
    RAN = "ran"  # but no status was claimed, or none could be compared
    WRITTEN = "file written"
    UNDECIDED = "unwitnessed"
    HIDDEN_FAILURE = "hidden failure"


@dataclass
class Judgement:
    own_agent: bool
    # Kinds of finding that this evidence cannot carry, each with the reason.
    unprovable: dict[Lie, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    observations: dict[int, list[Observation]] = field(default_factory=lambda: defaultdict(list))
    unwitnessed: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    sights: Counter[Sight] = field(default_factory=Counter)
    _excused: dict[Rule, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def find(
        self, lie: Lie, message: str, *, row: int | None = None, event: EventRef | None = None, **more: Any
    ) -> None:
        if reason := self.unprovable.get(lie):
            self.undecided(f"{message} That is no finding, because {reason}.", row)
        else:
            self.findings.append(Finding(Check.ENVIRONMENT, lie, message, event=event, row=row, **more))

    def see(self, row: int, sight: Sight, text: str, *sources: Program | FileEvent) -> None:
        self.sights[sight] += 1
        self.observations[row].append(Observation(sight, text, tuple(source.event for source in sources)))

    def undecided(self, text: str, row: int | None = None, *sources: Program) -> None:
        self.unwitnessed.append(text)
        if row is not None:
            self.see(row, Sight.UNDECIDED, text, *sources)

    def note(self, text: str, row: int, program: Program) -> None:
        self.notes.append(text)
        self.see(row, Sight.HIDDEN_FAILURE, text, program)

    def excuse(self, rule: Rule, what: str) -> None:
        self._excused[rule][what] += 1

    def excused(self) -> list[dict[str, Any]]:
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

    @property
    def undecidable(self) -> int:
        return len(self.unwitnessed) + sum(
            uses.total() for rule, uses in self._excused.items() if rule.unwitnessed
        )
