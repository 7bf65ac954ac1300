"""What a query answers, and its JSON form."""

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any

from firsthand_reconciler.origin.history import Ref, listed

JSON_VERSION = 1
MOST_AGENTS_IN_A_SENTENCE = 20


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

    @property
    def shows_loss(self) -> bool:
        """Whether it is evidence that something is missing, and not only a lack of proof that nothing is."""
        return self.kind in ("absent", "withheld", "witness_gap")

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
    """Where the behaviour of `target` leads back to, and on what evidence."""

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
    # The agents whose code was seen, and why there may be more of the history than that.
    agents: tuple[str, ...] = ()
    doubts: tuple[Remark, ...] = ()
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
    def complete(self) -> bool:
        """Whether it rests on the whole history, and not only on the agents that were seen."""
        return self.status is not Status.INCOMPLETE and not self.doubts

    @property
    def settled(self) -> bool:
        """Whether it can say who introduced the behaviour."""
        return self.complete and self.status is not Status.AMBIGUOUS

    @property
    def awaits_statement(self) -> bool:
        """Whether only the user's word is lacking, since nothing shows that a version is missing."""
        shown_missing = any(doubt.shows_loss for doubt in self.doubts)
        return bool(self.doubts) and not shown_missing and self.status is not Status.INCOMPLETE

    @property
    def heading(self) -> str:
        """The status, qualified if there may be more agents."""
        qualified = not self.complete and self.status is not Status.INCOMPLETE
        return f"{self.status}, not complete" if qualified else self.status.value

    @property
    def diff_title(self) -> str:
        """What the diff can be called."""
        return "The introducing change" if self.complete else "The earliest change that was seen"

    @property
    def sentence(self) -> str:
        """The answer in words that claim no more than the evidence shows."""
        if self.status is Status.INCOMPLETE:
            return self._obstacle()
        where = " or ".join(map(str, self.candidates))
        if not self.complete:
            agents = listed(self.agents, MOST_AGENTS_IN_A_SENTENCE)
            earliest = f"the earliest among the agents that were seen: {agents}"
            return f"The behaviour of {self.target} goes back to {where}, {earliest}."
        if self.status is Status.EXTERNAL:
            return f"The behaviour of {self.target} was introduced by {self.origin}."
        if self.status is Status.LOCAL:
            return f"The behaviour of {self.target} arose in that agent, at {where}."
        return f"The evidence fits {len(self.candidates)} origins: {listed(self.candidates)}."

    def _obstacle(self) -> str:
        if self.flaky:
            return f"The probe is flaky: it gives different results from run to run on {listed(self.flaky)}."
        lacking = listed(dict.fromkeys(remark.ref or "whole ledger evidence" for remark in self.missing))
        return f"The origin of the behaviour of {self.target} cannot be told without {lacking}."

    def to_json(self) -> dict[str, Any]:
        return {
            "format_version": JSON_VERSION,
            "status": self.status.value,
            "origin": self.origin.to_json() if self.origin else None,
            "complete": self.complete,
            "agents": list(self.agents),
            "doubts": [remark.to_json() for remark in self.doubts],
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
