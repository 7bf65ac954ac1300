"""The vectors are what docs/reference/formats.md describes, and what the product reads and writes.

The first half imports nothing of the product. Version 1 is released: if a test here fails, the code is
wrong, never the vector.
"""

import base64
import io
import json
import struct
import sys
from hashlib import sha256
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from firsthand_proto import envelope, events, leaves, merkle, note, statements
from firsthand_proto.bundle import frames, members
from firsthand_proto.keys import SigningKey
from support.tools import PROJECT

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

VECTORS = json.loads((Path(__file__).parent / "v1.json").read_text())
RECORDS = pytest.mark.parametrize("vector", VECTORS["records"], ids=lambda vector: vector["name"])
LOG = VECTORS["log"]
raw = bytes.fromhex


def domain(name):
    return b"firsthand/" + name.encode() + b"/v1\0"


def framed(*parts):
    return b"".join(struct.pack(">I", len(part)) + part for part in parts)


def documented_fields(name):
    """From the table of records: `name` type, `name` type, ..."""
    page = (PROJECT / "docs/reference/formats.md").read_text()
    (row,) = [line for line in page.splitlines() if line.startswith((f"| `{name}` | `", f"| *{name}* | `"))]
    return [field.strip().replace("`", "").split(" ", 1) for field in row.split("|")[2].split(",")]


def encode(shape, value):
    if shape.startswith("list of "):
        return framed(*(encode(shape.removeprefix("list of "), item) for item in value))
    match shape.strip("*"):
        case "text":
            return value.encode()
        case "bytes":
            return raw(value)
        case "int":
            return struct.pack(">q", value)
        case "flag":
            return b"\1" if value else b"\0"
        case "map":
            pairs = sorted((key.encode(), text.encode()) for key, text in value.items())
            return framed(*(part for pair in pairs for part in pair))
        case name:
            return framed(*(encode(kind, value[field]) for field, kind in documented_fields(name)))


def sign(signer, message):
    return Ed25519PrivateKey.from_private_bytes(raw(VECTORS["keys"][signer]["seed"])).sign(message)


def tree_hash(data):
    if len(data) == 1:
        return sha256(b"\0" + data[0]).digest()
    split = 1 << (len(data) - 1).bit_length() - 1
    return sha256(b"\1" + tree_hash(data[:split]) + tree_hash(data[split:])).digest()


