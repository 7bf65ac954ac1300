"""Puts a run's options together from what was typed and from the project's settings."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from firsthand.home import Home
from firsthand.project.files import Found
from firsthand.run.openings.resolving import resolve
from firsthand.run.openings.wishes import Wishes
from firsthand.run.options import Options
from firsthand_reconciler.openings import Opener, ProjectFile

if TYPE_CHECKING:
    from firsthand.project.approvals import Project


def completed(
    typed: Options,
    wishes: Wishes,
    found: Found,
    project: "Project | None",
    home: Home,
    environ: Mapping[str, str],
) -> Options:
    """Openings add up, and a typed label wins."""
    opened = resolve(wishes, Opener.OPTION, Path.cwd(), environ, home)
    # Also those without approval, so that what the user approves later is not the agent's work.
    files = [path for path in (found.approved, *found.unapproved) if path]
    options = replace(typed, opened=opened, guarded=[p for p in files if p.is_file() and not p.is_symlink()])
    if project is None:
        return options
    return replace(
        options,
        opened=project.resolved + opened,
        labels={**project.settings.labels, **typed.labels},
        project_file=ProjectFile(str(project.file.path), project.file.sha256),
    )
