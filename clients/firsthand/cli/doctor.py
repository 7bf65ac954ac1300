"""`firsthand doctor`: what this machine supports."""

import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from firsthand.cli.output import Exit, one_line, say, say_json
from firsthand.home import Home
from firsthand_proto.errors import FirsthandError

if TYPE_CHECKING:
    from firsthand.run.sandbox.diagnosis import Part

_FORMAT = 1


@click.command("doctor")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("--strict", is_flag=True, help="Exit 3 if anything is missing.")
def command(as_json: bool, strict: bool) -> None:
    """Show what this machine supports, and how to get what it lacks.

    The witness, the sandbox and the ledger or its server are really tried. No ledger is made.

    \b
    Examples:
      firsthand doctor
      firsthand doctor --json --strict
    """
    from firsthand.run.sandbox.diagnosis import diagnose

    parts = [*diagnose(), *_storage()]
    if as_json:
        say_json({"format": _FORMAT, "parts": {part.name: part.to_json() for part in parts}})
    for part in () if as_json else parts:
        verdict, colour = ("ok", None) if part.works else ("missing", "yellow")
        say(f"{verdict:<8} {part.name:<12} {one_line(part.detail)}", colour=colour)
        for line in (part.advice or "").splitlines():
            say(f"{'':<21} {line}")
    sys.exit(Exit.INCOMPLETE if strict and not all(part.works for part in parts) else Exit.HOLDS)


def _storage() -> "list[Part]":
    from firsthand.run.sandbox.diagnosis import Part
    from firsthand.sdk.receipts import strays
    from firsthand.sdk.trying import try_database, try_ledger
    from firsthand.sdk.waiting import waiting_runs

    home = Home.find()
    parts = [_tried("ledger", lambda: try_ledger(home))]
    if database := os.environ.get("FIRSTHAND_DATABASE"):
        parts.append(_tried("database", lambda: try_database(database)))
    if parts[0].works and (left := strays(home)):
        parts.append(Part("receipts", False, " ".join(stray.sentence for stray in left)))
    if waiting := [run.folder for spool in home.root.glob("spool/*/") for run in waiting_runs(spool)]:
        detail = f"runs that have not reached their ledger: {len(waiting):,}"
        parts.append(Part("spool", False, detail, one_line(f"The first is kept in {waiting[0]}")))
    return parts


def _tried(name: str, attempt: Callable[[], str]) -> "Part":
    from firsthand.run.sandbox.diagnosis import Part

    try:
        return Part(name, True, attempt())
    except (FirsthandError, OSError) as error:
        return Part(name, False, "it cannot be used", one_line(f"Cause: {error}"))
