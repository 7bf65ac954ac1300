"""Writes a bundle in one pass over the events. It copies what it is given, and judges nothing."""

import zipfile
from collections.abc import Iterable, Iterator
from hashlib import sha256
from typing import BinaryIO

from firsthand_proto.bundle import members
from firsthand_proto.bundle.frames import encode_frame
from firsthand_proto.bundle.members import Contents
from firsthand_proto.bundle.proofs import encode_proof
from firsthand_proto.bundle.record_copy import RecordCopy
from firsthand_proto.errors import FormatError
from firsthand_proto.events import Event, Standing
from firsthand_proto.evidence import RunEvidence
from firsthand_proto.keys import SigningKey
from firsthand_proto.statements import Signed
from firsthand_proto.text import now_us
from firsthand_proto.trust import Trust
from firsthand_proto.verify.proof import LogProof

_BLOCK_BYTES = 1 << 18
_README = """\
Firsthand evidence bundle, version 1

Run:    {run}
Ledger: {ledger}

Nothing in here proves anything until it is checked against a trust file that reached you some other way:

    firsthand verify BUNDLE.zip --trust TRUST.json
    firsthand audit BUNDLE.zip --trust TRUST.json --html report.html

chains/   what each writer said, hash-chained and signed
log/      the run's place in the ledger's log, and its time-stamps
record/   the harness's own record as last filed: {plain} of its {filed} files. The chains hold all of them;
          very large or very repetitive ones have no plain copy.
"""


def write_bundle(
    file: BinaryIO,
    scratch: BinaryIO,
    evidence: RunEvidence,
    proof: LogProof,
    claimed: Trust,
    exporter: str,
    key: SigningKey,
) -> None:
    """`scratch` is an empty file for the record's envelopes."""
    with zipfile.ZipFile(file, "w") as archive:
        listed = _Listed(archive)
        listed.add(members.MANIFEST, [evidence.signed_manifest])
        if evidence.signed_closing:
            listed.add(members.CLOSING, [evidence.signed_closing])
        for name, data in encode_proof(proof).items():
            listed.add(name, [data])
        copy, filer = RecordCopy(scratch), record_filer(evidence)
        for writer, events in evidence.chains.items():
            blocks = _blocks(copy.watch(events) if writer == filer else events)
            listed.add(members.chain_member(writer), blocks, large=True)
        plain = 0
        for name, body in copy.files():
            listed.add(name, [body])
            plain += 1
        readme = _README.format(run=evidence.run, ledger=claimed.origin, plain=plain, filed=copy.count)
        listed.add(members.README, [readme.encode()])
        sums = members.encode_sums(listed.digests)
        keys = claimed.log_key, claimed.enrolment_key
        contents = Contents(claimed.origin, *keys, evidence.run, exporter, now_us(), sha256(sums).digest())
        listed.add(members.SUMS, [sums])
        listed.add(members.CONTENTS, [Signed.by(key, contents).encode()])


def record_filer(evidence: RunEvidence) -> str | None:
    """The writer whose copy of the record is under record/: the first of harness standing."""
    try:
        return next(iter(evidence.writers(Standing.HARNESS)), None)
    except FormatError:
        return None


class _Listed:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.digests: dict[str, bytes] = {}

    def add(self, name: str, blocks: Iterable[bytes], large: bool = False) -> None:
        members.check_name(name)
        info, digest = zipfile.ZipInfo(name), sha256()
        # Chains are mostly hashes and packed bodies, and inflating them would triple the time to verify.
        info.compress_type = zipfile.ZIP_STORED if large else zipfile.ZIP_DEFLATED
        info.external_attr = 0o100644 << 16
        with self._archive.open(info, "w", force_zip64=large) as member:
            for block in blocks:
                digest.update(block)
                member.write(block)
        self.digests[name] = digest.digest()


def _blocks(events: Iterable[Event]) -> Iterator[bytes]:
    frames, size = [], 0
    for event in events:
        frames.append(encode_frame(event))
        size += len(frames[-1])
        if size >= _BLOCK_BYTES:
            yield b"".join(frames)
            frames, size = [], 0
    yield b"".join(frames)
