import io
import random
import stat
import warnings
import zipfile
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firsthand_proto.bundle import members, verify_bundle
from firsthand_proto.bundle.frames import decode_frames, encode_frame, skimmer
from firsthand_proto.errors import FormatError, VerificationError
from firsthand_proto.events import ERASURE, Event, Standing
from firsthand_proto.keys import SigningKey
from firsthand_proto.leaves import SealedHead
from firsthand_proto.payloads import BodyWriter
from firsthand_proto.statements import Head, Signed
from firsthand_proto.verify import Outcome
from firsthand_proto.verify.chain import ChainCheck, Pin
from firsthand_proto.verify.notes import Notes
from support.bundles import MemoryLedger, kinds, relisted, unzipped, zipped

RECORD = "record/sessions/één.jsonl"


@pytest.fixture
def files(ledger):
    return unzipped(ledger.bundle())


def messages(verification):
    assert verification.outcome is Outcome.TAMPERED
    return " ".join(problem.message for problem in verification.problems)


def test_a_bundle_gives_back_its_run(ledger):
    evidence, verification = verify_bundle(io.BytesIO(ledger.bundle()), lambda claimed: ledger.trust, list)
    assert verification.outcome is Outcome.VERIFIED
    assert evidence == ledger.evidence


def test_the_record_is_there_for_people_too(files):
    assert files[RECORD] == b'{"said": "hello"}\n' * 20


def test_a_bundle_that_was_unpacked_and_packed_again_still_verifies(ledger, files):
    again = [("chains/", b""), ("log/", b""), *reversed(files.items())]
    assert ledger.verify_bundle(zipped(again, zipfile.ZIP_DEFLATED)).outcome is Outcome.VERIFIED


def test_a_change_anywhere_in_any_member_is_tampering(ledger, files):
    chooser = random.Random(1)
    for name, data in files.items():
        places = range(len(data)) if name == members.CONTENTS else chooser.sample(range(len(data)), 8)
        changes = [data[:at] + bytes([data[at] ^ 3]) + data[at + 1 :] for at in places]
        for changed in [*changes, data[:-1], data + b"\n", b""]:
            assert ledger.verify_bundle(zipped({**files, name: changed})).outcome is Outcome.TAMPERED, name


def test_a_byte_changed_inside_the_zip_names_the_event(ledger):
    problem = ledger.verify_bundle(ledger.bundle().replace(b"said 1", b"said 9")).problems[0]
    assert (problem.kind, problem.writer, problem.seq) == ("payload_altered", "model", 2)


def test_damage_to_the_zip_itself_never_crashes_or_changes_the_evidence(ledger):
    data, chooser = ledger.bundle(), random.Random(2)
    headers = [at for at in range(len(data)) if data.startswith(b"PK", at)]
    for _ in range(150):
        damaged = bytearray(data)
        damaged[min(chooser.choice(headers) + chooser.randrange(50), len(data) - 1)] ^= (
            1 << chooser.randrange(8)
        )
        try:
            evidence, verification = verify_bundle(io.BytesIO(damaged), lambda claimed: ledger.trust, list)
        except FormatError:
            continue
        assert verification.outcome is Outcome.TAMPERED or evidence == ledger.evidence


def test_no_member_can_go_or_come_twice(ledger, files):
    for name in files:
        assert name in messages(ledger.verify_bundle(zipped({n: d for n, d in files.items() if n != name})))
        with warnings.catch_warnings(action="ignore"):
            twice = zipped([(name, b"what another tool would show"), *files.items()])
        assert "more than once" in messages(ledger.verify_bundle(twice))


@pytest.mark.parametrize("name", ["notes.txt", "record/more.jsonl", "chains/spy.events", "inner.zip"])
def test_no_member_can_be_added_even_by_an_auditor(ledger, files, name):
    files[name] = zipped({"a": b"b"})
    assert "not in the signed list" in messages(ledger.verify_bundle(zipped(files)))
    assert ledger.verify_bundle(relisted(files, ledger.auditor_key)).outcome is Outcome.TAMPERED


def test_bytes_past_a_members_stated_size_are_noticed(ledger, files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data + (b"more" if name == RECORD else b""))
            archive.getinfo(name).file_size = len(data)
    assert RECORD in messages(ledger.verify_bundle(file.getvalue()))


def test_a_chain_of_repeated_bytes_is_given_up_at_once(ledger, files):
    files["chains/model.events"] *= 10_000
    verification = ledger.verify_bundle(zipped(files, zipfile.ZIP_DEFLATED))
    assert "event 1 comes after event 4" in messages(verification)
    assert verification.basis.events == 7


