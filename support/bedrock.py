"""Bedrock's event stream, and its check of a request's signature."""

import base64
import json
import re
import struct
import zlib

CONTENT_TYPE = "application/vnd.amazon.eventstream"
KEY_ID, SECRET = "AKIDEXAMPLE", "wJalr5XUtn7FEMI3K7MDENGbPxRfiCY"
REGION = "eu-west-1"
HOST = f"bedrock-runtime.{REGION}.amazonaws.com"


def message(headers, payload):
    """Header values are strings, or bytes that are already a type and a value."""
    encoded = b""
    for name, value in headers.items():
        typed = (
            value if isinstance(value, bytes) else struct.pack(">BH", 7, len(value.encode())) + value.encode()
        )
        encoded += bytes([len(name.encode())]) + name.encode() + typed
    prelude = struct.pack(">II", 16 + len(encoded) + len(payload), len(encoded))
    start = prelude + struct.pack(">I", zlib.crc32(prelude)) + encoded + payload
    return start + struct.pack(">I", zlib.crc32(start))


def event(kind, **fields):
    headers = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
    return message(headers, json.dumps(fields).encode())


def chunks(*documents):
    """As InvokeModelWithResponseStream wraps a model's own events."""
    return b"".join(
        event("chunk", bytes=base64.b64encode(json.dumps(each).encode()).decode()) for each in documents
    )


def signer():
    from botocore.auth import SigV4Auth
    from botocore.credentials import Credentials

    return SigV4Auth(Credentials(KEY_ID, SECRET), "bedrock", REGION)


def is_rightly_signed(seen):
    """By AWS's own library, from the bytes that arrived."""
    from botocore.awsrequest import AWSRequest

    claimed = re.search(r"SignedHeaders=([^,]+), ?Signature=(\w+)", seen.headers.get("authorization", ""))
    if not claimed:
        return False
    headers = {name: seen.headers.get(name, "") for name in claimed[1].split(";")}
    request = AWSRequest(seen.method, f"https://{seen.host}{seen.path}", headers, seen.body)
    request.context["timestamp"] = seen.headers["x-amz-date"]
    aws = signer()
    return aws.signature(aws.string_to_sign(request, aws.canonical_request(request)), request) == claimed[2]
