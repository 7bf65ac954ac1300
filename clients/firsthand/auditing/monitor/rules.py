"""What a log's leaves may say, given those before them. Proofs alone cannot show a breach of these."""

from firsthand.auditing.monitor.seen import Seen
from firsthand_proto.errors import VerificationError
from firsthand_proto.events import Standing
from firsthand_proto.leaves import Opening, SealedHead, read_leaf
from firsthand_proto.statements import Closing, Head, Signed
from firsthand_proto.trust import Trust
from firsthand_proto.verify.identities import Identities


class Rules:
    def __init__(self, trust: Trust, seen: Seen) -> None:
        self.identities, self._seen = Identities(trust), seen

    def check(self, index: int, data: bytes) -> bool:
        """Raises if the leaf breaks a rule. Returns whether it is about an identity, and so needed again."""
        entry, signed = read_leaf(data)
        if isinstance(entry, Opening):
            self._open(index, entry)
        elif isinstance(entry, SealedHead):
            self._seal(entry.run, entry.head)
        elif signed and isinstance(entry, Closing):
            self._close(entry, signed)
        elif signed and not isinstance(entry, Closing):
            self.identities.add(index, entry, signed)
            return True
        return False

    def _open(self, index: int, opening: Opening) -> None:
        if self._seen.run(opening.run):
            raise VerificationError(f"run {opening.run} is opened a second time")
        self._seen.set_run(opening, closed=False)
        for name in (opening.opener, *opening.writers):
            if not self._keys(name, *Standing):
                raise VerificationError(f"run {opening.run} names {name}, who is not enrolled")
        if self.identities.revoked_before(opening.opener, index):
            raise VerificationError(f"run {opening.run} is opened by {opening.opener}, who was revoked")

    def _seal(self, run: str, head: Head) -> None:
        opening, closed = self._run(run)
        if head.writer not in opening.writers and not (closed and self._keys(head.writer, Standing.AUDITOR)):
            raise VerificationError(f"{head.writer} writes in run {run}, which does not name it")
        if closed and head.writer in opening.writers and head != self._seen.head(run, head.writer):
            raise VerificationError(f"{head.writer}'s chain in run {run} changes after the run was closed")
        self._check_team(head.writer, opening)
        self._advance(run, head)

    def _close(self, closing: Closing, signed: Signed) -> None:
        opening, closed = self._run(closing.run)
        if closed:
            raise VerificationError(f"run {closing.run} is closed a second time")
        self._seen.set_run(opening, closed=True)
        standings = Standing if closing.closer == opening.opener else [Standing.AUDITOR]
        if signed.key not in self._keys(closing.closer, *standings):
            raise VerificationError(f"run {closing.run} is closed by neither its opener nor an auditor")
        self._check_team(closing.closer, opening)
        if signed.key:
            signed.verify()
        if tuple(head.writer for head in closing.heads) != opening.writers:
            raise VerificationError(f"run {closing.run} closes with other writers than it opened with")
        for head in closing.heads:
            self._advance(closing.run, head)

    def _check_team(self, writer: str, opening: Opening) -> None:
        """An opener with no team may be a gateway, and the log does not say for which team it opened the run."""
        team = self.identities.team(opening.opener)
        if team and self.identities.team(writer) not in (None, team):
            raise VerificationError(f"{writer} acts on run {opening.run}, which is another team's")

    def _advance(self, run: str, head: Head) -> None:
        before = self._seen.head(run, head.writer)
        if before and head.seq <= before.seq and head != before:
            raise VerificationError(
                f"{head.writer}'s chain in run {run} was cut or rewritten after event {before.seq} was sealed"
            )
        self._seen.set_head(run, head)

    def _run(self, run: str) -> tuple[Opening, bool]:
        if known := self._seen.run(run):
            return known
        raise VerificationError(f"run {run} was never opened")

    def _keys(self, name: str, *standings: Standing) -> list[bytes]:
        return [key for standing in standings for key in self.identities.keys(name, standing)]
