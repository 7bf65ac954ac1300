"""`firsthand read`: a harness's own record, as units."""

import os
from pathlib import Path

import click

from firsthand.cli.options import secrets_option
from firsthand.cli.output import one_line, say, say_json, tell

_WIDTH = 100


@click.command("read")
@click.argument("path", type=click.Path(path_type=Path))
@click.option("--harness", metavar="NAME", help="The record's format, if it should not be detected.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object for each unit, one a line.")
@click.option("--full", is_flag=True, help="Print each unit's whole text, not only its start.")
@secrets_option
def command(path: Path, harness: str | None, as_json: bool, full: bool, with_secrets: bool) -> None:
    """Show a harness's own record as units.

    PATH is a file or a folder. Nothing is checked: this is the harness's account, and `audit` tests it.
    A damaged line is reported on standard error, and the rest is still read. Secrets are masked.

    \b
    Examples:
      firsthand read run.traj.json
      firsthand read ~/.codex/sessions/2026/03/14 --json
    """
    from firsthand_reconciler.harnesses.reading import read_path
    from firsthand_reconciler.secrets import Secrets

    record = read_path(path, harness)
    units, damaged = Secrets(os.environ, shown=with_secrets).mask_all((record.units, record.damage))
    for unit in units:
        if as_json:
            say_json({"writer": "harness", "harness": record.harness, **unit.to_json()})
            continue
        ended = "" if unit.exit_code is None else f"exit {unit.exit_code}"
        where = unit.place.entry if record.is_one_file and unit.place.entry else str(unit.place)
        label = " ".join(filter(None, (unit.kind.value, unit.tool, ended)))
        text = one_line(unit.text if full or len(unit.text) <= _WIDTH else unit.text[:_WIDTH] + "…")
        say(f"{one_line(where):<14} {one_line(label):<24} {text}")
    for damage in damaged:
        tell(one_line(f"{damage.place}: {damage.message}"))
    if not record.units:
        tell(f"this {record.harness} record holds no message")
