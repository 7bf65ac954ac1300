"""What verifying concludes: what is wrong, what is missing, and what the rest stands on."""

from dataclasses import asdict, dataclass
from datetime import timedelta
from enum import StrEnum
from typing import Any

from firsthand_proto.text import format_time

VERIFICATION_FORMAT = 1

_LATE = timedelta(minutes=5)


class Outcome(StrEnum):
    VERIFIED = "verified"
    TAMPERED = "tampered"
    INCOMPLETE = "incomplete"


@dataclass(frozen=True)
class Problem:
    """One sign of tampering, or one gap. The message reads on its own, and `where` says more exactly."""

    kind: str
    message: str
    run: str | None = None
    writer: str | None = None
    seq: int | None = None

    @property
    def where(self) -> str:
        parts = {"run": self.run, "writer": self.writer, "seq": self.seq}
        return ", ".join(f"{name} {value}" for name, value in parts.items() if value is not None)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Erasure:
    """The annex event that accounts for a run's missing payloads."""

    writer: str
    seq: int
    time_us: int
    user: str
    reason: str
    finished: bool = True

    @property
    def sentence(self) -> str:
        who = f"{self.user} (as {self.writer})" if self.user else self.writer
        done = (
            "The run's payloads were erased" if self.finished else "An erasure, not yet finished, was begun"
        )
        return f"{done} by {who} at {format_time(self.time_us)}: {self.reason}"


@dataclass(frozen=True)
class Closed:
    """Who closed a run, by a closing that holds."""

    by: str
    as_auditor: bool  # and not as the run's opener
    time_us: int  # by the closer's clock
    signed: bool

    @property
    def sentence(self) -> str:
        who = f"the auditor {self.by}, not by its opener," if self.as_auditor else f"its opener, {self.by},"
        doubt = "" if self.signed else " The closing is not signed, so that is the operator's word."
        return f"The run was closed by {who} at {format_time(self.time_us)}.{doubt}"


@dataclass(frozen=True)
class Stamped:
    """A token that was checked up to a root that the verifier chose."""

    authority: str  # the subject of the signer's certificate
    time_us: int
    independent: bool
    after_closing_us: int = 0  # by the closer's clock


@dataclass(frozen=True)
class Basis:
    """What was checked, and whom that leaves the reader trusting."""

    ledger: str = ""
    trust: str | None = None  # where the pinned keys came from; None if there were none
    one_holder: bool = False  # one person holds the log's, the enrolment's and the writers' keys
    events: int = 0
    signatures: int = 0
    checkpoint_size: int | None = None
    stamp: Stamped | None = None
    receipts: int = 0
    anchors: tuple[str, ...] = ()  # those that agree with the log
    first_seen_us: int | None = None  # when the ledger says that it first saw the run
    first_seen_after_us: int = 0  # since the run says that it opened
    closed: Closed | None = None

    @property
    def sentences(self) -> tuple[str, ...]:
        said = [f"Events rehashed: {self.events:,}. Writers' signatures checked: {self.signatures:,}."]
        if self.trust is None:
            said.append("No keys are pinned for this ledger, so anyone could have made these signatures.")
        else:
            said.append(f"The keys of ledger {self.ledger} come from {self.trust}.")
        if self.one_holder:
            said.append(
                "One person holds the log's, the enrolment's and the writers' keys, "
                "and could have made all of this."
            )
        if self.closed:
            said.append(self.closed.sentence)
        if self.checkpoint_size is not None:
            said.append(f"Held against the log's checkpoint of size {self.checkpoint_size:,}.")
        if self.first_seen_us is not None:
            said.append(self._first_seen_sentence(self.first_seen_us))
        said.append(self._time_sentence())
        if self.receipts:
            said.append(f"Receipts kept on this host that the ledger honours: {self.receipts:,}.")
        if self.anchors:
            said.append(f"Anchors that agree: {', '.join(self.anchors)}.")
        else:
            said.append("Not held against any anchor, so a second version of the log would not show.")
        return tuple(said)

    def _first_seen_sentence(self, time_us: int) -> str:
        delay = timedelta(seconds=self.first_seen_after_us // 1_000_000)
        late = f", {delay} after the run says that it opened" if delay > timedelta(0) else ""
        return f"By its own clock, the ledger first saw this run at {format_time(time_us)}{late}."

    def _time_sentence(self) -> str:
        if self.stamp is None:
            return "The time is not checked: no token from an authority that you chose covers this."
        delay = timedelta(seconds=self.stamp.after_closing_us // 1_000_000)
        late = f", {delay} after the run says that it closed," if delay > _LATE else ""
        stamped = f"Time-stamped at {format_time(self.stamp.time_us)}{late} by"
        if self.stamp.independent:
            return f"{stamped} {self.stamp.authority}."
        return f"{stamped} the ledger's own local authority, which is not independent."

    def to_json(self) -> dict[str, Any]:
        return {**asdict(self), "sentences": self.sentences}


@dataclass(frozen=True)
class Verification:
    """The result for one run. Only with no `problems` may its payloads be read as the writers' word."""

    run: str = ""
    problems: tuple[Problem, ...] = ()
    gaps: tuple[Problem, ...] = ()
    basis: Basis = Basis()
    erasure: Erasure | None = None
    non_signing: tuple[str, ...] = ()  # writers whose events the operator could have made

    @property
    def outcome(self) -> Outcome:
        if self.problems:
            return Outcome.TAMPERED
        return Outcome.INCOMPLETE if self.gaps else Outcome.VERIFIED

    @property
    def limits(self) -> tuple[Problem, ...]:
        """What leaves the proofs sound, but keeps an audit from saying "corroborated"."""
        erased = [Problem("erased", self.erasure.sentence, self.run)] if self.erasure else []
        unsigned = "does not sign its events, so the operator could have made them; enrol it with a key."
        return (
            *erased,
            *(Problem("non_signing", f"Writer {w} {unsigned}", self.run, w) for w in self.non_signing),
        )

    @property
    def audit_gaps(self) -> tuple[Problem, ...]:
        return (*self.limits, *self.gaps)

    def to_json(self) -> dict[str, Any]:
        return {
            "format": VERIFICATION_FORMAT,
            "outcome": self.outcome.value,
            "run": self.run,
            "problems": [problem.to_json() for problem in self.problems],
            "gaps": [gap.to_json() for gap in self.gaps],
            "closed_by": self.basis.closed.by if self.basis.closed else None,
            "erasure": asdict(self.erasure) if self.erasure else None,
            "non_signing": list(self.non_signing),
            "basis": self.basis.to_json(),
        }
