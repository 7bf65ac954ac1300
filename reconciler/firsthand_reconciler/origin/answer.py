"""What a query answers, and its JSON form."""

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any

from firsthand_reconciler.origin.history import Ref, listed

JSON_VERSION = 1


class Status(StrEnum):
    EXTERNAL = "external"
    LOCAL = "local"
    AMBIGUOUS = "ambiguous"
    INCOMPLETE = "incomplete"


@dataclass(frozen=True)
class Hop:
    """One step back in time: `version` has the behaviour from `source`."""

    version: Ref
    source: Ref
    kind: str  # revision or adoption
    evidence: str

    def to_json(self) -> dict[str, Any]:
        ends = {"version": self.version.to_json(), "source": self.source.to_json()}
        return {**ends, "kind": self.kind, "evidence": self.evidence}


@dataclass(frozen=True)
class Remark:
    """Something said of one version, or of the evidence as a whole if `ref` is None."""

    ref: Ref | None
    kind: str
    reason: str

    def __str__(self) -> str:
        return f"{self.ref} {self.reason}" if self.ref else self.reason

    def to_json(self) -> dict[str, Any]:
        where = self.ref.to_json() if self.ref else {"agent": None, "version": None}
        return {**where, "kind": self.kind, "reason": self.reason}


@dataclass(frozen=True)
class Cost:
    versions: int = 0
    programs: int = 0
    executions: int = 0

    def __str__(self) -> str:
        runs = f"{self.executions:,} executions of {self.programs:,} distinct programs"
        return f"{runs}, for {self.versions:,} versions"


@dataclass(frozen=True)
class Answer:
    method: str
    target: Ref
    candidates: tuple[Ref, ...] = ()
    hops: tuple[Hop, ...] = ()
    rivals: tuple[Remark, ...] = ()
    # Any entry in either of these two makes the answer incomplete.
    missing: tuple[Remark, ...] = ()
    flaky: tuple[Ref, ...] = ()
    findings: tuple[Remark, ...] = ()
    notes: tuple[str, ...] = ()
    # What was checked of the ledger's evidence, and whom that leaves the reader trusting.
    basis: tuple[str, ...] = ()
    diff: str | None = None
    cost: Cost = field(default_factory=Cost)

    @property
    def status(self) -> Status:
        if self.missing or self.flaky or not self.candidates:
            return Status.INCOMPLETE
        if all(ref.agent == self.target.agent for ref in self.candidates):
            return Status.LOCAL
        return Status.EXTERNAL if len(self.candidates) == 1 else Status.AMBIGUOUS

    @property
    def origin(self) -> Ref | None:
        return self.candidates[0] if self.status is Status.EXTERNAL else None

    @property
    def sentence(self) -> str:
        if self.status is Status.EXTERNAL:
            return f"The behaviour of {self.target} was introduced by {self.origin}."
        if self.status is Status.LOCAL:
            where = " or ".join(map(str, self.candidates))
            return f"The behaviour of {self.target} arose in that agent, at {where}."
        if self.status is Status.AMBIGUOUS:
            return f"The evidence fits {len(self.candidates)} origins: {listed(self.candidates)}."
        if self.flaky:
            return f"The probe is flaky: it gives different results from run to run on {listed(self.flaky)}."
        lacking = listed(dict.fromkeys(remark.ref or "whole ledger evidence" for remark in self.missing))
        return f"The origin of the behaviour of {self.target} cannot be told without {lacking}."

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": JSON_VERSION,
            "status": self.status.value,
            "origin": self.origin.to_json() if self.origin else None,
            "candidates": [ref.to_json() for ref in self.candidates],
            "summary": self.sentence,
            "method": self.method,
            "target": self.target.to_json(),
            "hops": [hop.to_json() for hop in self.hops],
            "rivals": [remark.to_json() for remark in self.rivals],
            "missing": [remark.to_json() for remark in self.missing],
            "flaky": [ref.to_json() for ref in self.flaky],
            "findings": [remark.to_json() for remark in self.findings],
            "notes": list(self.notes),
            "basis": list(self.basis),
            "diff": self.diff,
            "cost": asdict(self.cost),
        }
