"""Each attack is made as well as the superuser, the log's key and the local authority allow.

What every check then says is compared with the table in the threat model.
"""

import os
import shutil
from dataclasses import replace

import pytest

from firsthand.auditing.evidence import export
from firsthand.auditing.evidence.loading import check_bundle, check_run, resolve
from firsthand.auditing.evidence.whole import check_ledger
from firsthand.auditing.monitor import Monitor
from firsthand.sdk.reading import NoSuchRunError
from firsthand_proto.errors import VerificationError
from firsthand_proto.events import END, Standing
from firsthand_proto.keys import SigningKey
from firsthand_proto.leaves import Opening, SealedHead
from firsthand_proto.statements import Closing, Enrolment, Head, KeyRole, Member, Signed, Succession
from firsthand_proto.verify import Outcome
from support.bundles import kinds
from support.chains import MemoryChain
from support.tools import PROJECT

EXITS = {Outcome.VERIFIED: "0", Outcome.TAMPERED: "1", Outcome.INCOMPLETE: "3"}


def rechained(run, writer, events, key, keep=0):
    """The first `keep` events as they are, and the rest hashed anew and signed with `key`."""
    chain = MemoryChain(run, writer, key)
    chain.events = list(events[:keep])
    chain.head = Head(writer, keep, events[keep - 1].hash) if keep else chain.head
    for event in events[keep:]:
        chain.append(event.kind, event.payload)
    return chain


def reopen(world, writer, events):
    """The closing cannot be signed again, so it goes, with every leaf that contradicts the new chain."""
    operator, hashes = world.operator, {event.hash for event in events}

    def tidy(entry):
        stale = (
            isinstance(entry, SealedHead) and entry.head.writer == writer and entry.head.hash not in hashes
        )
        return None if (stale or isinstance(entry, Closing)) and entry.run == world.target else entry

    operator.store_chain(world.target, writer, events)
    operator.store_closing(world.target, None)
    operator.replace_leaves(tidy)


def remove(world, run):
    world.operator.drop_run(run)
    world.operator.replace_leaves(lambda entry: None if getattr(entry, "run", None) == run else entry)


def invent(world, manifest, key, leaves=()):
    """Adds a closed run with the target's events, all signed with `key`."""
    operator, heads = world.operator, []
    operator.store_run(Signed.by(key, manifest).encode())
    for member in manifest.writers:
        chain = rechained(manifest.run, member.name, world.events[member.standing], key)
        operator.store_chain(manifest.run, member.name, chain.events)
        heads.append(chain.head)
    closing = Signed.by(key, Closing(manifest.run, manifest.opener, 0, tuple(heads))).encode()
    operator.store_closing(manifest.run, closing)
    operator.store_log([*operator.leaves(), *leaves, Opening.of(manifest).encode(), closing])
    return manifest.run


def rewrite_and_rehash_a_chain(world):
    operator, events = world.operator, list(world.events["model"])
    events[2] = events[2]._replace(payload=b"something else")
    chain = rechained(world.target, "model", events, operator.log_key, keep=2)
    closing = replace(world.evidence.closing, heads=(world.evidence.closing.heads[0], chain.head))
    signed = Signed.by(operator.log_key, closing).encode()

    def resealed(entry):
        if isinstance(entry, SealedHead) and entry.head.writer == "model":
            return SealedHead(
                entry.run, replace(entry.head, hash=chain.events[entry.head.seq - 1].hash)
            ).encode()
        return signed if isinstance(entry, Closing) else entry

    operator.store_chain(world.target, "model", chain.events)
    operator.store_closing(world.target, signed)
    operator.replace_leaves(
        lambda entry: resealed(entry) if getattr(entry, "run", "") == world.target else entry
    )


def forge_an_event_in_a_writers_name(world):
    *honest, end = world.events["model"]
    forged = [*honest, end._replace(kind="model.note", payload=b"never said"), end]
    reopen(
        world, "model", rechained(world.target, "model", forged, world.operator.log_key, len(honest)).events
    )


def strip_signatures(world):
    """A bare chain under the old manifest would show at once, so the manifest says that nobody signs."""
    manifest = world.evidence.manifest
    remove(world, world.target)
    world.operator.sql("UPDATE firsthand.writers SET key = '' WHERE standing <> 'auditor'")
    return invent(
        world, replace(manifest, writers=tuple(replace(m, key=b"") for m in manifest.writers)), None
    )


