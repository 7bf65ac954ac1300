from dataclasses import replace

import pytest

from firsthand_proto.events import ERASURE, VERDICT, Standing
from firsthand_proto.keys import SigningKey
from firsthand_proto.leaves import Opening, SealedHead
from firsthand_proto.statements import Head, KeyRole, Member, Receipt, Revocation, Signed, Succession
from firsthand_proto.verify import Outcome
from firsthand_proto.verify.notes import Notes
from firsthand_proto.verify.proof import ProofCheck
from support.bundles import ORIGIN, MemoryLedger, kinds
from support.chains import MemoryChain


def first(verification):
    problem = verification.problems[0]
    return problem.kind, problem.writer, problem.seq


def test_an_honest_run_verifies_and_says_what_it_stands_on(ledger):
    verification = ledger.verify()
    assert verification.outcome is Outcome.VERIFIED
    assert (verification.basis.events, verification.basis.signatures) == (7, 7)
    assert "not independent" in " ".join(verification.basis.sentences)
    assert not verification.audit_gaps


@pytest.mark.parametrize(
    ("fields", "kind"),
    [
        ({"payload": b"other"}, "payload_altered"),
        ({"salt": bytes(16)}, "payload_altered"),
        ({"payload": None}, "payload_removed"),
        ({"salt": None}, "payload_removed"),
        ({"payload": None, "salt": None}, "payload_removed"),
        ({"kind": "model.other"}, "event_altered"),
        ({"time_us": 1}, "event_altered"),
        ({"commitment": b""}, "event_altered"),
        ({"hash": bytes(32)}, "event_altered"),
        ({"prev": bytes(32)}, "chain_broken"),
        ({"signature": bytes(64)}, "bad_signature"),
        ({"signature": b"short"}, "bad_signature"),
    ],
)
def test_a_changed_field_is_named(ledger, fields, kind):
    ledger.change("model", 2, **fields)
    assert first(ledger.verify()) == (kind, "model", 2)


def test_bytes_cannot_move_from_a_payload_into_its_salt(ledger):
    event = ledger.evidence.chains["model"][1]
    ledger.change("model", 2, salt=event.salt + event.payload[:2], payload=event.payload[2:])
    assert first(ledger.verify()) == ("payload_altered", "model", 2)


@pytest.mark.parametrize(
    ("order", "expected"),
    [
        ([0, 2, 3], ("event_missing", "model", 2)),
        ([1, 2, 3], ("event_missing", "model", 1)),
        ([0, 1, 1, 2, 3], ("event_out_of_order", "model", 2)),
        ([0, 1], ("tail_cut", "model", 3)),
        ([], ("writer_dropped", "model", 1)),
    ],
)
def test_a_changed_order_is_named(ledger, order, expected):
    chains = ledger.evidence.chains
    chains["model"] = [chains["model"][index] for index in order]
    assert first(ledger.verify()) == expected


def test_an_event_past_the_closing_is_tampering_even_if_signed(ledger):
    chain = ledger.run.chain(Standing.MODEL)
    chain.append("model.note", b"late")
    ledger.evidence.chains["model"] = chain.events
    assert first(ledger.verify()) == ("event_added", "model", 5)


def test_a_writer_cannot_speak_outside_its_standing(unplayed):
    unplayed.run.chain(Standing.HARNESS).append("model.response", b"")
    assert first(unplayed.finish().verify()) == ("kind_not_allowed", "harness", 1)


def test_a_flood_of_faults_is_counted_and_not_listed(unplayed):
    for _ in range(100):
        unplayed.run.chain(Standing.MODEL).append("model.note", b"")
    ledger = unplayed.finish()
    for seq in range(1, 101):
        ledger.change("model", seq, payload=b"x")
    problems = ledger.verify().problems
    assert len(problems) == 21
    assert problems[-1].message.startswith("80 more")


def test_an_open_run_is_incomplete_and_its_sealed_heads_still_bind(unplayed):
    ledger = unplayed.play(closed=False)
    ledger.leaves.append(SealedHead(ledger.run.id, ledger.run.chain(Standing.MODEL).head).encode())
    verification = ledger.verify()
    assert (verification.outcome, kinds(verification.gaps)) == (Outcome.INCOMPLETE, {"open"})
    ledger.evidence.chains["model"].pop()
    assert first(ledger.verify()) == ("tail_cut", "model", 3)


def test_a_witness_that_missed_something_or_never_ended_leaves_a_gap(unplayed):
    unplayed.run.chain(Standing.MODEL).append("gap", b'{"reason": "the disk was full"}')
    unplayed.run.chain(Standing.HARNESS).end = lambda: None
    verification = unplayed.finish().verify()
    assert verification.outcome is Outcome.INCOMPLETE
    assert kinds(verification.gaps) == {"witness_gap", "no_end"}
    assert "the disk was full" in verification.gaps[0].message


