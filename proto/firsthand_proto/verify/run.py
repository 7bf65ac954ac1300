"""One run: its statements, its chains, and what the log says of it.

Invariants of a run with no problem noted:
- Its id is the hash of a manifest for the trusted ledger, signed by its opener.
- Every writer's name, standing and key in the manifest is one that the enrolment key signed.
- If it is closed, the opener or an auditor signed the closing, and each chain ends exactly where that says.
- Any other chain is an enrolled auditor's annex, and starts from the closing.
- An auditor that closed it or added to it has no team, or the run's.
- A payload is absent only if an auditor who may erase has signed an erasure.
- The log holds at most one opening and one closing of it, and they are these.

The leaves must have been read before the run, so that whatever the log has seen is there to be found.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from firsthand_proto.errors import VerificationError
from firsthand_proto.events import Standing, check_run_id
from firsthand_proto.evidence import RunEvidence
from firsthand_proto.leaves import Opening
from firsthand_proto.statements import Closing, Manifest, Member, Signed
from firsthand_proto.verify.chain import ChainCheck, ChainSummary, Pin, text_field
from firsthand_proto.verify.identities import Identities
from firsthand_proto.verify.logged import RunLeaves
from firsthand_proto.verify.notes import Notes
from firsthand_proto.verify.result import Closed, Erasure


@dataclass(frozen=True)
class RunSummary:
    manifest: Manifest | None = None
    closing: Closing | None = None
    chains: Mapping[str, ChainSummary] = field(default_factory=dict)
    erasure: Erasure | None = None
    closed: Closed | None = None

    @property
    def events(self) -> int:
        return sum(chain.events for chain in self.chains.values())

    @property
    def signatures(self) -> int:
        return sum(chain.signatures for chain in self.chains.values())

    @property
    def non_signing(self) -> tuple[str, ...]:
        return (
            tuple(member.name for member in self.manifest.writers if not member.key) if self.manifest else ()
        )


@dataclass(frozen=True)
class RunCheck:
    evidence: RunEvidence
    leaves: RunLeaves
    identities: Identities
    notes: Notes

    def check(self) -> RunSummary:
        manifest = self._manifest()
        if manifest is None:
            return RunSummary()
        closing, closed = self._closing(manifest)
        self._check_opening_leaves(manifest)
        self._check_closing_leaves()
        chains = {member.name: self._check_member(member, closing, closed) for member in manifest.writers}
        named = {*self.evidence.chains, *(head.writer for head in self.leaves.heads.values())}
        annexes = {
            name: annex
            for name in sorted(named - chains.keys())
            if (annex := self._check_annex(name, manifest, closing))
        }
        erasure = self._erasure(annexes)
        self._check_absences(annexes if erasure else chains | annexes)
        if erasure and (unfinished := self._what_is_left(chains)):
            self.notes.gap("not_erased", f"An erasure is on record, but {unfinished}")
            erasure = replace(erasure, finished=False)
        return RunSummary(manifest, closing, chains | annexes, erasure, closed)

    def _manifest(self) -> Manifest | None:
        manifest = None
        with self.notes.checking("bad_manifest", "The run's manifest"):
            check_run_id(self.evidence.run)
            signed = Signed.decode(self.evidence.signed_manifest)
            if signed.digest.hex() != self.evidence.run:
                raise VerificationError("its hash is not the run's id")
            manifest = signed.read(Manifest)
            if manifest.ledger != self.identities.trust.origin:
                raise VerificationError(f"it is for another ledger, {manifest.ledger}")
            _check_signer(
                signed, [m.key for m in manifest.writers if m.name == manifest.opener], "its opener"
            )
        return manifest

    def _closing(self, manifest: Manifest) -> tuple[Closing | None, Closed | None]:
        """The closing if it can be read, and its closer if it also holds."""
        if not self.evidence.signed_closing:
            self.notes.gap(
                "open",
                "The run is not closed, so more may have happened than is here. "
                f"If its opener has died, close it with `firsthand close {self.evidence.run[:12]}`.",
            )
            return None, None
        closing = closed = None
        with self.notes.checking("bad_closing", "The run's closing"):
            signed = Signed.decode(self.evidence.signed_closing)
            closing = signed.read(Closing)
            if closing.run != self.evidence.run:
                raise VerificationError(f"it closes another run, {closing.run}")
            if [head.writer for head in closing.heads] != [member.name for member in manifest.writers]:
                raise VerificationError("it does not give one head for each writer of the manifest")
            if any(head.seq < 0 for head in closing.heads):
                raise VerificationError("it gives a negative sequence number")
            _check_signer(signed, self._closer_keys(manifest, closing.closer), "its opener or an auditor")
            as_auditor = closing.closer != manifest.opener
            closed = Closed(closing.closer, as_auditor, closing.closed_us, signed=bool(signed.key))
        return closing, closed

    def _closer_keys(self, manifest: Manifest, closer: str) -> list[bytes]:
        opener = manifest.member(closer) if closer == manifest.opener else None
        if opener is None:
            return self.identities.auditor_keys(closer, manifest)
        return [opener.key, *filter(None, self.identities.keys(closer, opener.standing))]

    def _check_opening_leaves(self, manifest: Manifest) -> None:
        openings = self.leaves.openings
        if len(openings) > 1:
            self.notes.tampered("two_versions", f"The log opens this run more than once: {_at(openings)}.")
        if not openings and (self.leaves.heads or self.leaves.closings):
            self.notes.tampered("not_logged", "The log has leaves of this run, but not its opening.")
        elif not openings:
            self.notes.gap("unsealed", "The run's opening is not in the log.")
        for index, opening in openings.items():
            if opening != Opening.of(manifest):
                self.notes.tampered("bad_leaf", f"The opening at leaf {index} is not this manifest's.")
            for name in opening.writers:
                if self.identities.revoked_before(name, index):
                    self.notes.tampered("revoked", "The run was opened after this writer's revocation.", name)

    def _check_closing_leaves(self) -> None:
        closings, stored = self.leaves.closings, self.evidence.signed_closing
        if len(closings) > 1:
            self.notes.tampered("two_versions", f"The log closes this run more than once: {_at(closings)}.")
        elif closings and not stored:
            self.notes.tampered(
                "closing_removed", f"The log closes this run at {_at(closings)}, yet it is open."
            )
        elif any(signed.encode() != stored for signed in closings.values()):
            self.notes.tampered("two_versions", f"The log has another closing of this run: {_at(closings)}.")
        elif stored and not closings:
            self.notes.gap("unsealed", "The run's closing is not in the log, so nothing fixes this version.")

    def _check_member(self, member: Member, closing: Closing | None, closed: Closed | None) -> ChainSummary:
        name = member.name
        if member.key not in self.identities.keys(name, member.standing):
            message = (
                f"The trusted enrolment key never gave this writer this key and {member.standing} standing."
            )
            self.notes.tampered("not_enrolled", message, name)
        final = next((head for head in closing.heads if head.writer == name), None) if closing else None
        pins = [Pin(final, "the closing")] if final else []
        chain = self._check_chain(name, member.standing, [member.key], bytes.fromhex(self.evidence.run), pins)
        if final and chain.seq > final.seq:
            message = f"The closing ends this chain at event {final.seq}, but it goes on to {chain.seq}."
            self.notes.tampered("event_added", message, name, final.seq + 1)
        if closing and not chain.ended:
            message = f"Writer {name} never ended its chain, so it may have missed the end of the run."
            if closed and closed.as_auditor:
                message += f" The auditor {closed.by} closed the run."
            self.notes.gap("no_end", message, name)
        return chain

    def _check_annex(self, name: str, manifest: Manifest, closing: Closing | None) -> ChainSummary | None:
        keys = self.identities.auditor_keys(name, manifest)
        if not keys:
            message = "This writer is neither in the run's manifest nor an enrolled auditor of its team."
            self.notes.tampered("not_enrolled", message, name, 1)
        elif closing is None:
            self.notes.tampered("closing_removed", "This annex has no closing to start from.", name, 1)
        else:
            start = Signed.by(None, closing).digest
            return self._check_chain(name, Standing.AUDITOR, keys, start, [])
        return None

    def _check_chain(
        self, name: str, standing: Standing, keys: list[bytes], start: bytes, pins: list[Pin]
    ) -> ChainSummary:
        heads = self.leaves.heads.items()
        sealed = [Pin(head, f"leaf {index} of the log") for index, head in heads if head.writer == name]
        check = ChainCheck(self.evidence.run, name, standing, keys, self.notes)
        return check.check(self.evidence.chains.get(name, ()), start, [*pins, *sealed])

    def _erasure(self, annexes: Mapping[str, ChainSummary]) -> Erasure | None:
        erasures = []
        for name, annex in annexes.items():
            if (event := annex.erasure) is None:
                continue
            enrolments = self.identities.enrolments(name, Standing.AUDITOR)
            # The right may have been given after the key was, so any enrolment of that key will do.
            if any(entry.may_erase and entry.key == annex.erasure_key for entry in enrolments):
                user, reason = text_field(event, "user", ""), text_field(event, "reason")
                erasures.append(Erasure(name, event.seq, event.time_us, user, reason))
            else:
                self.notes.tampered("bad_erasure", "This auditor has no right to erase.", name, event.seq)
        return min(erasures, key=lambda erasure: erasure.time_us, default=None)

    def _what_is_left(self, chains: Mapping[str, ChainSummary]) -> str | None:
        advice = f"`firsthand erase {self.evidence.run[:12]}` finishes it, or says what is in the way."
        if any(chain.absent < chain.events for chain in chains.values()):
            return f"some payloads are still there. {advice}"
        if self.evidence.erasure_unfinished:
            return f"the text may still be on the ledger's disk or in this host's spool. {advice}"
        return None

    def _check_absences(self, chains: Mapping[str, ChainSummary]) -> None:
        for name, chain in chains.items():
            if chain.absent:
                more = f", as are {chain.absent - 1:,} later ones" if chain.absent > 1 else ""
                message = f"The payload is gone{more}, and no authorised erasure accounts for it."
                self.notes.tampered("payload_removed", message, name, chain.first_absent)


def _check_signer(signed: Signed, keys: list[bytes], who: str) -> None:
    if signed.key not in keys:
        raise VerificationError(f"it is not signed by {who}")
    if signed.key or signed.signature:
        signed.verify()


def _at(leaves: Mapping[int, object]) -> str:
    return ", ".join(f"leaf {index}" for index in list(leaves)[:10])
