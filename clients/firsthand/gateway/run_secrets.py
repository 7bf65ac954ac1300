"""The secret in a run's URL.

Agents repeat that URL in spans and in error messages. The secret has a shape of its own, so it is taken out of
both a request and a report in the same way, and the two still agree. The model never sees it.
"""

import re
import secrets
from hashlib import sha256

_PREFIX = b"fhrun_"
_DIGITS = 48
_SECRET = re.compile(_PREFIX + b"[0-9a-f]{%d}" % _DIGITS)
# Of the same length, so that a protobuf message that holds it stays readable.
_WITHHELD = _PREFIX + b"withheld".ljust(_DIGITS, b"_")


def new_secret() -> str:
    """192 random bits."""
    return _PREFIX.decode() + secrets.token_hex(_DIGITS // 2)


def digest(secret: str) -> bytes:
    """What a run is looked up by, so that the time of a look-up says nothing about its secret."""
    return sha256(secret.encode(errors="replace")).digest()


def scrubbed(data: bytes) -> bytes:
    """Without the secret of any run."""
    return _SECRET.sub(_WITHHELD, data) if _PREFIX in data else data


def scrubbed_text(text: str) -> str:
    """`scrubbed`, for text."""
    return scrubbed(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")
