"""One round of monitoring.

Invariants:
- An alarm needs an answer from the ledger. Silence raises UnreachableError.
- The state moves only to a checkpoint that raised no alarm, so an alarm comes back until the log is mended.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from firsthand.auditing.monitor.rules import Rules
from firsthand.auditing.monitor.seen import Seen, opened
from firsthand_ledger.anchors import read_anchors
from firsthand_ledger.anchors.target import origin_hash, size_of
from firsthand_ledger.files import private_folder, write_private
from firsthand_proto import merkle
from firsthand_proto.errors import FormatError, UnreachableError, VerificationError
from firsthand_proto.note import Checkpoint, parse_checkpoint, verify_extension
from firsthand_proto.trust import Trust

if TYPE_CHECKING:
    from firsthand.sdk.log import LogClient

_MOST_ALARMS = 50
_PAGE = 1000


@dataclass(frozen=True)
class Alarm:
    kind: str  # fork, rollback, bad_checkpoint, wrong_leaves, bad_leaf or bad_anchor
    message: str


@dataclass
class Report:
    size: int = 0
    previous_size: int = 0
    alarms: list[Alarm] = field(default_factory=list)
    compared: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    evidence: dict[str, bytes] = field(default_factory=dict)
    saved: Path | None = None

    def alarm(self, kind: str, message: str, evidence: dict[str, bytes] | None = None) -> None:
        if len(self.alarms) < _MOST_ALARMS:
            self.alarms.append(Alarm(kind, message))
            self.evidence.update(evidence or {})


class Monitor:
    def __init__(self, trust: Trust, state: Path, anchors: Sequence[str] = ()) -> None:
        self._trust, self._anchors = trust, anchors
        self.folder = private_folder(state / origin_hash(trust.origin))

    def check(self, log: "LogClient") -> Report:
        report = Report()
        with opened(self.folder / "seen.sqlite") as seen:
            # Anchors first: one that is published meanwhile would look like a rollback.
            anchored = dict(self._read_anchors(report))
            served = log.checkpoint()
            note = served.note if served else None
            _Round(self._trust, seen, log, report).run(note, anchored)
            if note and report.alarms:
                report.evidence["served.checkpoint"] = note
            elif note:
                seen.accept(note)
                write_private(self.folder / "checkpoint", note)
        if report.alarms:
            report.saved = self._save(report)
        return report

    def _read_anchors(self, report: Report) -> Iterator[tuple[str, list[bytes]]]:
        for target in self._anchors:
            try:
                notes = read_anchors(target, self._trust.origin)
                if others := {parse_checkpoint(note).origin for note in notes} - {self._trust.origin}:
                    raise FormatError(f"{target} is a checkpoint of another log, {others.pop()}")
            except (FormatError, UnreachableError) as error:
                report.unreadable.append(str(error))
            else:
                yield target, notes

    def _save(self, report: Report) -> Path:
        files = {**report.evidence, "alarms.txt": "".join(f"{a.message}\n" for a in report.alarms).encode()}
        folder = self.folder / "alarms" / sha256(b"".join(files.values())).hexdigest()[:16]
        for name, content in files.items():
            write_private(folder / name, content)
        return folder


class _Round:
    def __init__(self, trust: Trust, seen: Seen, log: "LogClient", report: Report) -> None:
        self._seen, self._log, self._report = seen, log, report
        self._rules, self._origin = Rules(trust, seen), trust.origin
        for index, data in seen.identity_leaves():
            self._rules.check(index, data)

    def run(self, note: bytes | None, anchored: dict[str, list[bytes]]) -> None:
        earlier, report = self._seen.checkpoint(), self._report
        nothing = Checkpoint(self._origin, 0, merkle.EMPTY_ROOT)
        old = parse_checkpoint(earlier) if earlier else nothing
        report.previous_size = old.size
        try:
            new = parse_checkpoint(note) if note else nothing
            if new.origin != self._origin:
                raise VerificationError(f"it is of the log {new.origin}, not of {self._origin}")
            report.size = new.size
            if earlier and not self._extends(old, new, earlier):
                return
            # The leaves come before the signature, because one of them may introduce the key.
            breaches = self._take_leaves(old.size, new.size)
            if note:
                self._rules.identities.checkpoint(note, new.size)
        except (FormatError, VerificationError) as error:
            evidence = {"seen.checkpoint": earlier} if earlier else None
            report.alarm("bad_checkpoint", f"The ledger's checkpoint does not hold: {error}.", evidence)
            return
        if merkle.root_hash(new.size, self._seen.read_nodes) != new.root:
            report.alarm(
                "wrong_leaves", f"The leaves that the ledger lists are not those of checkpoint {new.size}."
            )
            return
        for index, data, reason in breaches:
            report.alarm("bad_leaf", f"Leaf {index}: {reason}.", {f"{index}.leaf": data})
        for target, notes in anchored.items():
            if all(self._agrees(target, held, new.size) for held in notes):
                report.compared.append(target)

    def _extends(self, old: Checkpoint, new: Checkpoint, earlier: bytes) -> bool:
        evidence = {"seen.checkpoint": earlier}
        if new.size < old.size:
            self._report.alarm(
                "rollback", f"The log had {old.size} leaves, and now has {new.size}.", evidence
            )
            return False
        try:
            verify_extension(
                old, new, self._log.consistency(old.size, new.size) if 0 < old.size < new.size else []
            )
        except VerificationError as error:
            self._report.alarm("fork", f"The log has forked from what this monitor saw: {error}.", evidence)
            return False
        return True

    def _take_leaves(self, size: int, end: int) -> list[tuple[int, bytes, str]]:
        """Grows the monitor's own tree, and returns the leaves that break a rule."""
        breaches: list[tuple[int, bytes, str]] = []
        leaves = (leaf.data for leaf in self._log.leaves(start=size))
        while size < end:
            page = list(islice(leaves, min(_PAGE, end - size)))
            if not page:
                raise UnreachableError(f"the ledger lists only {size} of the {end} leaves of its checkpoint")
            breaches = [*breaches, *self._breaches(enumerate(page, size))][:_MOST_ALARMS]
            self._seen.add_nodes(merkle.new_nodes(size, map(merkle.leaf_hash, page), self._seen.read_nodes))
            size += len(page)
        return breaches

    def _breaches(self, leaves: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, bytes, str]]:
        for index, data in leaves:
            try:
                if self._rules.check(index, data):
                    self._seen.add_identity_leaf(index, data)
            except (FormatError, VerificationError) as error:
                yield index, data, str(error)

    def _agrees(self, target: str, note: bytes, size: int) -> bool:
        anchored = size_of(note)
        evidence = {f"anchored-{sha256(note).hexdigest()[:8]}.checkpoint": note}
        try:
            root = self._rules.identities.checkpoint(note, anchored).root
        except VerificationError as error:
            kind, what = "bad_anchor", f"a checkpoint that this log did not sign ({error})"
        else:
            if anchored > size:
                kind, what = (
                    "rollback",
                    f"a checkpoint of {anchored} leaves, and the ledger shows only {size}",
                )
            elif merkle.root_hash(anchored, self._seen.read_nodes) != root:
                kind, what = "fork", f"another history of the first {anchored} leaves"
            else:
                return True
        self._report.alarm(kind, f"{target} holds {what}.", evidence)
        return False
