"""What an audit concludes."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from firsthand_reconciler.facts import Fact, Unchecked, counted, sentences
from firsthand_reconciler.happened import Happened
from firsthand_reconciler.units import EventRef, Place, Task, Unit, Witnessed, task_of
from firsthand_reconciler.units import Rule as Rule

AUDIT_FORMAT = 1
UNEXPLAINED = "unexplained"
_EXCERPT = 60


class Verdict(StrEnum):
    CORROBORATED = "corroborated"
    CONTRADICTED = "contradicted"
    INCOMPLETE = "incomplete"


class Check(StrEnum):
    LEDGER = "ledger"
    COPY = "copy"
    FORWARD = "forward"
    REVERSE = "reverse"
    AGREEMENT = "agreement"
    ENVIRONMENT = "environment"
    WATERMARK = "watermark"


class Lie(StrEnum):
    """The kinds of finding that reading a record against the ledger and the model witness can give."""

    OMITTED = "omitted"
    FABRICATED = "fabricated"
    REWRITTEN = "rewritten"
    REORDERED = "reordered"
    COPIES_DISAGREE = "copies_disagree"
    HISTORY_ALTERED = "history_altered"
    EDITED_AFTER_FILING = "edited_after_filing"
    TAMPERED = "tampered"


class Status(StrEnum):
    CORROBORATED = "corroborated"  # a witness saw exactly this
    EXCUSED = "excused"  # a witness saw it, but for a difference that a named rule explains
    UNWITNESSED = "unwitnessed"  # no witness saw it, or not all of it
    CONTRADICTED = "contradicted"


@dataclass(frozen=True, slots=True)
class Finding:
    check: Check
    kind: str  # a `Lie`, or one of the environment's or the watermark's own kinds
    message: str
    place: Place | None = None  # for an omission, the entry next to the hole
    event: EventRef | None = None
    recorded: str | None = None  # the record's version, whole
    witnessed: str | None = None  # the witness's version, or the other copy, whole
    row: int | None = None  # index into the timeline
    culprit: EventRef | None = None  # the start of the program that is behind it, if no step is

    @property
    def diff(self) -> tuple[str | None, str | None]:
        """Short excerpts of the recorded and the witnessed text, around their first difference."""
        ours, theirs = self.recorded or "", self.witnessed or ""
        first = next((i for i, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b), None)
        at = min(len(ours), len(theirs)) if first is None else first
        return _excerpt(self.recorded, at), _excerpt(self.witnessed, at)

    def to_json(self) -> dict[str, Any]:
        recorded, witnessed = self.diff
        where = {
            **(self.place.to_json() if self.place else {"file": None, "entry": None, "field": None}),
            **(self.event.to_json() if self.event else {"writer": None, "seq": None}),
        }
        return {
            "check": str(self.check),
            "kind": str(self.kind),
            "message": self.message,
            "where": where,
            "recorded": recorded,
            "witnessed": witnessed,
        }


def _excerpt(text: str | None, at: int) -> str | None:
    if text is None:
        return None
    start = max(0, at - _EXCERPT)
    end = start + 3 * _EXCERPT
    return ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")


@dataclass(frozen=True, slots=True)
class Gap:
    """A reason why the evidence is incomplete. The message says what to do about it, if anything helps."""

    kind: str
    message: str
    event: EventRef | None = None
    lines: str = ""  # for an unexplained one: what would describe it in a file for `audit --rules`

    def to_json(self) -> dict[str, Any]:
        event = self.event.to_json() if self.event else {}
        rules = {"rules": self.lines} if self.lines else {}
        return {"kind": self.kind, "message": self.message, **event, **rules}


def unexplained(seen: str, event: EventRef | None, lines: str = "") -> Gap:
    """Something that was seen, conflicts with nothing, and is not described. It accuses nobody."""
    return Gap(UNEXPLAINED, seen, event, lines)


@dataclass(frozen=True, slots=True)
class Listed:
    """Something that the record does not show, and that a description or its effect explains."""

    rule: Rule
    text: str  # whole
    event: EventRef | None = None

    def to_json(self) -> dict[str, Any]:
        event = self.event.to_json() if self.event else {}
        return {"rule": self.rule.name, "description": self.rule.description, "text": self.text, **event}


@dataclass(frozen=True, slots=True)
class Observation:
    """What the environment witness saw of a row, such as a process and how it ended."""

    label: str  # for example "ran", "exit status confirmed", "undecided"
    text: str
    events: tuple[EventRef, ...] = ()


@dataclass(frozen=True, slots=True)
class Row:
    """A line of the timeline: a unit of the record, what the model witness saw, or the two paired."""

    unit: Unit | None
    witnessed: Witnessed | None
    status: Status
    rules: tuple[Rule, ...] = ()
    environment: tuple[Observation, ...] = ()


@dataclass(frozen=True, slots=True)
class Coverage:
    """The record's units, by status."""

    corroborated: int = 0
    excused: int = 0
    unwitnessed: int = 0
    contradicted: int = 0

    @property
    def units(self) -> int:
        return self.corroborated + self.excused + self.unwitnessed + self.contradicted

    def to_json(self) -> dict[str, int]:
        return {"units": self.units, **{status.value: getattr(self, status.value) for status in Status}}


@dataclass(frozen=True, slots=True)
class Excuse:
    """How often a rule was used, and to what effect."""

    rule: Rule
    status: Status
    count: int

    def to_json(self) -> dict[str, Any]:
        return {
            "rule": self.rule.name,
            "description": self.rule.description,
            "status": self.status.value,
            "count": self.count,
        }


