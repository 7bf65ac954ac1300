"""The watermark key, and the public settings that go with it."""

import hmac
import re
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from firsthand_proto.errors import FormatError
from firsthand_proto.text import decode_text
from firsthand_reconciler.watermark.profile import PROFILE, encode

DEFAULT_BITS = 6
MAX_BITS = 16
LAYERS = ("both", "owner", "integrity")

_LABEL = "firsthand-mark-key-1:"
_KEY_FILE = re.compile(_LABEL + "([0-9a-fA-F]{64})")
_DECLARATION = re.compile(PROFILE + r" layers=(\w+) bits=(\d{1,2}) owner=(\d{1,5}) key=([0-9a-f]{16})")


@dataclass(frozen=True)
class MarkKey:
    secret: bytes = field(repr=False)

    @classmethod
    def generate(cls) -> Self:
        return cls(secrets.token_bytes(32))

    @classmethod
    def load(cls, path: str | Path) -> Self:
        with open(path, "rb") as file:
            content = file.read(4096)
        try:
            match = _KEY_FILE.fullmatch(decode_text(content).strip())
        except FormatError:
            match = None
        if not match:
            raise FormatError(
                f"{path} is not a watermark key. Make one with `firsthand mark keygen -o FILE`."
            )
        return cls(bytes.fromhex(match[1]))

    def file_text(self) -> str:
        return f"{_LABEL}{self.secret.hex()}\n"

    @property
    def id(self) -> str:
        """A name for the key that is safe to publish."""
        return self.digest("key-id")[:8].hex()

    def digest(self, domain: str, *fields: bytes | str | int) -> bytes:
        return hmac.digest(self.secret, encode(PROFILE, domain, *fields), "sha256")


@dataclass(frozen=True)
class Settings:
    """What marker and verifier must agree on besides the key. Never inferred from a trajectory."""

    owner: int
    bits: int = DEFAULT_BITS
    layers: str = "both"

    def __post_init__(self) -> None:
        if not 1 <= self.bits <= MAX_BITS:
            raise FormatError(f"an owner has 1 to {MAX_BITS} bits, not {self.bits}")
        if not 0 <= self.owner < 1 << self.bits:
            raise FormatError(
                f"owner {self.owner} does not fit in {self.bits} bits. "
                f"Choose one from 0 to {(1 << self.bits) - 1}, or use more bits (at most {MAX_BITS})."
            )
        if self.layers not in LAYERS:
            raise FormatError(f"layers must be one of {', '.join(LAYERS)}, not {self.layers!r}")

    @property
    def has_owner(self) -> bool:
        return self.layers != "integrity"

    @property
    def has_seals(self) -> bool:
        return self.layers != "owner"


def declare(key: MarkKey, settings: Settings) -> str:
    """What a run's manifest says about its marking."""
    return f"{PROFILE} layers={settings.layers} bits={settings.bits} owner={settings.owner} key={key.id}"


def parse_declaration(marking: str) -> tuple[Settings, str]:
    """The settings and the key's id."""
    match = _DECLARATION.fullmatch(marking)
    if not match:
        raise FormatError(f"this run's marking ({marking[:80]!r}) is not {PROFILE}. Try a newer Firsthand.")
    return Settings(int(match[3]), int(match[2]), match[1]), match[4]
