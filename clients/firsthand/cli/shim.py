"""What the shims of `firsthand enable` run. It is no command for users."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

import click

from firsthand.cli.approve import tell_unapproved
from firsthand.cli.output import complain, tell
from firsthand.home import Home
from firsthand.project import files, shims

_NOT_FOUND = 127


@click.command(
    "shim", hidden=True, add_help_option=False, context_settings={"allow_interspersed_args": False}
)
@click.argument("root", type=click.Path(path_type=Path))
@click.argument("name")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def command(root: Path, name: str, arguments: tuple[str, ...]) -> None:
    """Starts the harness NAME under the witnesses if this is an approved project, and else as it is."""
    home, real = Home(root), shims.real_program(name, os.environ)
    if real is None:
        complain(f"{name}: command not found")
        sys.exit(_NOT_FOUND)
    argv = [name, *arguments]
    if not shims.starts_an_agent(name, arguments) or _is_inside_a_run(home):
        _become(real, argv)
    found = files.find(home, Path.cwd(), os.environ)
    if found.approved is None:
        for path in found.unapproved[:1]:
            tell_unapproved(path)
            tell(f"{name} starts without witnesses")
        _become(real, argv)
    from firsthand.cli import run

    os.environ["FIRSTHAND_HOME"] = str(root)
    run.command.main(["--", *argv], prog_name="firsthand run", standalone_mode=False)


def _is_inside_a_run(home: Home) -> bool:
    """The variable alone would not do: a terminal multiplexer can keep it long after the run."""
    if not (run := os.environ.get("FIRSTHAND_RUN")):
        return False
    from firsthand.run.openings.channel import is_live

    return is_live(home, run)


def _become(program: str, argv: list[str]) -> NoReturn:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, which the program would inherit
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, argv)
