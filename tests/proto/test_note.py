import base64
import json
import os
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from firsthand_proto import merkle, note
from firsthand_proto.errors import FormatError, VerificationError
from firsthand_proto.keys import SigningKey
from support.tools import CORPUS, missing, require

KEY, OTHER = SigningKey.generate(), SigningKey.generate()
ORIGIN = "example.com/log"
CHECKPOINT = note.Checkpoint(ORIGIN, 7, bytes(range(32)))
SIGNED = note.sign_checkpoint(CHECKPOINT, KEY)
GO_PATH = Path("/usr/share/gocode")


def test_a_checkpoint_verifies_only_under_its_key_and_origin():
    assert note.verify_checkpoint(SIGNED, ORIGIN, [OTHER.public, KEY.public]) == CHECKPOINT
    for origin, keys in [(ORIGIN, [OTHER.public]), (ORIGIN, []), ("example.com/other", [KEY.public])]:
        with pytest.raises(VerificationError):
            note.verify_checkpoint(SIGNED, origin, keys)


def test_no_changed_bit_goes_unnoticed():
    for place in range(len(SIGNED) * 8):
        changed = bytearray(SIGNED)
        changed[place // 8] ^= 1 << place % 8
        with pytest.raises((FormatError, VerificationError)):
            note.verify_checkpoint(bytes(changed), ORIGIN, [KEY.public])


def test_a_bad_signature_matters_only_if_its_key_is_known():
    signed = SIGNED + note.Signature(ORIGIN, note.NoteKey(ORIGIN, OTHER.public).id, bytes(64)).line()
    assert note.verify_checkpoint(signed, ORIGIN, [KEY.public]) == CHECKPOINT
    with pytest.raises(VerificationError):
        note.verify_checkpoint(signed, ORIGIN, [KEY.public, OTHER.public])


@pytest.mark.parametrize(
    "damaged",
    [
        SIGNED.replace(b"\n7\n", b"\n07\n"),
        SIGNED.replace(b"\n7\n", b"\n0\n"),
        SIGNED.replace(b"\n7\n", b"\n%d\n" % 2**63),
        SIGNED.replace(b"\n\n", b"\n\n\n"),
        SIGNED[:-1],
        SIGNED + SIGNED.partition(b"\n\n")[2] * note.MAX_SIGNATURES,
        CHECKPOINT.body(),
    ],
    ids=range(7),
)
def test_malformed_checkpoints_are_refused(damaged):
    with pytest.raises(FormatError):
        note.parse_checkpoint(damaged)


@given(st.integers(0, len(SIGNED)), st.integers(0, 9), st.binary(max_size=9))
def test_whatever_parses_is_spelled_one_way(start, length, inserted):
    edited = SIGNED[:start] + inserted + SIGNED[start + length :]
    with suppress(FormatError):
        assert (
            note.Note(note.parse_checkpoint(edited).body(), note.parse_note(edited).signatures).encode()
            == edited
        )


def test_a_cosignature_covers_its_time():
    cosigner = note.NoteKey("example.com/cosigner", OTHER.public, note.KeyType.COSIGNATURE)
    signature = OTHER.sign(b"cosignature/v1\ntime 1700000000\n" + CHECKPOINT.body())

    def cosigned(time):
        return SIGNED + note.Signature(cosigner.name, cosigner.id, time.to_bytes(8) + signature).line()

    assert note.verify_cosignature(cosigned(1700000000), note.NoteKey.parse(str(cosigner))) == 1700000000
    with pytest.raises(VerificationError):
        note.verify_cosignature(cosigned(1600000000), cosigner)


def test_go_accepts_our_checkpoints_and_proofs(tmp_path):
    if not (GO_PATH / "src/golang.org/x/mod/sumdb").is_dir():
        missing("golang-golang-x-mod-dev")
    checker, offline = tmp_path / "check", {"GO111MODULE": "off", "GOPATH": str(GO_PATH), "GOFLAGS": ""}
    build = [require("go"), "build", "-o", checker, Path(__file__).with_name("check_log.go")]
    subprocess.run(build, env=os.environ | offline, check=True)
    leaves = [b"leaf %d" % number for number in range(40)]
    tree, steps = merkle.MemoryTree(map(merkle.leaf_hash, leaves)), []
    for size in range(1, tree.size + 1):
        checkpoint = note.Checkpoint(ORIGIN, size, merkle.root_hash(size, tree.read))
        steps.append(
            {
                "Note": note.sign_checkpoint(checkpoint, KEY),
                "Leaf": leaves[size - 1],
                "Inclusion": [merkle.inclusion_proof(index, size, tree.read) for index in range(size)],
                "Consistency": [merkle.consistency_proof(old, size, tree.read) for old in range(1, size + 1)],
            }
        )

    def check():
        log = json.dumps(steps, default=note.encode_base64)
        key = str(note.NoteKey(ORIGIN, KEY.public))
        return subprocess.run([checker, key], input=log, text=True, capture_output=True).stdout

    assert check() == "40 checkpoints, 1640 proofs\n"
    steps[30]["Consistency"][6][0] = bytes(32)
    assert check() == ""


@pytest.mark.corpus
def test_rekor_checkpoints():
    files = sorted((CORPUS / "public/merkle/rekor").glob("*.checkpoint"))
    assert len(files) == 4
    for file in files:
        signed = file.read_bytes()
        origin = signed.decode().partition("\n")[0]
        der = base64.b64decode("".join(file.with_suffix(".pub.pem").read_text().splitlines()[1:-1]))
        key = der[-32:] if len(der) == 44 else note.NoteKey(origin.split()[0], der, note.KeyType.ECDSA)
        checkpoint = note.verify_checkpoint(signed, origin, [key])
        assert (
            note.encode_base64(checkpoint.root)
            == json.loads(file.with_suffix(".inclusion.json").read_text())["root"]
        )
        with pytest.raises(VerificationError):
            note.verify_checkpoint(signed.replace(b"\n", b"\n1", 1), origin, [key])


@pytest.mark.corpus
def test_tessera_checkpoints_match_the_tree_that_we_build():
    folder = CORPUS / "public/merkle/tessera-testlog"
    key, tile = (
        note.NoteKey.parse((folder / "log.vkey").read_text()),
        (folder / "tile/0/000.p/15").read_bytes(),
    )
    tree = merkle.MemoryTree(tile[start : start + 32] for start in range(0, len(tile), 32))
    latest = note.verify_checkpoint((folder / "checkpoint").read_bytes(), key.name, [key])
    for size in range(16):
        checkpoint = note.verify_checkpoint((folder / f"checkpoint.{size}").read_bytes(), key.name, [key])
        assert checkpoint.root == merkle.root_hash(size, tree.read)
        note.verify_extension(checkpoint, latest, merkle.consistency_proof(size, 15, tree.read))
