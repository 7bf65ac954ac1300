"""Verifies a bundle.

Invariants of a bundle with no problem noted, beyond those of its run and proofs:
- An auditor or writer of the run signed `contents.signed`, which has one encoding and holds the digest of SHA256SUMS.
- Every other member is listed there, is in the zip exactly once, and has its listed digest.
- Each listed member is one that the format has a place for.
- Each file under record/ is the last version that the run's own chain filed under that path.

FormatError means that the file is no bundle, or is past a limit. Any other damage is tampering.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import BinaryIO

from firsthand_proto.bundle import members
from firsthand_proto.bundle.archive import Archive
from firsthand_proto.bundle.frames import Skim, decode_frames, skimmer
from firsthand_proto.bundle.members import Contents
from firsthand_proto.bundle.proofs import CHECKPOINT, STAMPED, decode_proof
from firsthand_proto.bundle.record_copy import RECORD_CHANGES, RecordIndex
from firsthand_proto.bundle.writer import record_filer
from firsthand_proto.errors import FormatError, VerificationError
from firsthand_proto.events import Event, Standing
from firsthand_proto.evidence import RunEvidence
from firsthand_proto.statements import Signed
from firsthand_proto.trust import Trust
from firsthand_proto.verify import Verification
from firsthand_proto.verify.anchors import Anchored
from firsthand_proto.verify.chain import Position
from firsthand_proto.verify.identities import Identities
from firsthand_proto.verify.notes import Notes
from firsthand_proto.verify.proof import LogProof, ProofCheck

Keep = Callable[[Iterable[Event]], Iterable[Event]]

_VERSION = re.compile(rb"firsthand/bundle/v(\d{1,6})\0")


def verify_bundle(
    file: BinaryIO,
    trust_for: Callable[[Trust], Trust | None],
    keep: Keep | None = None,
    anchors_for: Callable[[str], list[Anchored]] = lambda origin: [],
) -> tuple[RunEvidence, Verification]:
    """`trust_for` is given the keys that the bundle claims, and returns those that the verifier chose.

    Each chain is read once. To read the evidence afterwards, pass `keep`, which must copy it.
    """
    notes = Notes()
    bundle = _open(Archive(file), notes)
    if bundle is None:
        return RunEvidence("", b"", None, {}), Verification(problems=notes.problems)
    contents, record = bundle.contents, RecordIndex()
    claimed = Trust(contents.ledger, contents.log_key, contents.enrolment_key)
    check = ProofCheck(bundle.proof(), claimed, trust_for(claimed), notes)
    evidence = bundle.evidence(record, keep)
    if bundle.signer not in _exporter_keys(contents.exporter, evidence, check.logged.identities):
        message = "The list of members is not signed by an enrolled auditor or writer of the run."
        notes.tampered("bad_member", message)
    verification = check.verify(evidence, anchors=anchors_for(contents.ledger))
    bundle.check_rest(record)
    return evidence, replace(verification, problems=notes.problems)


def _exporter_keys(exporter: str, evidence: RunEvidence, identities: Identities) -> list[bytes]:
    try:
        return identities.reader_keys(exporter, evidence.manifest)
    except FormatError:  # the run's own check reports a damaged manifest
        return identities.keys(exporter, Standing.AUDITOR)


def checkpoints_in(file: BinaryIO) -> list[bytes]:
    """The signed notes that a bundle carries, unchecked."""
    archive = Archive(file)
    return [archive.read(name) for name in (CHECKPOINT, STAMPED) if name in archive.names]


@dataclass(frozen=True)
class _Bundle:
    archive: Archive
    contents: Contents
    signer: bytes
    unread: dict[str, bytes]  # the digests of listed members that are there
    notes: Notes

    def proof(self) -> LogProof:
        with self.notes.checking("bad_member", "The proof of the run's place in the log"):
            return decode_proof(self._take)
        return LogProof()

    def evidence(self, record: RecordIndex, keep: Keep | None) -> RunEvidence:
        manifest, closing = self._take(members.MANIFEST), self._take(members.CLOSING)
        bare = RunEvidence(self.contents.run, manifest or b"", closing, {})
        filer, chains = record_filer(bare), {}
        for name in list(self.unread):
            writer = name.removeprefix(members.CHAINS).removesuffix(members.CHAIN_SUFFIX)
            if name == members.chain_member(writer):
                events = _Chain(self, writer, self.unread.pop(name), record if writer == filer else None)
                chains[writer] = keep(events) if keep else events
        return replace(bare, chains=chains)

    def check_rest(self, record: RecordIndex) -> None:
        self._take(members.README)
        for name, listed in self.unread.items():
            with self.notes.checking("bad_member", f"Member {name}"):
                if not name.startswith(members.RECORD):
                    raise VerificationError("a version 1 bundle has no such member")
                _check_digest(self.archive.open(name).digest(), listed)
                filed = record.files.get(name.removeprefix(members.RECORD))
                if filed is None or filed.digest != listed:
                    raise VerificationError("it is not the record that the run's chain holds")

    def _take(self, name: str) -> bytes | None:
        if name not in self.unread:
            return None
        data = None
        with self.notes.checking("bad_member", f"Member {name}"):
            listed = self.unread.pop(name)
            data = self.archive.read(name)
            _check_digest(sha256(data).digest(), listed)
        return data


@dataclass(frozen=True)
class _Chain:
    bundle: _Bundle
    writer: str
    listed: bytes
    record: RecordIndex | None

    def __iter__(self) -> Iterator[Event]:
        return self._read(None)

    def skim(self, at: Position) -> Iterator[Event]:
        return self._read(skimmer(self.bundle.contents.run, self.writer, at, RECORD_CHANGES))

    def _read(self, skim: Skim | None) -> Iterator[Event]:
        name = members.chain_member(self.writer)
        with self.bundle.notes.checking("bad_member", f"Member {name}", self.writer):
            stream = self.bundle.archive.open(name)
            events = _ascending(decode_frames(self.bundle.contents.run, self.writer, stream.read, skim))
            yield from self.record.watch(events) if self.record else events
            _check_digest(stream.digest(), self.listed)


def _ascending(events: Iterable[Event]) -> Iterator[Event]:
    """Stops a member of repeated bytes, which packs small and would take long to fault one by one."""
    last = 0
    for event in events:
        if event.seq <= last:
            raise FormatError(f"event {event.seq} comes after event {last}")
        last = event.seq
        yield event


def _open(archive: Archive, notes: Notes) -> _Bundle | None:
    names = archive.names
    if not names & {members.CONTENTS, members.MANIFEST}:
        raise FormatError(f"a zip, but not a bundle: it has no {members.CONTENTS} at its top level")
    for name in names:
        if not name.startswith((members.CHAINS, members.RECORD)):
            archive.check_small(name)
    _refuse_newer(archive)
    for name in archive.duplicates:
        notes.tampered("bad_member", f"Member {name} is in the zip more than once.")
    with notes.checking("bad_member", "The signed list of members"):
        if missing := {members.CONTENTS, members.SUMS} - names:
            raise VerificationError(f"{min(missing)} is missing")
        signed = _signed_contents(archive)
        contents, sums = signed.read(Contents), archive.read(members.SUMS)
        notes.run = contents.run
        if sha256(sums).digest() != contents.sums:
            raise VerificationError(f"{members.SUMS} has changed")
        listed = members.decode_sums(sums)
        for name in sorted(listed.keys() - names):
            notes.tampered("bad_member", f"Member {name} is listed, but missing.")
        for name in sorted(names - listed.keys() - {members.CONTENTS, members.SUMS}):
            notes.tampered("bad_member", f"Member {name} is not in the signed list.")
        return _Bundle(archive, contents, signed.key, {n: d for n, d in listed.items() if n in names}, notes)
    return None


def _signed_contents(archive: Archive) -> Signed:
    signed = Signed.decode(archive.read(members.CONTENTS))
    signed.verify()
    return signed


def _refuse_newer(archive: Archive) -> None:
    """Only a version under a sound signature is newer. Any other is a changed byte."""
    version = None
    if members.CONTENTS in archive.names:
        with suppress(FormatError, VerificationError):
            version = _VERSION.match(_signed_contents(archive).body)
    if version and version[1] != b"1":
        raise FormatError(f"a bundle of version {version[1].decode()} needs a newer Firsthand")


def _check_digest(found: bytes, listed: bytes) -> None:
    if found != listed:
        raise VerificationError("its bytes are not those in the signed list")
