import hashlib
import threading

import grpc
import psycopg
import pytest

import firsthand
from firsthand.auditing.evidence import load
from firsthand.sdk.channel import StatusError
from firsthand.sdk.ledger import connect
from firsthand_ledger.tsa import LocalAuthority
from firsthand_proto import merkle
from firsthand_proto.events import Standing
from firsthand_proto.leaves import Opening, SealedHead, read_leaf
from firsthand_proto.note import verify_checkpoint, verify_extension
from firsthand_proto.statements import Closing
from firsthand_proto.timestamp import verify_timestamp
from support import authorities
from support.ledgers import Served
from support.tools import wait_for


def test_heads_are_sealed_on_an_interval_and_an_authoritys_outage_is_made_up(cluster, tmp_path, monkeypatch):
    authority, answering = LocalAuthority(tmp_path / "authority"), threading.Event()
    with authorities.served(
        lambda request: authority.respond(request) if answering.is_set() else b"junk"
    ) as url:
        served = (
            Served(cluster, tmp_path / "home").start("--seal-interval", 0.1, "--tsa", url).use(monkeypatch)
        )
        try:
            with connect() as ledger:
                with firsthand.open_run() as run:
                    run.emit("note", "x")
                    wait_for(lambda: len(list(ledger.log.leaves(run=run.id))) == 2)
                shapes = [type(read_leaf(leaf.data)[0]) for leaf in ledger.log.leaves(run=run.id)]
                assert (shapes[:2], shapes[-1]) == ([Opening, SealedHead], Closing)
                assert ledger.log.checkpoint(stamped=True) is None
                answering.set()
                wait_for(lambda: all(checkpoint.stamps for checkpoint in ledger.log.checkpoints()))
                for checkpoint in ledger.log.checkpoints():
                    digest = hashlib.sha256(checkpoint.note.partition(b"\n\n")[0] + b"\n").digest()
                    (stamp,) = checkpoint.stamps
                    token = verify_timestamp(
                        stamp.response, digest, authority.root_pem, int.from_bytes(stamp.nonce)
                    )
                    assert token.nonce == int.from_bytes(stamp.nonce)
        finally:
            served.stop()


def test_served_proofs_hold(common):
    for _ in range(3):
        firsthand.open_run().close()
    with connect() as ledger:
        about = ledger.log.describe()
        checkpoints = [
            verify_checkpoint(c.note, about.origin, [about.log_key]) for c in ledger.log.checkpoints()
        ]
        newest = checkpoints[-1]
        assert len(checkpoints) >= 3
        for older in checkpoints[-10:]:
            verify_extension(older, newest, ledger.log.consistency(older.size, newest.size))
        for leaf in list(ledger.log.leaves())[: newest.size][-20:]:
            proof = ledger.log.inclusion(leaf.index, newest.size)
            assert len(proof) <= newest.size.bit_length()
            merkle.verify_inclusion(leaf.index, newest.size, merkle.leaf_hash(leaf.data), proof, newest.root)
        for index, size in ((0, 1 << 62), (newest.size, newest.size), (-1, newest.size)):
            with pytest.raises(StatusError):
                ledger.log.inclusion(index, size)


@pytest.mark.extended
def test_a_writer_cannot_open_a_run_until_its_enrolment_is_in_the_log(served):
    served.enrol("late", Standing.HARNESS)
    keys = served.home / "keys" / "log"
    hidden = keys.rename(keys.with_name("hidden"))
    with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
        served.open_by_hand("late")
    hidden.rename(keys)
    (chain,) = served.open_by_hand("late")
    keys.rename(hidden)
    assert load(chain.run).verification.problems == ()


def test_a_stuck_sealer_holds_up_no_append(common):
    with firsthand.open_run() as run, psycopg.connect(common.database) as stuck:
        stuck.execute("LOCK firsthand.checkpoints, firsthand.leaves, firsthand.sealed_heads")
        before = common.count()
        run.emit("note", "x")
        wait_for(lambda: common.count() == before + 1)
