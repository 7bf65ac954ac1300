"""What a `.firsthand.toml` holds. Its keys are named as the options of `firsthand run` are."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Annotated, Self

import msgspec

from firsthand.run.openings.wishes import Group, Wishes
from firsthand_proto.errors import FormatError
from firsthand_reconciler.description.table import Table, read_table

MAX_BYTES = 64 << 10

_Port = Annotated[int, msgspec.Meta(ge=1, le=65535)]
_Text = Annotated[str, msgspec.Meta(pattern=r"\A[^\x00]+\Z")]

_HEADING = """\
# Settings for `firsthand run` in this folder and below it. They take effect once you have typed
# `firsthand approve`, and each change needs that again. Options on the command line add to them.
"""
_EXPLAINED = (
    (
        "allow",
        "Package registries and your mirrors, this repository's remotes, and your ssh agent.",
        list(Group),
    ),
    ("allow-host", "Other hosts: HOST, HOST:PORT or *.DOMAIN.", ["docs.example.org"]),
    ("allow-port", "Ports on this machine that the agent may reach, such as a database's.", [5432]),
    ("allow-socket", "Unix sockets that the agent may reach.", ["/run/postgresql/.s.PGSQL.5432"]),
    ("publish", "Ports of the agent's own servers that you want to open.", [3000]),
    ("server", "A shared ledger whose trust file you have imported.", "ledger.example.org:7455"),
    ("labels", "Labels to find the runs by. They cannot be erased.", {"team": "api"}),
)


class Settings(Table, frozen=True, rename="kebab"):
    """Nothing here can switch a witness or the sandbox off."""

    allow: tuple[Group, ...] = ()
    allow_host: tuple[_Text, ...] = ()
    allow_port: tuple[_Port, ...] = ()
    allow_socket: tuple[_Text, ...] = ()
    publish: tuple[_Port, ...] = ()
    server: _Text | None = None
    labels: dict[_Text, str] = {}  # noqa: RUF012 (msgspec copies it)

    @classmethod
    def of(cls, wishes: Wishes, server: str | None, labels: Mapping[str, str]) -> Self:
        """From the options of `firsthand init`."""
        return cls(
            wishes.groups, wishes.hosts, wishes.ports, wishes.sockets, wishes.published, server, {**labels}
        )

    @property
    def wishes(self) -> Wishes:
        """What it asks to have opened."""
        return Wishes(self.allow, self.allow_host, self.allow_port, self.allow_socket, self.publish)

    def commented(self) -> str:
        """As a file. What is not set stands there as an example."""
        values, lines = msgspec.to_builtins(self), [_HEADING]
        for key, explanation, example in _EXPLAINED:
            setting = f"{key} = {_toml(values[key])}" if values[key] else f"# {key} = {_toml(example)}"
            lines += [f"# {explanation}", setting, ""]
        return "\n".join(lines)


@dataclass(frozen=True)
class SettingsFile:
    """Read once, so that what is shown, approved and used is the same."""

    path: Path
    content: bytes

    @classmethod
    def read(cls, path: Path) -> Self:
        """A link is refused: the sandbox could not keep it from being replaced."""
        if not os.path.lexists(path):
            raise FormatError(f"{path} does not exist. `firsthand init` writes one")
        if path.is_symlink() or not path.is_file():
            raise FormatError(f"{path} must be a plain file, not a link or a folder")
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise FormatError(f"{path} is larger than {MAX_BYTES >> 10} KiB, the limit for settings")
        return cls(path, content)

    @property
    def sha256(self) -> str:
        """Of its bytes."""
        return sha256(self.content).hexdigest()

    def settings(self) -> Settings:
        """An unknown key is an error."""
        return read_table(self.content, Settings, str(self.path))


def _toml(value: object) -> str:
    """JSON's strings and lists are TOML too, but for DEL and for the escapes of surrogate pairs."""
    if isinstance(value, dict):  # inline, or a line that is added at the file's end would become a label
        return "{ " + ", ".join(f"{_toml(name)} = {_toml(each)}" for name, each in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
