"""`firsthand doctor`: what this machine supports."""

import sys

import click

from firsthand.cli.output import Exit, one_line, say, say_json

_FORMAT = 1


@click.command("doctor")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--strict", is_flag=True, help="Exit 3 if anything is missing.")
def command(as_json: bool, strict: bool) -> None:
    """Show what this machine supports, and how to get what it lacks.

    The witness and the sandbox are really tried. No ledger is started, and no host is contacted.

    \b
    Examples:
      firsthand doctor
      firsthand doctor --json --strict
    """
    from firsthand.run.sandbox.diagnosis import diagnose

    parts = diagnose()
    if as_json:
        say_json({"format": _FORMAT, "parts": {part.name: part.to_json() for part in parts}})
    for part in () if as_json else parts:
        verdict, colour = ("ok", None) if part.works else ("missing", "yellow")
        say(f"{verdict:<8} {part.name:<12} {one_line(part.detail)}", colour=colour)
        if part.advice:
            say(f"{'':<21} {part.advice}")
    sys.exit(Exit.INCOMPLETE if strict and not all(part.works for part in parts) else Exit.HOLDS)
