"""An approval binds a settings file's path, its content, and what its words stood for at that moment."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec

from firsthand.home import Home
from firsthand.project.files import approval_path, approvals_folder
from firsthand.project.settings import Settings, SettingsFile
from firsthand.run.openings.resolving import Resolved, resolve
from firsthand.run.openings.wishes import Group
from firsthand.sdk.choosing import named_server
from firsthand_ledger.files import write_private
from firsthand_proto.errors import FirsthandError
from firsthand_proto.payloads import from_json, to_json
from firsthand_reconciler.openings import Opener, Opening, Way


class LapsedError(FirsthandError):
    """The settings are no longer what the user approved."""


class _Approval(msgspec.Struct):
    path: str
    sha256: str
    opens: list[str]
    server: str | None


@dataclass(frozen=True)
class Project:
    """A settings file, and what it would open now."""

    file: SettingsFile
    settings: Settings
    resolved: Resolved

    @classmethod
    def of(cls, file: SettingsFile, home: Home, environ: Mapping[str, str]) -> Self:
        """Whether it is approved or not."""
        settings = file.settings()
        return cls(file, settings, resolve(settings.wishes, Opener.SETTINGS, file.path.parent, environ, home))

    @property
    def opens(self) -> list[str]:
        """The ssh agent is not among them, because each login has another."""
        return [_bound_name(each) for each in self.resolved.openings if each.group != Group.SSH_AGENT]

    def summary(self) -> Iterator[str]:
        """All that the user is asked to approve."""
        for group in dict.fromkeys(self.settings.allow):
            members = [_bound_name(each) for each in self.resolved.openings if each.group == group]
            yield f"opens for {group}: {', '.join(members) or 'nothing now'}"
        if named := [_bound_name(each) for each in self.resolved.openings if each.group is None]:
            yield f"opens: {', '.join(named)}"
        if not (named or self.settings.allow):
            yield "opens nothing"
        if self.settings.server:
            yield f"sends runs to the ledger at {self.settings.server}"
        if self.settings.labels:
            labels = [f"{name}={value}" for name, value in self.settings.labels.items()]
            yield f"labels runs {', '.join(labels)}"


def check_server(project: Project, home: Home, typed: str | None) -> None:
    """It contacts the server, so call it only on the user's word. `typed` is an address from the user."""
    if project.settings.server:
        from firsthand.project.servers import require_pinned  # loads gRPC

        named = [typed or "", named_server(), *_approved_servers(home)]
        require_pinned(project.settings.server, home, named)


def approve(project: Project, home: Home) -> None:
    """Call after `check_server`."""
    approval = _Approval(str(project.file.path), project.file.sha256, project.opens, project.settings.server)
    write_private(approval_path(home, project.file.path), to_json(msgspec.structs.asdict(approval)))


def revoke(path: Path, home: Home) -> None:
    """The file then has no effect."""
    approval_path(home, path).unlink(missing_ok=True)


def approved_project(path: Path, home: Home, environ: Mapping[str, str]) -> Project:
    """Raises LapsedError if it has changed or gone, or would now open more than it did."""
    if not os.path.lexists(path):
        raise LapsedError(f"{path} was approved, and is gone")
    file = SettingsFile.read(path)
    approval = _read(approval_path(home, path))
    if approval is None:
        raise LapsedError(f"the approval of {path} is damaged")
    if file.sha256 != approval.sha256:
        raise LapsedError(f"{path} has changed since you approved it")
    project = Project.of(file, home, environ)
    if more := [name for name in project.opens if name not in approval.opens]:
        raise LapsedError(f"{path} would now open {', '.join(more)}, which you have not approved")
    return project


def _read(file: Path) -> _Approval | None:
    with suppress(FirsthandError, ValueError):
        return msgspec.convert(from_json(file.read_bytes()), _Approval)
    return None


def _approved_servers(home: Home) -> list[str]:
    approvals = filter(None, map(_read, approvals_folder(home).glob("*.json")))
    return [approval.server for approval in approvals if approval.server]


def _bound_name(opening: Opening) -> str:
    """A socket counts by where its links lead."""
    return f"socket {os.path.realpath(opening.target)}" if opening.way is Way.SOCKET else str(opening)