def enrol_a_witness_of_its_own_and_invent_a_run(world):
    operator, key = world.operator, SigningKey.generate()
    writers = (Member("puppet", Standing.HARNESS, key.public), Member("parrot", Standing.MODEL, key.public))
    leaves = [Signed.by(operator.log_key, Succession(operator.origin, KeyRole.ENROLMENT, key.public, 0))]
    leaves += [
        Signed.by(key, Enrolment(operator.origin, m.name, m.standing, m.key, False, 1, 0)) for m in writers
    ]
    manifest = replace(world.evidence.manifest, nonce=os.urandom(16), opener="puppet", writers=writers)
    return invent(world, manifest, key, [leaf.encode() for leaf in leaves])


def remove_a_payload(world):
    """It also files an erasure in the auditor's name, to account for the hole."""
    operator, events = world.operator, list(world.events["model"])
    events[2] = events[2]._replace(payload=None, salt=None)
    annex = MemoryChain(
        world.target, "auditor", operator.log_key, Signed.decode(world.evidence.signed_closing).digest
    )
    annex.append("audit.erasure", b'{"version": 1, "reason": "tidying", "user": "ops"}')
    operator.store_chain(world.target, "model", events)
    operator.store_chain(world.target, "auditor", annex.events)
    operator.store_log([*operator.leaves(), SealedHead(world.target, annex.head).encode()])


def cut_a_tail(world):
    kept = world.events["model"][:2]
    assert kept[-1].signature
    reopen(world, "model", kept)


def drop_a_writer(world):
    reopen(world, "model", [])


def drop_a_run(world):
    remove(world, world.target)


def keep_two_versions_of_a_run(world):
    """Only a writer can sign a second version, so the harness's host helps. The first is no longer listed."""
    operator, key = world.operator, world.served.credential("harness").key
    events = [
        event._replace(payload=b"a kinder story") if event.kind != END else event
        for event in world.events["harness"]
    ]
    chain = rechained(world.target, "harness", events, key)
    closing = replace(world.evidence.closing, heads=(chain.head, world.evidence.closing.heads[1]))
    signed, before = Signed.by(key, closing).encode(), operator.leaves()
    operator.store_chain(world.target, "harness", chain.events)
    operator.store_closing(world.target, signed)
    operator.store_log([*before, signed])
    shown = [Opening.of(world.evidence.manifest).encode(), signed]
    operator.sql(
        "UPDATE firsthand.leaves SET run = '' WHERE run = %s AND data <> ALL(%s)",
        [bytes.fromhex(world.target), shown],
    )


def restore_an_old_backup(world):
    """The log then grows past its old size, so that its size alone gives nothing away."""
    operator, size = world.operator, len(world.operator.leaves())
    operator.restore("before_target")
    leaves = operator.leaves()
    operator.store_log(leaves + leaves[:1] * (size + 1 - len(leaves)))


def show_two_parties_different_logs(world):
    """This party's run and receipt are untouched. The log that it sees lacks the other party's run."""
    remove(world, world.earlier)
    world.receipts = [world.target]


def do_nothing_but_sign_and_stamp_again(world):
    world.operator.store_log(world.operator.leaves())


ATTACKS = {
    "Nothing but signing and stamping again": (do_nothing_but_sign_and_stamp_again, None),
    "Rewrite and rehash a chain": (rewrite_and_rehash_a_chain, "bad_signature"),
    "Forge an event in a writer's name": (forge_an_event_in_a_writers_name, "bad_signature"),
    "Strip signatures": (strip_signatures, "not_enrolled"),
    "Enrol a witness of its own and invent a run": (
        enrol_a_witness_of_its_own_and_invent_a_run,
        "not_enrolled",
    ),
    "Remove a payload": (remove_a_payload, "bad_erasure"),
    "Cut a tail": (cut_a_tail, "receipt_broken"),
    "Drop a writer": (drop_a_writer, "receipt_broken"),
    "Drop a run": (drop_a_run, "receipt_broken"),
    "Keep two versions of a run": (keep_two_versions_of_a_run, "two_versions"),
    "Restore an old backup": (restore_an_old_backup, "receipt_broken"),
    "Show two parties different logs": (show_two_parties_different_logs, "forked"),
}


