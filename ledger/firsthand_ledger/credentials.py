"""What a writer holds: a token for the server, and a key for its signatures."""

import hmac
import json
import secrets
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Self

from firsthand_ledger.files import write_private
from firsthand_proto.errors import FirsthandError, FormatError
from firsthand_proto.events import Standing
from firsthand_proto.keys import SigningKey
from firsthand_proto.statements import Member
from firsthand_proto.text import decode_text

_TOKEN_PREFIX = "fh1."
_MAX_FILE_BYTES = 64 << 10


def new_token(name: str) -> str:
    return f"{_TOKEN_PREFIX}{name}.{secrets.token_hex(32)}"


def writer_of(token: str) -> str:
    return token.removeprefix(_TOKEN_PREFIX).rpartition(".")[0]


def token_digest(token: str) -> bytes:
    """What the database keeps. The login's password cannot be derived from it."""
    return sha256(b"firsthand/token/v1\0" + token.encode()).digest()


def login_password(token: str) -> str:
    return hmac.new(token.encode(), b"firsthand/login/v1", sha256).hexdigest()


def login_name(origin: str, writer: str) -> str:
    """Roles are shared by a whole cluster and cut at 63 bytes, so the digest tells them apart."""
    return f"fh_{writer[:40]}_{sha256(f'{origin} {writer}'.encode()).hexdigest()[:16]}"


@dataclass(frozen=True)
class Credential:
    ledger: str
    name: str
    standing: Standing
    token: str = field(repr=False)
    key: SigningKey | None = field(repr=False)
    team: str | None = None

    @property
    def member(self) -> Member:
        return Member(self.name, self.standing, self.key.public if self.key else b"")

    def save_in(self, folder: Path) -> None:
        document = {
            "version": 1,
            "ledger": self.ledger,
            "name": self.name,
            "standing": self.standing,
            "token": self.token,
            "key": self.key.to_pem().decode() if self.key else None,
            "team": self.team,
        }
        write_private(folder / f"{self.name}.json", json.dumps(document, indent=2).encode() + b"\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        with path.open("rb") as file:
            data = file.read(_MAX_FILE_BYTES)
        try:
            document = json.loads(decode_text(data))
            if document["version"] != 1:
                raise FormatError("its version is not 1")
            key = SigningKey.from_pem(document["key"].encode()) if document["key"] else None
            ledger, name, token = (document[part].strip() for part in ("ledger", "name", "token"))
            return cls(ledger, name, Standing(document["standing"]), token, key, document.get("team"))
        except KeyError as error:
            raise FormatError(f"{path} is not a writer's credential: it lacks {error}") from error
        except (ValueError, TypeError, AttributeError, RecursionError, FormatError) as error:
            raise FormatError(f"{path} is not a writer's credential: {error}") from error


def saved_credentials(place: Path) -> dict[Path, Credential]:
    """From a folder of credentials, or from one file."""
    files = [place] if place.is_file() else sorted(place.glob("*.json"))
    saved = {file: Credential.load(file) for file in files}
    # Trying them in turn would hand one ledger's tokens to another's server.
    if len({credential.ledger for credential in saved.values()}) > 1:
        raise FirsthandError(
            f"{place} holds credentials for several ledgers. "
            "Keep a folder for each, and name one in FIRSTHAND_CREDENTIALS."
        )
    return saved
