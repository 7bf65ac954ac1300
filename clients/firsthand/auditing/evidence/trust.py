"""Whose keys this host believes. Never those that only a database or a bundle names."""

import os
from collections.abc import Iterable
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

from firsthand.home import Home
from firsthand_ledger.files import KeyFolder, write_private
from firsthand_ledger.tsa import LocalAuthority
from firsthand_proto.errors import FirsthandError, FormatError
from firsthand_proto.payloads import from_json
from firsthand_proto.statements import KeyRole
from firsthand_proto.trust import MAX_TRUST_BYTES, Trust, roots_in

_IMPORTED = "trust"
_ROOTS = "trust/roots"


class TrustStore:
    """In order: the file given, FIRSTHAND_TRUST, a file imported here, and keys that were made here.

    Looking writes nothing, so a bundle can be checked without a home.
    """

    def __init__(self, path: Path | str | None = None, roots: Iterable[Path] = (), home: Home | None = None):
        chosen = path or os.environ.get("FIRSTHAND_TRUST")
        self._chosen = read_trust(Path(chosen).expanduser()) if chosen else None
        self._roots = [root for file in roots for root in read_roots(file)]
        self._home = home or Home.find()

    def find(self, claimed: Trust, embedded: bool = False) -> Trust | None:
        """`claimed` only says which ledger is meant. This home's `embedded` ledger has no say at all."""
        trust = self._chosen or (self._embedded() if embedded else self._default(claimed))
        return trust and self.with_roots(trust)

    def with_roots(self, trust: Trust) -> Trust:
        added = [root for file in _pem_files(self._home.root / _ROOTS) for root in read_roots(file)]
        return replace(
            trust, authority_roots=tuple(dict.fromkeys([*trust.authority_roots, *added, *self._roots]))
        )

    def _held(self, role: KeyRole) -> set[bytes]:
        """The keys of a shared ledger that were made on this host."""
        folder = self._home.root / "keys" / role
        keys = KeyFolder(folder).keys() if _pem_files(folder) else ()
        return {key.public for key in keys}

    def contradicts(self, claimed: Trust) -> bool:
        """Whether this host made a shared ledger's key, and `claimed` has another in its place."""
        pairs = ((KeyRole.LOG, claimed.log_key), (KeyRole.ENROLMENT, claimed.enrolment_key))
        return any((held := self._held(role)) and key not in held for role, key in pairs)

    def pin(self, trust: Trust, overwrite: bool) -> None:
        known = self._default(trust)
        if known and not overwrite and known.pins != trust.pins:
            raise FirsthandError(
                f"other keys are pinned for {trust.origin} already, in {known.source}. A rotation does not "
                "change a trust file, so ask the ledger's owner why; --replace imports this one anyway"
            )
        write_private(self._imported(trust.origin), trust.encode())

    def add_root(self, pem: str) -> Path:
        file = self._home.root / _ROOTS / f"{sha256(pem.encode()).hexdigest()[:16]}.pem"
        write_private(file, pem.encode())
        return file

    def _default(self, claimed: Trust) -> Trust | None:
        if os.path.isfile(imported := self._imported(claimed.origin)):
            return replace(read_trust(imported), source="the trust file imported on this host")
        if (own := self._embedded()) and own.origin == claimed.origin:
            return own
        if claimed.log_key in self._held(KeyRole.LOG) and claimed.enrolment_key in self._held(
            KeyRole.ENROLMENT
        ):
            keys = claimed.log_key, claimed.enrolment_key
            return Trust(claimed.origin, *keys, _local_root(self._home.root), True, "this host's own keys")
        return None

    def _imported(self, origin: str) -> Path:
        return self._home.root / _IMPORTED / f"{sha256(origin.encode()).hexdigest()[:16]}.json"

    def _embedded(self) -> Trust | None:
        file = self._home.embedded / "identity.json"
        if not os.path.isfile(file):
            return None
        try:
            identity = from_json(file.read_bytes())
            keys = bytes.fromhex(identity["log_key"]), bytes.fromhex(identity["enrolment_key"])
            roots = _local_root(self._home.embedded)
            return Trust(
                str(identity["origin"]), keys[0], keys[1], roots, True, "this host's embedded ledger"
            )
        except (FormatError, KeyError, TypeError, ValueError) as error:
            raise FormatError(f"{file} is damaged; restore it, or give a trust file with --trust") from error


def read_trust(path: Path) -> Trust:
    try:
        return Trust.parse(_read(path), f"the trust file {path.name}")
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from error


def read_roots(path: Path) -> list[str]:
    try:
        return roots_in(_read(path))
    except FormatError as error:
        raise FormatError(f"{path}: {error}") from error


def _read(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_TRUST_BYTES + 1)


def _local_root(state: Path) -> tuple[str, ...]:
    # Asking an authority that is not there for its root would make one.
    return (LocalAuthority(state / "tsa").root_pem.decode(),) if _pem_files(state / "tsa") else ()


def _pem_files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.pem")) if os.path.isdir(folder) else []