@dataclass(frozen=True, slots=True)
class Session:
    """The result of one of an agent's tasks. `findings` and `gaps` are indices into the audit's."""

    id: str
    name: str
    labels: dict[str, str]
    verdict: Verdict
    findings: tuple[int, ...]
    gaps: tuple[int, ...]
    coverage: Coverage

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "name": self.name,
            "labels": self.labels,
            "verdict": self.verdict.value,
            "findings": list(self.findings),
            "gaps": list(self.gaps),
            "coverage": self.coverage.to_json(),
        }


@dataclass(frozen=True, slots=True)
class Audit:
    run: str
    harness: str | None
    findings: tuple[Finding, ...] = ()
    gaps: tuple[Gap, ...] = ()
    timeline: tuple[Row, ...] = ()
    remarks: tuple[str, ...] = ()  # worth saying, and neither finding nor gap: a witness that was off
    sections: dict[str, Any] = field(default_factory=dict)  # JSON from the environment and watermark checks
    listed: tuple[Listed, ...] = ()
    facts: tuple[Fact, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()  # beyond what the facts and the rows show
    tasks: tuple[Task, ...] = ()
    happened: Happened = field(default_factory=Happened)

    @property
    def verdict(self) -> Verdict:
        if self.findings:
            return Verdict.CONTRADICTED
        return Verdict.INCOMPLETE if self.gaps else Verdict.CORROBORATED

    @property
    def coverage(self) -> Coverage:
        return Coverage(**Counter(row.status.value for row in self.timeline if row.unit))

    @property
    def sessions(self) -> tuple[Session, ...]:
        """A result for each task of an agent that reports several."""
        return _sessions(self) if self.tasks else ()

    @property
    def excused(self) -> tuple[Excuse, ...]:
        used = Counter(
            (rule, row.status)
            for row in self.timeline
            if row.status is not Status.CONTRADICTED
            for rule in row.rules
        )
        return tuple(Excuse(rule, status, count) for (rule, status), count in used.items())

    @property
    def sentence(self) -> str:
        if self.findings:
            opening = f"The evidence contradicts this run: {counted(len(self.findings), 'finding')}."
            return " ".join([opening, *self.established])
        if self.gaps:
            more = f" ({counted(len(self.gaps) - 1, 'more gap')})" if len(self.gaps) > 1 else ""
            return f"Nothing is contradicted, but the evidence is incomplete{more}. {self.gaps[0].message}"
        return " ".join(["The witnesses corroborate this record.", *self.established])

    @property
    def established(self) -> list[str]:
        """What happened and what was said are counted apart: being sent to the model is not being true."""
        said = list(sentences(self.facts))
        coverage = self.coverage
        if coverage.units:
            matching = coverage.corroborated + coverage.excused
            said.append(
                f"{matching} of {counted(coverage.units, 'unit')} match what the model was sent or said."
            )
        if self.listed:
            said.append(f"{counted(len(self.listed), 'addition')} by the harness listed.")
        return said

    def to_json(self) -> dict[str, Any]:
        return {
            "format": AUDIT_FORMAT,
            "run": self.run,
            "harness": self.harness,
            "verdict": self.verdict.value,
            "sentence": self.sentence,
            "findings": [finding.to_json() for finding in self.findings],
            "gaps": [gap.to_json() for gap in self.gaps],
            "coverage": self.coverage.to_json(),
            "sessions": [session.to_json() for session in self.sessions],
            "excused": [excuse.to_json() for excuse in self.excused],
            "unwitnessed": [
                {"kind": row.unit.kind.value, "where": row.unit.place.to_json(), "rules": _names(row)}
                for row in self.timeline
                if row.unit and row.status is Status.UNWITNESSED
            ],
            "listed": [each.to_json() for each in self.listed],
            "remarks": list(self.remarks),
            "happened": self.happened.to_json(),
            **self.sections,
        }


def _sessions(audit: Audit) -> tuple[Session, ...]:
    """What belongs to no session may be any session's, so it leaves them all incomplete."""
    ids = {task.id for task in audit.tasks}
    owners: dict[object, str] = {event: task.id for task in audit.tasks for event in task.events}
    statuses: dict[str, Counter[str]] = defaultdict(Counter)
    for index, row in enumerate(audit.timeline):
        if row.unit and (task_id := task_of(row.unit.session)) in ids:
            owners[index] = owners[row.unit.place.where] = task_id
            statuses[task_id][row.status.value] += 1
    findings: dict[str | None, list[int]] = defaultdict(list)
    for index, finding in enumerate(audit.findings):
        where = finding.place.where if finding.place and not finding.event else None
        findings[owners.get(finding.row) or owners.get(finding.event) or owners.get(where)].append(index)
    gaps: dict[str | None, list[int]] = defaultdict(list)
    for index, gap in enumerate(audit.gaps):
        gaps[owners.get(gap.event)].append(index)
    sessions = []
    for task in audit.tasks:
        own_findings, own_gaps = tuple(findings[task.id]), tuple(gaps[task.id])
        is_open = task.has_gaps or findings[None] or gaps[None] or not statuses[task.id]
        verdict = Verdict.INCOMPLETE if own_gaps or is_open else Verdict.CORROBORATED
        verdict = Verdict.CONTRADICTED if own_findings else verdict
        coverage = Coverage(**statuses[task.id])
        sessions.append(Session(task.id, task.name, task.labels, verdict, own_findings, own_gaps, coverage))
    return tuple(sessions)


def _names(row: Row) -> list[str]:
    return [rule.name for rule in row.rules]
