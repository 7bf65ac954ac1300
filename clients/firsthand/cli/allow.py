"""`firsthand allow`."""

from pathlib import Path

import click

from firsthand.cli.approve import require_user
from firsthand.cli.output import one_line, say
from firsthand.run.openings.wishes import Group


@click.command("allow")
@click.argument("hosts", nargs=-1, metavar="HOST...")
@click.option("--run", "run_id", metavar="ID", help="Which run, if several are going on.")
def command(hosts: tuple[str, ...], run_id: str | None) -> None:
    """Open a host for a run that is going on, from another terminal.

    HOST is a name, NAME:PORT or *.DOMAIN. It stays open until that run ends, and the run's report says so.

    \b
    Examples:
      firsthand allow packages.example.org
      firsthand allow localhost:5432 --run 3f9a
    """
    from firsthand.home import Home
    from firsthand.run.hosts import AllowedHost
    from firsthand.run.openings.channel import choose_run

    if not hosts:
        raise click.UsageError("Name a host. To approve a project's settings, type: firsthand approve")
    for host in hosts:
        if host in tuple(Group):
            raise click.UsageError(
                f"Name the host that was refused. --allow {host} goes with `firsthand run`."
            )
        AllowedHost.parse(host)
    require_user()
    run = choose_run(Home.find(), run_id, Path.cwd())
    for host in hosts:
        run.allow(host)
        say(one_line(f"Opened {host} for run {run.id}."))
