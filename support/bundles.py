"""A ledger in memory whose every key a test holds, and ways to take a bundle apart."""

import io
import zipfile
from dataclasses import replace
from hashlib import sha256

from firsthand_ledger.tsa import LocalAuthority
from firsthand_proto import merkle
from firsthand_proto.bundle import members, verify_bundle, write_bundle
from firsthand_proto.events import Standing
from firsthand_proto.keys import SigningKey
from firsthand_proto.leaves import Opening
from firsthand_proto.note import Checkpoint, sign_checkpoint
from firsthand_proto.payloads import BodyWriter, to_json
from firsthand_proto.statements import Enrolment, Signed
from firsthand_proto.trust import Trust
from firsthand_proto.verify.notes import Notes
from firsthand_proto.verify.proof import LogProof, ProofCheck, ProvenLeaf
from firsthand_proto.verify.stamps import SignedCheckpoint, Stamp
from support.chains import MemoryChain, MemoryRun

ORIGIN = "firsthand/test"


class MemoryLedger:
    """One run of two writers. A test changes `evidence` or `leaves`, and then calls `verify` or `bundle`."""

    def __init__(self, authority_folder, run=None):
        self.authority = LocalAuthority(authority_folder)
        self.log_key, self.enrolment_key, self.auditor_key = (SigningKey.generate() for _ in range(3))
        roots = (self.authority.root_pem.decode(),)
        self.trust = Trust(ORIGIN, self.log_key.public, self.enrolment_key.public, roots, source="a test")
        self.run, self.leaves = run or MemoryRun(), []
        for member in self.run.manifest.writers:
            self.enrol(member.name, member.standing, member.key)
        self.enrol("auditor", Standing.AUDITOR, self.auditor_key.public, may_erase=True)
        self.leaves.append(Opening.of(self.run.manifest).encode())

    def enrol(self, name, standing, key, may_erase=False):
        self.log(self.enrolment_key, Enrolment(ORIGIN, name, standing, key, may_erase, 1, 0))

    def log(self, key, statement):
        self.leaves.append(Signed.by(key, statement).encode())

    def play(self, closed=True):
        for number in range(3):
            self.run.chain(Standing.MODEL).append("model.note", b"said %d" % number)
        bodies = BodyWriter(self.run.chain(Standing.HARNESS))
        for turns in (10, 20):
            bodies.append("record.file", {"path": "sessions/één.jsonl"}, b'{"said": "hello"}\n' * turns)
        return self.finish(closed)

    def finish(self, closed=True):
        self.evidence = self.run.evidence(closed)
        self.leaves += [self.evidence.signed_closing] if closed else []
        return self

    def annex(self, kind, payload, writer="auditor", key=None):
        start = Signed.decode(self.evidence.signed_closing).digest
        chain = MemoryChain(self.run.id, writer, key or self.auditor_key, start)
        chain.append(kind, to_json(payload))
        self.evidence.chains[writer] = chain.events

    def change(self, writer, at, **fields):
        chain = self.evidence.chains[writer]
        chain[at - 1] = chain[at - 1]._replace(**fields)

    def drop_payloads(self):
        for member in self.run.manifest.writers:
            for event in self.evidence.chains[member.name]:
                self.change(member.name, event.seq, payload=None, salt=None)

    def proof(self):
        size, tree = len(self.leaves), merkle.MemoryTree(map(merkle.leaf_hash, self.leaves))
        checkpoint = Checkpoint(ORIGIN, size, merkle.root_hash(size, tree.read))
        signed = SignedCheckpoint(size, sign_checkpoint(checkpoint, self.log_key))
        stamp = Stamp(7, self.authority.stamp(checkpoint.digest(), 7))
        leaves = (
            ProvenLeaf(index, data, tuple(merkle.inclusion_proof(index, size, tree.read)))
            for index, data in enumerate(self.leaves)
        )
        return LogProof(signed, tuple(leaves), replace(signed, stamps=(stamp,)))

    def verify(self, proof=None, **options):
        check = ProofCheck(proof or self.proof(), self.trust, self.trust, Notes(self.run.id))
        return check.verify(self.evidence, **options)

    def bundle(self):
        file = io.BytesIO()
        write_bundle(file, io.BytesIO(), self.evidence, self.proof(), self.trust, "auditor", self.auditor_key)
        return file.getvalue()

    def verify_bundle(self, data):
        return verify_bundle(io.BytesIO(data), lambda claimed: self.trust)[1]


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(files, compression=zipfile.ZIP_STORED):
    """`files` maps names to bytes, or is a list of pairs, in which a name may come twice."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression) as archive:
        for name, data in files.items() if isinstance(files, dict) else files:
            archive.writestr(name, data)
    return file.getvalue()


def relisted(files, key):
    """A bundle of these members whose list is made anew, and signed with `key`."""
    listed = {name: data for name, data in files.items() if name not in (members.SUMS, members.CONTENTS)}
    sums = members.encode_sums({name: sha256(data).digest() for name, data in listed.items()})
    contents = replace(
        Signed.decode(files[members.CONTENTS]).read(members.Contents), sums=sha256(sums).digest()
    )
    return zipped({**listed, members.SUMS: sums, members.CONTENTS: Signed.by(key, contents).encode()})


def kinds(problems):
    return {problem.kind for problem in problems}
