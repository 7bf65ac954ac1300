"""`firsthand approve`, and asking again when an approval has lapsed."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from firsthand.cli.output import one_line, say, tell
from firsthand_proto.errors import FirsthandError

if TYPE_CHECKING:
    from firsthand.home import Home
    from firsthand.project.approvals import Project


@click.command("approve")
@click.argument("path", required=False, type=click.Path(path_type=Path))
@click.option("--yes", "-y", is_flag=True, help="Do not ask, also on a terminal.")
@click.option("--revoke", is_flag=True, help="Withdraw the approval.")
@click.option(
    "--server",
    metavar="HOST:PORT",
    help="Your shared ledger's address, if the file names one that is new here.",
)
def command(path: Path | None, yes: bool, revoke: bool, server: str | None) -> None:
    """Let a project's .firsthand.toml take effect, as it is now.

    It shows what the file opens. PATH is the file or its folder; by default the nearest one is meant.

    \b
    Examples:
      firsthand approve
      firsthand approve --revoke
    """
    from firsthand.home import Home
    from firsthand.project import approvals, files

    require_user()
    home = Home.find()
    chosen = files.named(path) if path else files.nearest(home, Path.cwd(), os.environ, approved=revoke)
    if revoke:
        approvals.revoke(chosen, home)
        say(one_line(f"{chosen} has no effect any more."))
    else:
        _approve(chosen, home, asks=_can_ask() and not yes, server=server)
        say(one_line(f"Approved {chosen}."))


def require_user() -> None:
    """In a sandbox the change could not be saved. Without one, this at least stops an agent that means well."""
    if os.environ.get("FIRSTHAND_RUN"):
        raise FirsthandError(
            "this cannot be done from inside a run (FIRSTHAND_RUN is set). The user can type it in another terminal."
        )


def print_summary(project: "Project", *, err: bool) -> None:
    """What the settings do."""
    for line in project.summary():
        say(one_line(f"  {line}"), err=err)


def project_in_force(path: Path, home: "Home") -> "Project":
    """Stops and asks if the approval has lapsed."""
    from firsthand.project.approvals import LapsedError, approved_project

    try:
        return approved_project(path, home, os.environ)
    except LapsedError as error:
        if not path.exists():
            raise LapsedError(f"{error}. Restore it, or type: firsthand approve --revoke") from error
        if not _can_ask():
            raise LapsedError(f"{error}. Look at it, and then type: firsthand approve") from error
        tell(one_line(f"{error}."))
        return _approve(path, home, asks=True)


def tell_unapproved(path: Path) -> None:
    """For a file that came with a clone, or from an agent."""
    tell(
        one_line(f"{path} is not approved, so it has no effect. Look at it, and then type: firsthand approve")
    )


def _approve(path: Path, home: "Home", *, asks: bool, server: str | None = None) -> "Project":
    from firsthand.project.approvals import Project, approve, check_server
    from firsthand.project.settings import SettingsFile

    project = Project.of(SettingsFile.read(path), home, os.environ)
    say(one_line(str(path)), err=asks)
    print_summary(project, err=asks)
    if asks and not click.confirm("Approve this?", err=True):
        raise FirsthandError("it was not approved, and nothing was started")
    check_server(project, home, server)
    approve(project, home)
    return project


def _can_ask() -> bool:
    return os.isatty(0) and sys.stderr.isatty()
