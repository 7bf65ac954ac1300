"""Who may sign what, worked out from the two pinned keys and the log's identity leaves.

Invariants:
- A key counts only if it is pinned, or a key that counted named it as successor. Each key does so once.
- An enrolment or revocation counts only if the enrolment key of its place in the log signed it.
- An auditor that is enrolled in a team has a say in that team's runs only.
- A retired log key signs no checkpoint that reaches past the leaf that retired it.
"""

from collections import defaultdict

from firsthand_proto.errors import VerificationError
from firsthand_proto.events import Standing
from firsthand_proto.note import Checkpoint, verify_checkpoint
from firsthand_proto.statements import (
    Enrolment,
    KeyRole,
    Manifest,
    Revocation,
    Signed,
    Succession,
    TeamEnrolment,
)
from firsthand_proto.trust import Trust


class Identities:
    def __init__(self, trust: Trust) -> None:
        self.trust = trust
        self._current = {KeyRole.LOG: trust.log_key, KeyRole.ENROLMENT: trust.enrolment_key}
        self._retired_log_keys: dict[bytes, int] = {}
        self._enrolments: defaultdict[str, list[tuple[int, Enrolment]]] = defaultdict(list)
        self._revoked: dict[str, int] = {}

    def add(self, index: int, entry: Enrolment | Revocation | Succession, signed: Signed) -> None:
        """Leaves must come in the log's order."""
        role = entry.role if isinstance(entry, Succession) else KeyRole.ENROLMENT
        subject = f"the {entry.NAME} of {f'the {role} key' if isinstance(entry, Succession) else entry.name}"
        if entry.ledger != self.trust.origin:
            raise VerificationError(f"{subject} is for another ledger, {entry.ledger}")
        if signed.key != self._current[role]:
            raise VerificationError(f"{subject} is not signed by the trusted {role} key")
        signed.verify()
        match entry:
            case Enrolment():
                self._enrolments[entry.name].append((index, entry))
            case Revocation():
                self._revoked[entry.name] = index
            case Succession():
                if role is KeyRole.LOG:
                    self._retired_log_keys[signed.key] = index
                self._current[role] = entry.successor

    def enrolments(self, name: str, standing: Standing) -> list[Enrolment]:
        return [entry for _, entry in self._enrolments.get(name, ()) if entry.standing is standing]

    def keys(self, name: str, standing: Standing) -> list[bytes]:
        """Newest first. An empty key stands for an enrolment as non-signing."""
        return [entry.key for entry in reversed(self.enrolments(name, standing))]

    def team(self, name: str) -> str | None:
        """The team in a writer's enrolments, which is the same in all of them."""
        entries = (entry for _, entry in self._enrolments.get(name, ()))
        return next((entry.team for entry in entries if isinstance(entry, TeamEnrolment)), None)

    def auditor_keys(self, name: str, manifest: Manifest) -> list[bytes]:
        """The keys with which this writer may act as the run's auditor. Another team's auditor has none."""
        if self.team(name) not in (None, self.team(manifest.agent or manifest.opener)):
            return []
        return self.keys(name, Standing.AUDITOR)

    def reader_keys(self, name: str, manifest: Manifest) -> list[bytes]:
        """The same, but the run's own writers and its agent have theirs too."""
        if member := manifest.member(name):
            return self.keys(name, member.standing)
        if name == manifest.agent:
            return self.keys(name, Standing.HARNESS)
        return self.auditor_keys(name, manifest)

    def revoked_before(self, name: str, index: int) -> bool:
        revoked = self._revoked.get(name, index)
        return revoked < index and not any(at > revoked for at, _ in self._enrolments.get(name, ()))

    def log_keys(self, size: int) -> list[bytes]:
        """The keys that may speak of a tree of this size."""
        retired = (key for key, index in self._retired_log_keys.items() if size <= index + 1)
        return [self._current[KeyRole.LOG], *retired]

    def checkpoint(self, note: bytes, size: int) -> Checkpoint:
        checkpoint = verify_checkpoint(note, self.trust.origin, self.log_keys(size))
        if checkpoint.size != size:
            raise VerificationError(f"a checkpoint of size {checkpoint.size} is filed under size {size}")
        return checkpoint
