"""What this machine has anchored, and where."""

import json
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path

from firsthand_ledger.anchors.cosigner import Cosigner
from firsthand_ledger.anchors.folder import Folder
from firsthand_ledger.anchors.git import PREFIX, GitRepository
from firsthand_ledger.anchors.target import Log, Target, origin_hash
from firsthand_ledger.files import private_folder, write_private
from firsthand_proto.errors import FirsthandError, FormatError
from firsthand_proto.note import NoteKey
from firsthand_proto.text import decode_text, now_us

_VERSION = 1


@dataclass(frozen=True)
class Anchored:
    """A target, and the last checkpoint that it took."""

    target: str
    cosigner_key: str | None
    checkpoint: str
    time_us: int

    def reopen(self) -> Target:
        if self.cosigner_key:
            return Cosigner(self.target, NoteKey.parse(self.cosigner_key))
        if self.target.startswith(PREFIX):
            return GitRepository(self.target, may_create=False)
        return Folder(Path(self.target), may_create=False)


class Memory:
    def __init__(self, home: Path, origin: str) -> None:
        self._anchors = home / "anchors"
        self._folder = self._anchors / "targets" / origin_hash(origin)

    def all(self) -> list[Anchored]:
        return sorted(map(_read, self._folder.glob("*.json")), key=lambda anchored: anchored.target)

    def publish(self, target: Target, log: Log) -> bytes:
        """Publishes, unless the log contradicts anything that this machine has anchored, anywhere."""
        log.latest_extending({anchored.checkpoint.encode() for anchored in self.all()})
        note = target.publish(log)
        key = target.key if isinstance(target, Cosigner) else None
        if key:
            Folder(private_folder(self.cosignatures(key))).store(log.origin, note)
        anchored = Anchored(target.name, str(key) if key else None, note.decode(), now_us())
        fields = {"version": _VERSION, **asdict(anchored)}
        write_private(self._file(target.name), json.dumps(fields, indent=1).encode())
        return note

    def forget(self, name: str) -> str:
        for spelling in (
            name,
            name.rstrip("/"),
            f"{name}/",
            str(Path(name).resolve()),
            GitRepository(name).name,
        ):
            if self._file(spelling).exists():
                self._file(spelling).unlink()
                return spelling
        raise FirsthandError(f"{name} is not a remembered target; `firsthand anchor --list` shows them")

    def cosignatures(self, key: NoteKey) -> Path:
        """An anchor folder of what one cosigner has signed."""
        readable = "".join(letter if letter.isalnum() or letter in ".-" else "_" for letter in key.name[:60])
        return self._anchors / "cosigned" / f"{readable}-{key.id.hex()}"

    def _file(self, name: str) -> Path:
        return self._folder / f"{sha256(name.encode(errors='surrogateescape')).hexdigest()[:16]}.json"


def _read(file: Path) -> Anchored:
    try:
        fields = json.loads(decode_text(file.read_bytes()))
        if fields.pop("version") != _VERSION:
            raise FormatError(f"{file} is from a later Firsthand; upgrade to read it")
        return Anchored(**fields)
    except (ValueError, KeyError, TypeError, AttributeError):
        raise FormatError(
            f"{file} is damaged; remove it, and name its target to `firsthand anchor` again"
        ) from None