@pytest.mark.parametrize("part", ["signed_manifest", "signed_closing"])
def test_no_byte_of_a_statement_can_change(ledger, part):
    honest, proof = ledger.evidence, replace(ledger.proof(), stamped=None)
    data = getattr(honest, part)
    for at in range(len(data)):
        ledger.evidence = replace(honest, **{part: data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]})
        assert ledger.verify(proof).outcome is Outcome.TAMPERED, at


def test_only_the_opener_or_an_auditor_closes(ledger):
    closing = ledger.evidence.closing
    for closer, key, holds in [
        ("auditor", ledger.auditor_key, True),
        ("harness", ledger.run.keys["harness"], False),
        ("model", ledger.log_key, False),
        ("model", None, False),
    ]:
        ledger.leaves[-1] = Signed.by(key, replace(closing, closer=closer)).encode()
        ledger.evidence = replace(ledger.evidence, signed_closing=ledger.leaves[-1])
        assert kinds(ledger.verify().problems) == (set() if holds else {"bad_closing"})


def test_a_non_signing_writer_verifies_but_cannot_corroborate(unplayed):
    run = unplayed.run
    run.manifest = replace(
        run.manifest, writers=(run.manifest.writers[0], Member("thin", Standing.HARNESS, b""))
    )
    run.id = run.manifest.run
    run.chains = {
        "model": MemoryChain(run.id, "model", run.keys["model"]),
        "thin": MemoryChain(run.id, "thin"),
    }
    unplayed.leaves[-1] = Opening.of(run.manifest).encode()
    assert first(unplayed.finish().verify()) == ("not_enrolled", "thin", None)
    unplayed.enrol("thin", Standing.HARNESS, b"")
    verification = unplayed.verify()
    assert verification.outcome is Outcome.VERIFIED
    assert kinds(verification.audit_gaps) == {"non_signing"}


def test_a_revocation_binds_only_later_runs(ledger):
    ledger.log(ledger.enrolment_key, Revocation(ORIGIN, "harness", 0))
    assert ledger.verify().outcome is Outcome.VERIFIED
    ledger.leaves.insert(3, ledger.leaves.pop())
    assert first(ledger.verify()) == ("revoked", "harness", None)


class TestErasure:
    def test_an_authorised_one_verifies_and_limits_an_audit(self, ledger):
        ledger.annex(ERASURE, {"reason": "a password", "user": "ops"})
        ledger.drop_payloads()
        verification = ledger.verify()
        assert verification.outcome is Outcome.VERIFIED
        assert (verification.erasure.user, verification.erasure.reason) == ("ops", "a password")
        assert kinds(verification.audit_gaps) == {"erased"}

    def test_one_that_left_payloads_behind_is_not_called_done(self, ledger):
        ledger.annex(ERASURE, {"reason": "a password"})
        assert kinds(ledger.verify().gaps) == {"not_erased"}

    def test_an_auditor_without_the_right_cannot_excuse_a_removal(self, ledger):
        key = SigningKey.generate()
        ledger.enrol("reader", Standing.AUDITOR, key.public)
        ledger.annex(ERASURE, {"reason": "tidying"}, "reader", key)
        ledger.drop_payloads()
        assert kinds(ledger.verify().problems) == {"bad_erasure", "payload_removed"}

    def test_the_log_key_cannot_sign_one(self, ledger):
        ledger.annex(ERASURE, {"reason": "tidying"}, key=ledger.log_key)
        ledger.drop_payloads()
        assert {"bad_signature", "payload_removed"} <= kinds(ledger.verify().problems)

    def test_its_own_reason_cannot_be_erased(self, ledger):
        ledger.annex(ERASURE, {"reason": "a password"})
        ledger.drop_payloads()
        ledger.change("auditor", 1, payload=None, salt=None)
        assert first(ledger.verify()) == ("payload_removed", "auditor", 1)


def test_an_annex_needs_an_enrolled_auditor_and_cannot_be_dropped_once_sealed(ledger):
    ledger.annex(VERDICT, {"verdict": "contradicted"})
    filed = ledger.evidence.chains["auditor"][0]
    ledger.leaves.append(SealedHead(ledger.run.id, Head("auditor", 1, filed.hash)).encode())
    assert ledger.verify().outcome is Outcome.VERIFIED
    del ledger.evidence.chains["auditor"]
    ledger.annex(VERDICT, {"verdict": "corroborated"}, "stranger", SigningKey.generate())
    assert kinds(ledger.verify().problems) == {"writer_dropped", "not_enrolled"}


