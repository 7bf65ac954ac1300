"""Profile `trajmark/1`: the public vocabulary that marker and verifier share.

Published trajectories depend on every table and byte layout in this package, the classification of
commands included. A change to any of them is a new profile.
"""

import unicodedata
from dataclasses import dataclass
from enum import StrEnum

PROFILE = "trajmark/1"


class Kind(StrEnum):
    EXPLORE = "explore"
    SEARCH = "search"
    LOCATE = "locate"
    GENERATE_FIX = "generate_fix"
    REFACTOR = "refactor"
    RUN_TESTS = "run_tests"
    REPRODUCE = "reproduce"
    TERMINAL = "terminal"
    OTHER = "other"


CRITICAL = frozenset({Kind.GENERATE_FIX, Kind.REFACTOR, Kind.RUN_TESTS, Kind.REPRODUCE})

_READS = {
    Kind.EXPLORE: ("dir", "meta", "tree", "files"),
    Kind.SEARCH: ("content", "name", "symbol", "import"),
    Kind.LOCATE: ("range", "whole", "head", "tail"),
}
Q6 = {family: subtypes[:2] for family, subtypes in _READS.items()}
Q12 = tuple(subtype for subtypes in _READS.values() for subtype in subtypes)
FAMILY = {subtype: family for family, subtypes in _READS.items() for subtype in subtypes}


@dataclass(frozen=True)
class Site:
    """Where a carrier can go: before `offset` in the action's text, reading the file `path`."""

    offset: int
    path: str


@dataclass(frozen=True)
class Canonical:
    """What the watermark sees of one action."""

    kind: Kind
    subtype: str = ""
    targets: tuple[str, ...] = ()
    carried: bool = False
    site: Site | None = None

    def token(self) -> bytes:
        """The protected content. `site` is left out, so that directories may be renamed."""
        return encode(self.kind, self.subtype, int(self.carried), *self.targets)


def acting(kind: Kind, paths: list[str]) -> Canonical:
    return Canonical(kind, targets=tuple(name for name in map(basename, paths) if name))


def reading(subtype: str, paths: list[str], site: Site | None = None) -> Canonical:
    family = FAMILY[subtype]
    if site and not _names_a_file(site.path):
        site = None
    return Canonical(family, subtype, acting(family, paths).targets, site=site)


def _names_a_file(path: str) -> bool:
    # A terminal would obey control characters, however they were quoted.
    special = path.startswith(("/dev/", "/proc/", "/sys/")) or path.endswith("/") or path == "-"
    return bool(basename(path)) and path.isprintable() and not special


def basename(path: str) -> str:
    name = path.rstrip("/").rpartition("/")[2]
    return "" if name in (".", "..") else unicodedata.normalize("NFC", name).lower()


def encode(*fields: bytes | str | int) -> bytes:
    """Each field as a type letter, a four-byte length and its bytes, so no two lists encode alike."""
    return b"".join(map(_field, fields))


def _field(value: bytes | str | int) -> bytes:
    if isinstance(value, int):
        letter, data = b"i", value.to_bytes(8, "big")
    elif isinstance(value, str):
        letter, data = b"s", value.encode("utf-8", "surrogatepass")
    else:
        letter, data = b"b", value
    return letter + len(data).to_bytes(4, "big") + data