class TestByTheDocument:
    @RECORDS
    def test_records(self, vector):
        body = domain(vector["name"]) + encode(vector["name"], vector["fields"])
        assert body.hex() == vector["encoded"]
        if signer := vector.get("signer"):
            key, signature = VECTORS["keys"][signer]["public"], sign(signer, body).hex()
            signed = encode("signed", {"body": body.hex(), "key": key, "signature": signature})
            assert (domain("signed") + signed).hex() == vector["signed"]

    def test_the_run_id(self):
        assert sha256(raw(VECTORS["records"][0]["encoded"])).hexdigest() == VECTORS["run"]

    def test_events_and_their_frames(self):
        prev = run = raw(VECTORS["run"])
        for event in VECTORS["events"]:
            salt, payload, kind = raw(event["salt"]), raw(event["payload"]), event["kind"].encode()
            commitment = sha256(domain("payload") + salt + payload).digest()
            place = (
                run
                + framed(event["writer"].encode())
                + prev
                + struct.pack(">qq", event["seq"], event["time_us"])
            )
            digest = sha256(domain("event") + place + commitment + kind).digest()
            signature = sign("model", domain("signed-head") + digest) if event["signature"] else b""
            stated = [raw(event[name]) for name in ("prev", "commitment", "hash", "signature")]
            assert [prev, commitment, digest, signature] == stated
            head = (
                struct.pack(">qqq", event["seq"], event["time_us"], event["received_us"])
                + prev
                + commitment
                + digest
            )
            lengths = bytes([len(kind), len(signature)])
            assert (
                raw(event["frame"])
                == head + salt + lengths + struct.pack(">I", len(payload)) + kind + signature + payload
            )
            assert raw(event["erased_frame"]) == head + bytes(16) + lengths + b"\xff" * 4 + kind + signature
            prev = digest

    @pytest.mark.parametrize(
        "vector", VECTORS["envelopes"], ids=["raw", "zstd", "from-base", "base-then-zstd"]
    )
    def test_envelopes(self, vector):
        body, header, encoded = raw(vector["body"]), raw(vector["header"]), raw(vector["encoded"])
        numbers = struct.pack(">BIQQ", vector["codec"], vector["depth"], vector["base"], len(body))
        start = b"FHE\1" + numbers + sha256(body).digest() + framed(header)
        assert encoded.startswith(start)
        data, base = encoded.removeprefix(start), raw(vector["base_body"])
        prefix = zstd.ZstdDict(base, is_raw=True).as_prefix if base else None
        kept, data = (base[: int.from_bytes(data[:8])], data[8:]) if vector["codec"] == 3 else (b"", data)
        assert kept + (zstd.decompress(data, prefix) if vector["codec"] else data) == body

    def test_the_log(self):
        data = [raw(leaf) for leaf in LOG["leaves"]]
        assert LOG["leaves"] == [
            record.get("signed", record["encoded"]) for record in VECTORS["records"][1:8]
        ]
        assert tree_hash(data).hex() == LOG["root"]
        for name, spans in {
            "inclusion": [(4, 5), (6, 7), (0, 4)],
            "consistency": [(2, 3), (3, 4), (0, 2), (4, 7)],
        }.items():
            assert LOG[name]["proof"] == [tree_hash(data[start:end]).hex() for start, end in spans]
        origin = LOG["origin"].encode()
        body = b"%s\n7\n%s\n" % (origin, base64.b64encode(tree_hash(data)))
        key_id = sha256(origin + b"\n\1" + raw(VECTORS["keys"]["log"]["public"])).digest()[:4]
        line = "— ".encode() + origin + b" " + base64.b64encode(key_id + sign("log", body))
        assert LOG["checkpoint"].encode() == body + b"\n" + line + b"\n"
        assert sha256(body).hexdigest() == LOG["stamped_digest"]


class TestByTheProduct:
    SHAPES = (
        *(statements.Manifest, statements.Enrolment, statements.Revocation, statements.Succession),
        *(statements.Closing, statements.Receipt, leaves.Opening, leaves.SealedHead, members.Contents),
    )

    @RECORDS
    def test_records(self, vector):
        (shape,) = [shape for shape in self.SHAPES if vector["name"] == shape.NAME]
        record = shape.decode(raw(vector["encoded"]))
        assert list(vars(record)) == list(vector["fields"])
        if signer := vector.get("signer"):
            key = SigningKey(raw(VECTORS["keys"][signer]["seed"]))
            assert statements.Signed.by(key, record).encode().hex() == vector["signed"]

    def test_events(self):
        hasher = events.ChainHasher(VECTORS["run"], "model")
        for vector in VECTORS["events"]:
            file = io.BytesIO(raw(vector["frame"]))
            (event,) = frames.decode_frames(VECTORS["run"], "model", file.read)
            assert frames.encode_frame(event).hex() == vector["frame"]
            commitment = events.commit(event.salt, event.payload)
            assert (
                hasher.hash(event.prev, event.seq, event.time_us, commitment, event.kind).hex()
                == vector["hash"]
            )

    def test_envelopes(self):
        for vector in VECTORS["envelopes"]:
            decoded = envelope.Envelope.decode(raw(vector["encoded"]))
            assert decoded.encode().hex() == vector["encoded"]
            assert decoded.unpack(envelope.Base(1, 0, raw(vector["base_body"]))).hex() == vector["body"]

    def test_the_log(self):
        tree = merkle.MemoryTree(merkle.leaf_hash(raw(leaf)) for leaf in LOG["leaves"])
        checkpoint = note.Checkpoint(LOG["origin"], 7, merkle.root_hash(7, tree.read))
        key = SigningKey(raw(VECTORS["keys"]["log"]["seed"]))
        assert note.sign_checkpoint(checkpoint, key).decode() == LOG["checkpoint"]
        assert checkpoint.digest().hex() == LOG["stamped_digest"]
