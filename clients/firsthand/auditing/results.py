"""What `firsthand.audit` and `firsthand.verify` return: the commands' JSON, field for field, as typed values."""

from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

import msgspec

from firsthand_proto.payloads import from_json, to_json
from firsthand_reconciler.happened import Happened

Verdict = Literal["corroborated", "contradicted", "incomplete"]
Outcome = Literal["verified", "tampered", "incomplete"]
Object = dict[str, Any]


@dataclass(frozen=True)
class Where:
    """An entry of the record, and an event of the ledger."""

    file: str | None
    entry: str | None
    field: str | None
    writer: str | None = None
    seq: int | None = None


@dataclass(frozen=True)
class Finding:
    """One thing in which the evidence contradicts the record."""

    check: str
    kind: str
    message: str
    where: Where
    recorded: str | None
    witnessed: str | None


@dataclass(frozen=True)
class Gap:
    """One reason why the evidence is incomplete. `rules` are the lines that would describe it."""

    kind: str
    message: str
    writer: str | None = None
    seq: int | None = None
    rules: str | None = None


@dataclass(frozen=True)
class Coverage:
    """The record's units, by status."""

    units: int
    corroborated: int
    excused: int
    unwitnessed: int
    contradicted: int


@dataclass(frozen=True)
class Session:
    """One of an agent's tasks. `findings` and `gaps` are indices into the audit's."""

    id: str
    name: str
    labels: dict[str, str]
    verdict: Verdict
    findings: list[int]
    gaps: list[int]
    coverage: Coverage


@dataclass(frozen=True)
class Excuse:
    """How often a rule was used."""

    rule: str
    description: str
    status: str
    count: int


@dataclass(frozen=True)
class Unwitnessed:
    """A unit of the record that no witness saw."""

    kind: str
    where: Where
    rules: list[str]


@dataclass(frozen=True)
class Listed:
    """Something that the record does not show, and that a rule explains."""

    rule: str
    description: str
    text: str
    writer: str | None = None
    seq: int | None = None


@dataclass(frozen=True)
class Unchecked:
    """Something that the audit did not check."""

    what: str
    why: str


@dataclass(frozen=True)
class Problem:
    """One sign of tampering, or one thing that is unproven."""

    kind: str
    message: str
    run: str | None
    writer: str | None
    seq: int | None


class _Whole:
    def to_json(self) -> Object:
        """Exactly what the command prints with `--json`."""
        return from_json(vars(self)["_json"])


@dataclass(frozen=True)
class VerifyResult(_Whole):
    """Whether the evidence is what its writers wrote. The last fields are a run's, or the whole ledger's."""

    format: int
    outcome: Outcome
    problems: list[Problem]
    gaps: list[Problem]
    basis: Object
    run: str | None = None
    closed_by: str | None = None
    erasure: Object | None = None
    non_signing: list[str] = field(default_factory=list)
    scope: Object | None = None
    counts: dict[str, int] | None = None


@dataclass(frozen=True)
class AuditResult(_Whole):
    """Whether a run's record can be believed. The last fields are None where that check did not run."""

    format: int
    run: str
    name: str | None
    harness: str | None
    verdict: Verdict
    sentence: str
    headline: str
    dependence: str | None
    findings: list[Finding]
    causes: list[list[int]]
    gaps: list[Gap]
    coverage: Coverage
    sessions: list[Session]
    excused: list[Excuse]
    unwitnessed: list[Unwitnessed]
    listed: list[Listed]
    unchecked: list[Unchecked]
    happened: Happened
    remarks: list[str]
    evidence: VerifyResult
    witnesses: dict[str, str]
    isolation: str | None
    proxy: Object
    sandbox: Object
    reconciler: str
    described: Object | None = None
    environment: Object | None = None
    watermark: Object | None = None
    started_sessions: list[Object] | None = None


_Result = TypeVar("_Result", AuditResult, VerifyResult)


def typed(shown: Object, shape: type[_Result]) -> _Result:
    """A command's JSON as a value of `shape`."""
    spelled = to_json(shown)
    result = msgspec.convert(from_json(spelled), shape)
    object.__setattr__(result, "_json", spelled)
    if isinstance(result, AuditResult):
        object.__setattr__(result.evidence, "_json", to_json(shown["evidence"]))
    return result