def documented(title):
    lines = (PROJECT / "docs/concepts/threat-model.md").read_text().splitlines()
    (row,) = [line for line in lines if line.startswith(f"| {title} |")]
    return [cell.strip(" *") for cell in row.split("|")[2:7]]


def by_bundle(world, run, folder):
    try:
        export(world.auditor, resolve(world.auditor, run).id, folder / "run.zip")
    except NoSuchRunError:
        return "none"
    return EXITS[check_bundle(folder / "run.zip", world.store).verification.outcome]


def by_receipts(world):
    kept = world.auditor.home.receipts(world.trust.origin)
    kept.mkdir(parents=True, exist_ok=True)
    try:
        for run in world.receipts:
            shutil.copy(world.host.home.receipts(world.trust.origin) / f"{run}.receipt", kept)
        return check_ledger(world.auditor, world.store)
    finally:
        shutil.rmtree(kept)


def by_monitor(world, folder):
    state = shutil.copytree(world.folder / "monitor", folder / "monitor")
    return "1" if Monitor(world.trust, state).check(world.auditor.log).alarms else "0"


@pytest.fixture
def world(world):
    world.evidence, world.receipts = world.host.evidence(world.target), [world.earlier, world.target]
    world.events = {writer: world.operator.events(world.target, writer) for writer in ("harness", "model")}
    return world


@pytest.mark.parametrize("title", ATTACKS)
def test_each_check_catches_what_the_threat_model_says(world, title, tmp_path):
    attack, caught_as = ATTACKS[title]
    run = attack(world) or world.target
    ledger_checks = [
        check_ledger(world.auditor, world.store),
        by_receipts(world),
        check_ledger(world.auditor, world.store, [str(world.folder / "anchor")]),
    ]
    found = [
        by_bundle(world, run, tmp_path),
        *(EXITS[c.outcome] for c in ledger_checks),
        by_monitor(world, tmp_path),
    ]
    assert found == documented(title)
    reported = {kind for check in ledger_checks for kind in kinds(check.problems)}
    assert caught_as in reported if caught_as else not reported


def test_the_other_partys_bundle_shows_a_split_view_as_an_anchor_does(world):
    def problems():
        anchors = [str(world.folder / "honest.zip")]
        whole = check_ledger(world.auditor, world.store, anchors)
        one_run = check_run(world.auditor, world.target, world.store, anchors=anchors).verification
        assert bool(whole.basis.anchors) == bool(one_run.basis.anchors) != bool(whole.problems)
        return kinds(whole.problems), kinds(one_run.problems)

    world.operator.store_log([*world.operator.leaves(), world.operator.leaves()[0]])
    assert problems() == (set(), set())
    show_two_parties_different_logs(world)
    assert problems() == ({"forked"}, {"forked"})


def test_a_bundle_is_held_against_an_anchor_only_where_they_can_be_compared(world, tmp_path):
    def verify():
        export(world.auditor, world.target, tmp_path / "run.zip")
        return check_bundle(
            tmp_path / "run.zip", world.store, anchors=[str(world.folder / "anchor")]
        ).verification

    assert verify().basis.anchors
    show_two_parties_different_logs(world)
    assert kinds(verify().problems) == {"forked"}
    world.operator.sql("DELETE FROM firsthand.checkpoints")
    world.operator.store_log([*world.operator.leaves(), world.operator.leaves()[0]])
    assert kinds(verify().gaps) == {"anchor_not_checked"}


def test_a_plain_restore_is_a_rollback(world):
    world.operator.restore("before_target")
    assert kinds(check_ledger(world.auditor, world.store, [str(world.folder / "anchor")]).problems) == {
        "rolled_back"
    }


def test_asking_for_a_dropped_run_is_tampering_on_the_host_that_has_its_receipt(world):
    drop_a_run(world)
    with pytest.raises(VerificationError, match="was dropped"):
        check_run(world.host, world.target[:12], world.store)
    with pytest.raises(NoSuchRunError):
        check_run(world.auditor, world.target[:12], world.store)
