"""The integrity layer's state, which marker and verifier advance alike, and the text of its seals.

A seal says its digest twice: modulo 12 by the subtype of its read, and by 64 bits in a comment that also
gives its role and ordinal. The subtype alone would let one change in twelve through.
"""

import hashlib
import re
from dataclasses import dataclass
from enum import StrEnum

from firsthand_reconciler.watermark.key import MarkKey
from firsthand_reconciler.watermark.profile import PROFILE, Q12, Canonical, encode

# A file of the project could be gone, huge or secret. These targets always exist and disclose nothing.
_READS = {
    "dir": "ls -d .",
    "meta": "wc -c /dev/null",
    "tree": "find . -prune -type d",
    "files": "find . -prune -type f",
    "content": "grep -n TODO /dev/null || true",
    "name": "find . -prune -name README",
    "symbol": "grep -n 'def ' /dev/null || true",
    "import": "grep -n '^import' /dev/null || true",
    "range": "sed -n 1,40p /dev/null",
    "whole": "cat /dev/null",
    "head": "head -n 40 /dev/null",
    "tail": "tail -n 40 /dev/null",
}
_SUBTYPES = {command: subtype for subtype, command in _READS.items()}
_SEAL = re.compile(rf"(.{{1,40}}) # {PROFILE} (ordinary|group|terminal) ([1-9][0-9]{{0,8}}) ([0-9a-f]{{16}})")
_GENESIS = "genesis"
_ESCAPE = " #"


class Role(StrEnum):
    ORDINARY = "ordinary"
    GROUP = "group"
    TERMINAL = "terminal"


@dataclass(frozen=True)
class Seal:
    role: Role
    ordinal: int
    subtype: str
    tag: str

    @property
    def command(self) -> str:
        return f"{_READS[self.subtype]} # {PROFILE} {self.role} {self.ordinal} {self.tag}"


def parse_seal(text: str) -> Seal | None:
    match = _SEAL.fullmatch(text.strip())
    if not match or match[1] not in _SUBTYPES:
        return None
    return Seal(Role(match[2]), int(match[3]), _SUBTYPES[match[1]], match[4])


def escape_imitation(text: str) -> str:
    """Lengthens the comment of a command of the agent's own that would be taken for a seal."""
    return text + _ESCAPE if _imitates(text) else text


def unescape_imitation(text: str) -> str:
    return text.removesuffix(_ESCAPE) if _imitates(text) else text


def _imitates(text: str) -> bool:
    return parse_seal(text.rstrip("# \t\r\n")) is not None


class SealChain:
    """Each seal builds on the seals that are present, so that one change disturbs only its surroundings."""

    def __init__(self, key: MarkKey) -> None:
        self._key = key
        self._segment = hashlib.sha256()
        self._seals = hashlib.sha256()
        self._ordinal = 0
        self._previous = _GENESIS
        self._pair = (b"", b"")

    def add(self, action: Canonical) -> None:
        self._segment.update(encode(action.token()))

    def expected(self, role: Role) -> Seal:
        ordinal, digest = self._digest(role)
        return Seal(role, ordinal, Q12[int.from_bytes(digest, "big") % len(Q12)], digest[:8].hex())

    def consume(self, seal: Seal) -> None:
        observed = f"{seal.subtype} {seal.tag}"
        self._seals.update(encode(seal.role, seal.ordinal, observed))
        if seal.role is Role.ORDINARY:
            self._pair = (self._pair[1], encode(self._digest(Role.ORDINARY)[1], observed))
            self._ordinal, self._previous, self._segment = seal.ordinal, observed, hashlib.sha256()

    def _digest(self, role: Role) -> tuple[int, bytes]:
        if role is Role.GROUP:
            return self._ordinal // 2, self._key.digest(role, self._ordinal // 2, *self._pair)
        history = [self._seals.digest()] if role is Role.TERMINAL else []
        ordinal = self._ordinal + 1
        return ordinal, self._key.digest(role, ordinal, self._previous, *history, self._segment.digest())


def completes_pair(seal: Seal) -> bool:
    return seal.role is Role.ORDINARY and seal.ordinal % 2 == 0