class TestSuccession:
    def test_an_old_trust_file_follows_both_lines_of_keys(self, ledger):
        for role, name in [(KeyRole.LOG, "log_key"), (KeyRole.ENROLMENT, "enrolment_key")] * 2:
            successor = SigningKey.generate()
            ledger.log(getattr(ledger, name), Succession(ORIGIN, role, successor.public, 0))
            setattr(ledger, name, successor)
        ledger.enrol("newcomer", Standing.MODEL, bytes(32))
        assert ledger.verify().outcome is Outcome.VERIFIED

    def test_a_key_cannot_appoint_itself(self, ledger):
        ledger.log_key = SigningKey.generate()
        ledger.log(ledger.log_key, Succession(ORIGIN, KeyRole.LOG, ledger.log_key.public, 0))
        assert kinds(ledger.verify().problems) == {"bad_leaf", "bad_checkpoint"}

    def test_the_log_key_cannot_appoint_an_enrolment_key(self, ledger):
        ledger.log(ledger.log_key, Succession(ORIGIN, KeyRole.ENROLMENT, ledger.log_key.public, 0))
        assert kinds(ledger.verify().problems) == {"bad_leaf"}

    def test_retired_keys_sign_nothing_new(self, ledger):
        ledger.log(ledger.log_key, Succession(ORIGIN, KeyRole.LOG, bytes(32), 0))
        assert ledger.verify().outcome is Outcome.VERIFIED
        ledger.log(ledger.enrolment_key, Succession(ORIGIN, KeyRole.ENROLMENT, bytes(32), 0))
        ledger.enrol("late", Standing.MODEL, bytes(32))
        assert kinds(ledger.verify().problems) == {"bad_leaf", "bad_checkpoint"}


class TestTime:
    def test_no_token_is_a_gap(self, ledger):
        assert kinds(ledger.verify(replace(ledger.proof(), stamped=None)).gaps) == {"unstamped"}

    def test_a_token_from_before_the_closing_does_not_date_it(self, ledger):
        closing = ledger.leaves.pop()
        early = ledger.proof().stamped
        ledger.leaves.append(closing)
        assert kinds(ledger.verify(replace(ledger.proof(), stamped=early)).gaps) == {"unstamped"}

    @pytest.mark.parametrize("other_roots", [False, True])
    def test_an_authority_that_was_not_chosen_is_not_checked(self, ledger, tmp_path, other_roots):
        roots = MemoryLedger(tmp_path).trust.authority_roots if other_roots else ()
        ledger.trust = replace(ledger.trust, authority_roots=roots)
        verification = ledger.verify()
        assert (verification.outcome, kinds(verification.gaps)) == (Outcome.INCOMPLETE, {"stamp_not_checked"})
        assert verification.basis.stamp is None

    def test_a_token_for_something_else_is_tampering(self, ledger):
        proof = ledger.proof()
        honest = proof.stamped.stamps[0]
        other = ledger.authority.stamp(bytes(32), honest.nonce)
        for change in ({"response": other}, {"nonce": 8}, {"response": b"\x30\x00"}, {"response": b""}):
            stamped = replace(proof.stamped, stamps=(replace(honest, **change),))
            assert kinds(ledger.verify(replace(proof, stamped=stamped)).problems) == {"bad_stamp"}

    def test_a_token_for_another_log_is_tampering(self, ledger):
        honest = ledger.proof()
        ledger.leaves[0], ledger.leaves[1] = ledger.leaves[1], ledger.leaves[0]
        assert kinds(ledger.verify(replace(ledger.proof(), stamped=honest.stamped)).problems) == {
            "bad_checkpoint"
        }

    def test_a_late_stamp_says_how_late(self, ledger):
        closing = replace(
            ledger.evidence.closing, closed_us=ledger.evidence.closing.closed_us - 2 * 90_000 * 10**6
        )
        ledger.leaves[-1] = Signed.by(ledger.run.keys["model"], closing).encode()
        ledger.evidence = replace(ledger.evidence, signed_closing=ledger.leaves[-1])
        assert "2 days" in " ".join(ledger.verify().basis.sentences)


def test_a_leaf_needs_its_proof(ledger):
    proof = ledger.proof()
    unproven = replace(proof.leaves[-1], proof=proof.leaves[0].proof)
    assert kinds(ledger.verify(replace(proof, leaves=(*proof.leaves[:-1], unproven))).problems) == {
        "bad_leaf"
    }
    assert kinds(ledger.verify(replace(proof, leaves=proof.leaves[:-1])).gaps) == {"unsealed"}
    assert kinds(ledger.verify(replace(proof, checkpoint=None)).problems) == {"bad_checkpoint"}


def test_a_receipt_binds_the_closing_to_its_leaf(ledger):
    digest, leaf = Signed.decode(ledger.evidence.signed_closing).digest, len(ledger.leaves) - 1
    receipt = Signed.by(ledger.log_key, Receipt(ORIGIN, ledger.run.id, digest, leaf)).encode()
    assert ledger.verify(receipt=receipt).basis.receipts == 1
    damaged = ledger.verify(receipt=receipt[:-1])
    assert (damaged.problems, kinds(damaged.gaps)) == ((), {"bad_receipt"})
    del ledger.leaves[2]
    assert kinds(ledger.verify(receipt=receipt).problems) == {"receipt_broken"}


def test_without_trust_the_best_is_incomplete_and_tampering_still_shows(ledger):
    def verify():
        claimed = replace(ledger.trust, source=None, authority_roots=())
        return ProofCheck(ledger.proof(), claimed, None, Notes()).verify(ledger.evidence)

    assert (verify().outcome, kinds(verify().gaps)) == (Outcome.INCOMPLETE, {"no_trust"})
    ledger.change("model", 1, payload=b"other")
    assert verify().outcome is Outcome.TAMPERED