def test_only_an_enrolled_auditor_signs_the_list(ledger, files):
    assert ledger.verify_bundle(relisted(files, ledger.auditor_key)).outcome is Outcome.VERIFIED
    for key in (SigningKey.generate(), ledger.log_key, ledger.run.keys["model"]):
        assert "enrolled auditor" in messages(ledger.verify_bundle(relisted(files, key)))


def test_the_plain_record_cannot_differ_from_the_chain(ledger, files):
    earlier_version = relisted({**files, RECORD: b'{"said": "hello"}\n' * 10}, ledger.auditor_key)
    assert "not the record" in messages(ledger.verify_bundle(earlier_version))


def test_only_safe_present_and_modest_files_get_a_plain_copy(unplayed):
    chain = unplayed.run.chain(Standing.HARNESS)
    bodies, turn = BodyWriter(chain), random.Random(3).randbytes(40_000)
    for path in ("../up", "/root", "a\\b", "line\nbreak", "\ud800", "gone", "kept"):
        bodies.append("record.file", {"path": path}, b"text")
    bodies.append("record.file", {"path": "resends-all-each-turn"}, turn * 20)
    chain.append("record.removed", b'{"path": "gone"}')
    chain.append("record.file", b"no envelope")
    data = unplayed.finish().bundle()
    assert [name for name in unzipped(data) if name.startswith("record/")] == ["record/kept"]
    assert unplayed.verify_bundle(data).outcome is Outcome.VERIFIED


def test_an_erased_run_has_no_payload_and_no_record(ledger):
    ledger.annex(ERASURE, {"reason": "a password"})
    ledger.drop_payloads()
    files = unzipped(ledger.bundle())
    assert not any(b"said" in data for name, data in files.items() if name != members.README)
    assert ledger.verify_bundle(zipped(files)).erasure.reason == "a password"


def test_an_open_run_is_incomplete(unplayed):
    verification = unplayed.verify_bundle(unplayed.play(closed=False).bundle())
    assert (verification.outcome, kinds(verification.gaps)) == (Outcome.INCOMPLETE, {"open"})


def test_trust_never_comes_from_the_bundle(ledger, authority_folder):
    forged = MemoryLedger(authority_folder).play().bundle()
    assert "wrong_keys" in kinds(ledger.verify_bundle(forged).problems)
    assert verify_bundle(io.BytesIO(forged), lambda claimed: None)[1].outcome is Outcome.INCOMPLETE
    ledger.trust, honest = replace(ledger.trust, origin="elsewhere"), ledger.bundle()
    assert "wrong_ledger" in kinds(ledger.verify_bundle(honest).problems)


@pytest.mark.parametrize(
    "text",
    [
        b"[" * 200_000,
        b'{"leaves": 1, "nonces": []}',
        b'{"leaves": [{"index": 1e3}], "nonces": [null]}',
        b"{}",
    ],
    ids=["nested", "number", "null", "empty"],
)
def test_malformed_proofs_are_tampering(ledger, files, text):
    bundle = relisted({**files, "log/proofs.json": text}, ledger.auditor_key)
    assert "place in the log" in messages(ledger.verify_bundle(bundle))


