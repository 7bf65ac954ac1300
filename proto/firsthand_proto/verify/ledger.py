"""A whole ledger, from every leaf of its log.

Invariants of a `LedgerVerification` with no problem:
- The leaves are numbered without a hole, and each checkpoint is a signed root of the tree that they make.
- Each receipt and anchored checkpoint is true of that tree.
- Each run in scope that the log names is there, and each run that is there passed every check in `run`.

An operator can rewrite a log to agree with itself, so it is verified only if something outside vouches for it.

The ledger may be written to meanwhile, so the order of reading matters: receipts and anchors, then
checkpoints, then leaves, then runs. Each is then a lower bound on the next.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from firsthand_proto.errors import VerificationError
from firsthand_proto.evidence import RunEvidence
from firsthand_proto.merkle import EMPTY_ROOT, Frontier, leaf_hash
from firsthand_proto.note import Checkpoint
from firsthand_proto.statements import Receipt, Signed
from firsthand_proto.trust import Trust
from firsthand_proto.verify.anchors import Anchored, check_anchors
from firsthand_proto.verify.logged import Logged, RunLeaves
from firsthand_proto.verify.notes import Notes
from firsthand_proto.verify.proof import choose_trust
from firsthand_proto.verify.result import VERIFICATION_FORMAT, Basis, Outcome, Problem, Stamped
from firsthand_proto.verify.run import RunCheck, RunSummary
from firsthand_proto.verify.scope import WHOLE_LEDGER, Scope
from firsthand_proto.verify.stamps import ROOT_ADVICE, SignedCheckpoint, StampCheck

# A ledger in use always has some of these, so they are stated without making it incomplete.
ROUTINE_GAPS = frozenset({"open", "no_end", "witness_gap", "unsealed", "unstamped", "stamp_not_checked"})


@dataclass(frozen=True)
class Counts:
    runs: int = 0
    open_runs: int = 0
    runs_with_gaps: int = 0  # closed, but a witness missed something
    erased_runs: int = 0
    non_signing_runs: int = 0
    leaves: int = 0
    unstamped_leaves: int = 0
    checkpoints: int = 0
    stamped_checkpoints: int = 0
    stamps_not_checked: int = 0
    vouched_leaves: int = 0  # as far as the newest receipt, anchor or monitor's checkpoint reaches
    later_leaves: int = 0
    later_runs: int = 0  # those with any later leaf, or none in the log yet

    @property
    def sentences(self) -> tuple[str, ...]:
        return (
            f"Runs: {self.runs:,} ({self.open_runs:,} open, {self.runs_with_gaps:,} with gaps, "
            f"{self.erased_runs:,} erased, {self.non_signing_runs:,} with a non-signing writer).",
            f"Leaves of the log: {self.leaves:,} ({self.unstamped_leaves:,} under no checked time-stamp).",
            f"Checkpoints: {self.checkpoints:,} ({self.stamped_checkpoints:,} with a checked time-stamp).",
            *self._later_sentences(),
        )

    def _later_sentences(self) -> tuple[str, ...]:
        if not self.vouched_leaves:
            return ()
        reach = f"What is kept outside the ledger reaches {self.vouched_leaves:,} leaves into its log."
        if not self.later_leaves and not self.later_runs:
            return (f"{reach} Nothing came later.",)
        later = f"Later than that: {self.later_leaves:,} leaves, and {self.later_runs:,} of the runs."
        return (f"{reach} {later} A run dropped from among those would not show.",)


@dataclass(frozen=True)
class LedgerVerification:
    problems: tuple[Problem, ...]
    gaps: tuple[Problem, ...]
    basis: Basis
    counts: Counts
    strict: bool
    scope: Scope = WHOLE_LEDGER

    @property
    def outcome(self) -> Outcome:
        if self.problems:
            return Outcome.TAMPERED
        incomplete = any(self.strict or gap.kind not in ROUTINE_GAPS for gap in self.gaps)
        return Outcome.INCOMPLETE if incomplete else Outcome.VERIFIED

    def to_json(self) -> dict[str, Any]:
        return {
            "format": VERIFICATION_FORMAT,
            "outcome": self.outcome.value,
            "problems": [problem.to_json() for problem in self.problems],
            "gaps": [gap.to_json() for gap in self.gaps],
            "scope": asdict(self.scope),
            "counts": asdict(self.counts),
            "basis": self.basis.to_json(),
        }


class LedgerCheck:
    """Call `check_log`, then `check_run` and `count` for each run, then `finish`."""

    def __init__(
        self, claimed: Trust, trust: Trust | None, notes: Notes, scope: Scope = WHOLE_LEDGER
    ) -> None:
        self._notes, self._scope = notes, scope
        self._trust = choose_trust(claimed, trust, notes)
        self._logged = Logged(self._trust, notes)
        self._tree = Frontier(0, [])
        self.next_leaf = 0
        self._counts: Counter[str] = Counter()
        self._problems: list[Problem] = []
        self._gaps: list[Problem] = []
        self._seen: set[str] = set()
        self._events = self._signatures = self._receipts = self._vouched = 0
        self._anchors: tuple[str, ...] = ()
        self.newest: Checkpoint | None = None  # of those that hold
        self._stamp: Stamped | None = None

    @property
    def unseen(self) -> list[str]:
        """Runs in scope that the log names, and that have not been counted."""
        return [
            run
            for run, leaves in self._logged.runs.items()
            if run not in self._seen and self._scope.covers(leaves.openings.values(), self._logged.identities)
        ]

    def check_log(
        self,
        receipts: Mapping[str, bytes],
        anchors: Sequence[Anchored],
        checkpoints: Sequence[SignedCheckpoint],
        leaves: Iterable[tuple[int, bytes]],
    ) -> None:
        roots = self._grow(leaves, {*(a.size for a in anchors), *(c.size for c in checkpoints)})
        self._counts["leaves"] = self._tree.size
        self._check_checkpoints(checkpoints, roots)
        reach = check_anchors(anchors, roots, self._logged.identities, self._notes)
        self._anchors = tuple(f"{name} (the first {size:,} leaves)" for name, size in reach.items())
        self._vouched = max(reach.values(), default=0)
        for run, receipt in receipts.items():
            notes = Notes(run)
            if self._logged.check_receipt(run, receipt, notes):
                self._receipts += 1
                self._vouched = max(self._vouched, Signed.decode(receipt).read(Receipt).leaf + 1)
            self._keep(notes)

    def catch_up(self, leaves: Iterable[tuple[int, bytes]]) -> None:
        """Adds the leaves from `next_leaf` on, for a run that is newer than those read so far."""
        self._grow(leaves, set())

    def note_dropped(self, run: str) -> None:
        message = "The log has leaves of this run, but the ledger no longer has the run."
        self._problems.append(Problem("run_dropped", message, run))

    def check_run(self, evidence: RunEvidence, notes: Notes) -> RunSummary:
        leaves = self._logged.runs.get(evidence.run, RunLeaves())
        return RunCheck(evidence, leaves, self._logged.identities, notes).check()

    def count(self, run: str, summary: RunSummary, notes: Notes) -> None:
        kinds = {gap.kind for gap in notes.gaps}
        self._seen.add(run)
        self._events += summary.events
        self._signatures += summary.signatures
        self._counts.update(
            runs=1,
            later_runs=self._came_later(run),
            open_runs="open" in kinds,
            runs_with_gaps="open" not in kinds and bool(kinds & {"no_end", "witness_gap"}),
            erased_runs=bool(summary.erasure and summary.erasure.finished),
            non_signing_runs=bool(summary.non_signing),
        )
        self._keep(notes)

    def finish(self, strict: bool) -> LedgerVerification:
        self._note_vouched()
        basis = Basis(
            ledger=self._trust.origin,
            trust=self._trust.source,
            one_holder=self._trust.one_holder,
            events=self._events,
            signatures=self._signatures,
            checkpoint_size=self.newest.size if self.newest else None,
            stamp=self._stamp,
            receipts=self._receipts,
            anchors=self._anchors,
        )
        problems = (*self._notes.problems, *self._problems)
        counts = Counts(**{name: int(count) for name, count in self._counts.items()})
        return LedgerVerification(
            problems, (*self._notes.gaps, *self._gaps), basis, counts, strict, self._scope
        )

    def _came_later(self, run: str) -> bool:
        leaves = self._logged.runs.get(run, RunLeaves())
        last = max([*leaves.openings, *leaves.heads, *leaves.closings], default=self._vouched)
        return last >= self._vouched

    def _note_vouched(self) -> None:
        self._counts["vouched_leaves"] = self._vouched
        self._counts["later_leaves"] = self._tree.size - self._vouched
        if not self._vouched:
            self._notes.gap(
                "unvouched",
                "No receipt, anchor or monitor's checkpoint vouches for this ledger, so runs could have been "
                "dropped from it, or all of it replaced. Verify on a host that made runs, or give --anchor.",
            )

    def _keep(self, notes: Notes) -> None:
        self._problems += notes.problems
        self._gaps += notes.gaps

    def _grow(self, leaves: Iterable[tuple[int, bytes]], sizes: set[int]) -> dict[int, bytes]:
        roots = {0: EMPTY_ROOT}
        for index, data in leaves:
            if index != self.next_leaf:
                message = f"The log has leaf {index} where leaf {self.next_leaf} should be."
                self._notes.tampered("leaf_missing", message)
            self.next_leaf = index + 1
            self._logged.add(index, data)
            self._tree.append(leaf_hash(data))
            if self._tree.size in sizes:
                roots[self._tree.size] = self._tree.root()
        return roots

    def _check_checkpoints(self, checkpoints: Sequence[SignedCheckpoint], roots: Mapping[int, bytes]) -> None:
        stamped_to, stamps = 0, StampCheck(self._trust, self._notes)
        for signed in sorted(checkpoints, key=lambda signed: signed.size):
            self._counts["checkpoints"] += 1
            with self._notes.checking("bad_checkpoint", f"Checkpoint {signed.size}"):
                checkpoint = self._logged.identities.checkpoint(signed.note, signed.size)
                if signed.size not in roots:
                    raise VerificationError(f"the log has only {self._tree.size} leaves")
                if checkpoint.root != roots[signed.size]:
                    first = self.newest.size if self.newest else 0
                    raise VerificationError(f"a leaf from {first} to {signed.size - 1} has changed")
                self.newest = checkpoint
                if stamp := stamps.check(checkpoint, signed.stamps):
                    self._stamp, stamped_to = stamp, signed.size
                self._counts.update(
                    stamped_checkpoints=bool(stamp), stamps_not_checked=0 if stamp else len(signed.stamps)
                )
        self._note_unstamped(self._tree.size - stamped_to)

    def _note_unstamped(self, leaves: int) -> None:
        self._counts["unstamped_leaves"] = leaves
        if (tokens := self._counts["stamps_not_checked"]) and self._trust.source:
            message = f"Time-stamps that lead to no root that you chose, and are not checked: {tokens:,}."
            self._notes.gap("stamp_not_checked", f"{message} {ROOT_ADVICE}")
        if leaves:
            self._notes.gap("unstamped", f"No checked time-stamp covers the log's last {leaves:,} leaves.")
