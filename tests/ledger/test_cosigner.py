import base64
import os
import subprocess
import sys

import pytest

from firsthand_ledger.anchors import read_anchors, remembered_targets
from firsthand_ledger.anchors.cosigner import Cosigner
from firsthand_ledger.anchors.memory import Memory
from firsthand_ledger.anchors.target import ConflictError
from firsthand_proto import note
from firsthand_proto.errors import RefusedError, UnreachableError, VerificationError
from firsthand_proto.keys import SigningKey
from support.authorities import served
from support.logs import LOG_KEY, ORIGIN, MemoryLog
from support.tools import PROJECT, loopback_only, require, wait_for

SECRET = SigningKey.generate()
KEY = note.NoteKey("example.com/cosigner", SECRET.public, note.KeyType.COSIGNATURE)
INSIDE = "FIRSTHAND_TEST_LOOPBACK_ONLY"


class SmallCosigner:
    def __init__(self, fork_status=422):
        self.seen, self.fork_status = note.Checkpoint(ORIGIN, 0, b""), fork_status

    def respond(self, request):
        head, _, signed = request.partition(b"\n\n")
        old, *proof = head.split(b"\n")
        checkpoint, size = note.verify_checkpoint(signed, ORIGIN, [LOG_KEY.public]), b"%d\n" % self.seen.size
        if old != b"old %d" % self.seen.size:
            return 409, {}, size
        try:
            note.verify_extension(self.seen, checkpoint, list(map(base64.b64decode, proof)))
        except VerificationError:
            return self.fork_status, {}, size
        self.seen = checkpoint
        signature = SECRET.sign(b"cosignature/v1\ntime 99\n" + checkpoint.body())
        return note.Signature(KEY.name, KEY.id, (99).to_bytes(8) + signature).line()


def anchor_honestly_then_lie(url, key, home):
    memory = Memory(home, ORIGIN)
    for size in (3, 3, 11):
        memory.publish(Cosigner(url, key), MemoryLog.of_size(size).for_anchoring())
    (kept,) = remembered_targets(home, ORIGIN)
    newest = read_anchors(kept, ORIGIN)[-1]
    assert note.verify_cosignature(newest, key) > 0 and note.parse_checkpoint(newest).size == 11
    for size, branch, reason in [(11, b"fork", "forked"), (14, b"fork", "forked"), (7, b"", "rolled back")]:
        with pytest.raises(ConflictError, match=reason):
            Cosigner(url, key).publish(MemoryLog.of_size(size, branch).for_anchoring())


@pytest.mark.parametrize("fork_status", [409, 422])
def test_a_cosigner_takes_growth_and_exposes_forks(tmp_path, fork_status):
    with served(SmallCosigner(fork_status).respond) as url:
        anchor_honestly_then_lie(url, KEY, tmp_path)


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        ((404, {}, b""), RefusedError),
        ((503, {}, b""), UnreachableError),
        (b"OK", RefusedError),
        (note.Signature(KEY.name, KEY.id, bytes(72)).line(), RefusedError),
    ],
)
def test_a_broken_cosigner_is_neither_an_anchor_nor_a_conflict(tmp_path, answer, error):
    with served(lambda request: answer) as url, pytest.raises(error):
        Memory(tmp_path, ORIGIN).publish(Cosigner(url, KEY), MemoryLog.of_size(3).for_anchoring())
    assert remembered_targets(tmp_path, ORIGIN) == []


@pytest.mark.extended
def test_a_cosigner_that_we_did_not_write(tmp_path, request):
    program = require("aics-witness")
    if not os.environ.get(INSIDE):
        again = loopback_only([sys.executable, "-m", "pytest", "-q", "-m", "extended", request.node.nodeid])
        subprocess.run(again, cwd=PROJECT, env={**os.environ, INSIDE: "1"}, check=True)
        return
    alone = {"cwd": tmp_path, "env": {"HOME": str(tmp_path)}}
    printed = subprocess.check_output([program, "init", "--name", "example.com/outside"], text=True, **alone)
    key = note.NoteKey.parse(
        next(word for word in printed.split() if word.startswith("example.com/outside+"))
    )
    log_key = str(note.NoteKey(ORIGIN, LOG_KEY.public))
    subprocess.run([program, "add-log", "--origin", ORIGIN, "--vkey", log_key], check=True, **alone)
    server, url = (
        subprocess.Popen([program, "serve", "--listen", "127.0.0.1:7380"], **alone),
        "http://127.0.0.1:7380",
    )
    try:
        wait_for(lambda: b":7380" in subprocess.check_output(["ss", "-ltn"]))
        anchor_honestly_then_lie(url, key, tmp_path / "home")
        assert [note.parse_checkpoint(signed).size for signed in read_anchors(url, ORIGIN)] == [11]
    finally:
        server.terminate()
        server.wait()
