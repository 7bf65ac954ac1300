"""An approval binds a settings file's path, its content, and what its words stood for at that moment."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec

from firsthand.home import Home
from firsthand.project.files import approval_path
from firsthand.project.settings import Settings, SettingsFile
from firsthand.run.openings.resolving import Resolved, resolve
from firsthand.run.openings.wishes import Group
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
            yield "labels runs " + ", ".join(
                f"{name}={value}" for name, value in self.settings.labels.items()
            )


def check_server(project: Project, home: Home) -> None:
    """It contacts the server, so call it only on the user's word."""
    if project.settings.server:
        from firsthand.project.servers import require_pinned  # loads gRPC

        require_pinned(project.settings.server, home)


def approve(project: Project, home: Home) -> None:
    """Call after `check_server`."""
    approval = _Approval(str(project.file.path), project.file.sha256, project.opens, project.settings.server)
    write_private(approval_path(home, project.file.path), to_json(msgspec.structs.asdict(approval)))


def revoke(path: Path, home: Home) -> None:
    """The file then has no effect."""
    approval_path(home, path).unlink(missing_ok=True)


def approved_project(path: Path, home: Home, environ: Mapping[str, str]) -> Project:
    """Raises LapsedError if it has changed or gone, or would now open more than it did."""
    project = Project.of(_approved_file(path, home), home, environ)
    approved = _approval(path, home).opens
    if more := [name for name in project.opens if name not in approved]:
        raise LapsedError(f"{path} would now open {', '.join(more)}, which you have not approved")
    return project


def _approved_file(path: Path, home: Home) -> SettingsFile:
    if not os.path.lexists(path):
        raise LapsedError(f"{path} was approved, and is gone")
    file = SettingsFile.read(path)
    if file.sha256 != _approval(path, home).sha256:
        raise LapsedError(f"{path} has changed since you approved it")
    return file


def _approval(path: Path, home: Home) -> _Approval:
    try:
        return msgspec.convert(from_json(approval_path(home, path).read_bytes()), _Approval)
    except (FirsthandError, ValueError) as error:
        raise LapsedError(f"the approval of {path} is damaged") from error


def _bound_name(opening: Opening) -> str:
    """A socket counts by where its links lead."""
    return f"socket {os.path.realpath(opening.target)}" if opening.way is Way.SOCKET else str(opening)
