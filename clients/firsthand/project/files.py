"""Finds the settings files and approvals that bear on a folder. Every command asks, so this stays light."""

import json
import os
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from firsthand.home import Home
from firsthand_proto.errors import FirsthandError

FILE_NAME = ".firsthand.toml"


class Found(NamedTuple):
    """The paths of settings files, the nearest first."""

    approved: Path | None  # it may have changed or gone since
    unapproved: list[Path]  # those nearer than that


def approvals_folder(home: Home) -> Path:
    """It need not exist."""
    return home.root / "approvals"


def approval_path(home: Home, settings: Path) -> Path:
    """Where the approval of the settings at this path is kept."""
    return approvals_folder(home) / f"{sha256(os.fsencode(settings)).hexdigest()}.json"


def find(home: Home, cwd: Path, environ: Mapping[str, str]) -> Found:
    """A file that nobody approved hides nothing above it, and a link leads nobody out of a project."""
    typed = Path(environ.get("PWD") or cwd)
    is_same_place = typed.is_absolute() and os.path.realpath(typed) == str(cwd)
    folders = [cwd, *cwd.parents]
    if is_same_place:
        folders += [Path(os.path.realpath(folder)) for folder in typed.parents]
    unapproved: list[Path] = []
    for path in dict.fromkeys(folder / FILE_NAME for folder in folders):
        if os.path.exists(approval_path(home, path)):
            return Found(path, unapproved)
        if os.path.lexists(path):
            unapproved.append(path)
    return Found(None, unapproved)


def nearest(home: Home, cwd: Path, environ: Mapping[str, str], *, approved: bool) -> Path:
    """The file that the user means here. With `approved`, only one that has an approval."""
    found = find(home, cwd, environ)
    path = found.approved if approved else next(iter(found.unapproved), found.approved)
    if path is None:
        kind = f"approved {FILE_NAME}" if approved else FILE_NAME
        raise FirsthandError(f"there is no {kind} in this folder or above it. `firsthand init` writes one.")
    return path


def named(path: Path) -> Path:
    """The settings file for a path that names it or its folder."""
    if path.name != FILE_NAME and not path.is_dir():
        raise FirsthandError(f"{path} is neither a folder nor a {FILE_NAME}")
    return Path(os.path.realpath(path.parent if path.name == FILE_NAME else path), FILE_NAME)


def approved_server(home: Home, cwd: Path, environ: Mapping[str, str]) -> str | None:
    """Where the runs of the project here went, whatever has become of its file since."""
    path = find(home, cwd, environ).approved
    try:
        return json.loads(approval_path(home, path).read_bytes())["server"] if path else None
    except (ValueError, KeyError, TypeError) as error:
        raise FirsthandError(f"the approval of {path} is damaged. Type: firsthand approve") from error
