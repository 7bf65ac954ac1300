"""`firsthand init`."""

import os
from pathlib import Path

import click

from firsthand.cli.approve import print_summary, require_user
from firsthand.cli.opening_options import label_option, opening_options
from firsthand.cli.output import one_line, say
from firsthand.run.openings.wishes import Wishes


@click.command("init")
@opening_options
@label_option
@click.option("--server", metavar="HOST:PORT", help="A shared ledger whose trust file you have imported.")
def command(wishes: Wishes, labels: dict[str, str], server: str | None) -> None:
    """Write this project's settings, in a commented .firsthand.toml.

    Every run in this folder or below it then has them. The file is approved as it is written. After
    changing it, type `firsthand approve`.

    \b
    Examples:
      firsthand init
      firsthand init --allow packages --allow git --publish 3000 --label team=api
    """
    from firsthand.home import Home
    from firsthand.project.approvals import Project, approve, check_server
    from firsthand.project.files import FILE_NAME
    from firsthand.project.settings import Settings, SettingsFile

    require_user()
    home, path = Home.find(), Path.cwd() / FILE_NAME
    if os.path.lexists(path):
        raise click.UsageError(f"{path} exists already. Read or edit it, and then type: firsthand approve")
    text = Settings.of(wishes, server, labels).commented()
    project = Project.of(SettingsFile(path, os.fsencode(text)), home, os.environ)
    check_server(project, home, server)
    with path.open("xb") as file:
        file.write(project.file.content)
    approve(project, home)
    say(one_line(f"Wrote and approved {path}, which"))
    print_summary(project, err=False)
    say("After changing it, type: firsthand approve")