class TestRefusals:
    def refused(self, ledger, data, cause):
        with pytest.raises(FormatError, match=cause):
            ledger.verify_bundle(data)

    def test_truncated(self, ledger):
        data = ledger.bundle()
        for length in (0, 3, len(data) // 2, len(data) - 1):
            self.refused(ledger, data[:length], "cut short")

    def test_another_zip_or_a_bundle_inside_one(self, ledger):
        self.refused(ledger, zipped({"run.zip": ledger.bundle()}), "not a bundle")

    @pytest.mark.parametrize("name", ["../x", "/etc/x", "record/../../x", "..\\x", "C:/x", "a//b", "a\nb"])
    def test_escaping_names(self, ledger, files, name):
        self.refused(ledger, zipped({**files, name: b""}), "could escape")

    def test_a_link(self, ledger, files):
        link = zipfile.ZipInfo("record/link")
        link.external_attr = (stat.S_IFLNK | 0o777) << 16
        self.refused(ledger, zipped([*files.items(), (link, b"../../x")]), "is a link")

    def test_deep_nesting(self, ledger, files):
        self.refused(ledger, zipped({**files, "a/" * 40 + "x": b""}), "32 levels")

    def test_too_many_members(self, ledger):
        self.refused(ledger, zipped({str(n): b"" for n in range(members.MAX_MEMBERS + 1)}), "more than")

    def test_a_huge_directory(self, ledger):
        self.refused(ledger, zipped({f"{n:060000}": b"" for n in range(150)}), "directory is past")

    def test_a_large_small_member(self, ledger, files):
        self.refused(ledger, zipped({**files, members.SUMS: bytes(17 << 20)}, zipfile.ZIP_DEFLATED), "limit")

    def test_a_bomb(self, ledger, files):
        bomb = zipped({**files, "chains/model.events": bytes(96 << 20)}, zipfile.ZIP_DEFLATED)
        self.refused(ledger, bomb, "would unpack")

    def test_a_compression_that_cannot_be_bounded(self, ledger, files):
        self.refused(ledger, zipped(files, zipfile.ZIP_BZIP2), "neither stored nor deflated")

    def test_a_newer_version(self, ledger, files):
        body, key = b"firsthand/bundle/v2\0", ledger.auditor_key
        newer = Signed(body, key.public, key.sign(body)).encode()
        self.refused(ledger, zipped({**files, members.CONTENTS: newer}), "newer Firsthand")


HASHES, NUMBERS = st.binary(min_size=32, max_size=32), st.integers(-(2**63), 2**63 - 1)


@st.composite
def events(draw):
    size = draw(st.sampled_from([None, 0, 5, (1 << 18) - 140, 1 << 19]))
    salt, payload = (None, None) if size is None else (draw(st.binary(min_size=16, max_size=16)), b"p" * size)
    kind, signature = draw(st.sampled_from(["end", "model.request"])), draw(st.sampled_from([b"", b"s" * 64]))
    prev, commitment, digest = draw(st.tuples(HASHES, HASHES, HASHES))
    seq, time_us, received_us = draw(st.tuples(NUMBERS, NUMBERS, NUMBERS))
    return Event(
        "run", "w", seq, kind, time_us, prev, salt, payload, commitment, digest, signature, received_us
    )


@given(st.lists(events(), min_size=1, max_size=5))
def test_frames_round_trip_across_blocks(chain):
    data = b"".join(map(encode_frame, chain))
    assert list(decode_frames("run", "w", io.BytesIO(data).read)) == chain
    with pytest.raises(FormatError, match="middle of an event"):
        list(decode_frames("run", "w", io.BytesIO(data[:-1]).read))


@pytest.mark.parametrize(
    "fields", [{"hash": b"short"}, {"salt": None}, {"payload": None}, {"kind": "k" * 256}]
)
def test_export_never_tidies_a_malformed_event(ledger, fields):
    ledger.change("model", 2, **fields)
    with pytest.raises(VerificationError, match="event 2 of model"):
        ledger.bundle()


class TestSkimming:
    """Unsigned events of a kind that has been seen are checked in place. That must change no result."""

    @pytest.fixture
    def ledger(self, unplayed):
        chain = unplayed.run.chain(Standing.MODEL)
        key, chain.key = chain.key, None
        for seq in range(1, 7):
            chain.append("model.note", b"%d" % seq)
            if seq == 4:
                unplayed.leaves.append(SealedHead(unplayed.run.id, chain.head).encode())
        chain.key = key
        return unplayed.finish()

    def check(self, ledger, data, skims):
        notes, read = Notes(), io.BytesIO(data).read
        start, decoded = bytes.fromhex(ledger.run.id), []

        class Chain:
            def skim(self, at):
                skim = skimmer(ledger.run.id, "model", at, ()) if skims else None
                with notes.checking("bad_member", "The chain"):
                    for event in decode_frames(ledger.run.id, "model", read, skim):
                        decoded.append(event.seq)
                        yield event

        pins = [Pin(Head("model", 4, ledger.evidence.chains["model"][3].hash), "a leaf")]
        check = ChainCheck(ledger.run.id, "model", Standing.MODEL, [ledger.run.keys["model"].public], notes)
        return (check.check(Chain(), start, pins), notes.problems), decoded

    def test_only_the_first_the_pinned_and_the_signed_are_decoded(self, ledger):
        data = b"".join(map(encode_frame, ledger.evidence.chains["model"]))
        (summary, problems), decoded = self.check(ledger, data, skims=True)
        assert (summary.events, summary.ended, problems, decoded) == (7, True, (), [1, 4, 7])
        assert ledger.verify_bundle(ledger.bundle()).outcome is Outcome.VERIFIED

    def test_every_changed_byte_and_order_gets_the_same_answer_as_without(self, ledger):
        frames = list(map(encode_frame, ledger.evidence.chains["model"]))
        data, start = b"".join(frames), len(frames[0])
        unhashed = range(start + 16, start + 24)  # the time of receipt, which only the member's digest covers
        places = [at for at in range(start, start + len(frames[1])) if at not in unhashed]
        changes = [data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :] for at in places]
        orders = [(0, 2, 1, 3, 4, 5, 6), (0, 1, 1, 2, 3, 4, 5, 6), (0, 1, 3, 4, 5, 6), (0, 1, 2, 3, 4, 5)]
        for changed in [*changes, *(b"".join(frames[at] for at in order) for order in orders)]:
            (skimmed, _), (plain, _) = (self.check(ledger, changed, skims) for skims in (True, False))
            assert skimmed == plain
            assert skimmed[1]
