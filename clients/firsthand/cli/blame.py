"""`firsthand blame`."""

import os
import re
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from firsthand.cli.options import secrets_option, trust_option
from firsthand.cli.output import Exit, one_line, progress, say, say_json, tell
from firsthand_proto.errors import FirsthandError

_RANGE = re.compile(r"\s*([0-9]{0,9})\s*(,\s*(?:(\+?)([0-9]{1,9}))?)?\s*")
_NAME_WIDTH = 20


def _range(context: click.Context, parameter: click.Parameter, given: Sequence[str]) -> list[slice]:
    ranges = []
    for text in given:
        found = _RANGE.fullmatch(text)
        if not found or not (found[1] or found[4]):
            raise click.BadParameter("write it like 10,20 or 10,+5")
        first = int(found[1] or 1)
        last = int(found[4]) + (first - 1 if found[3] else 0) if found[4] else None
        if first < 1 or (last is not None and last < first):
            raise click.BadParameter("lines count from 1, and the first must not come after the last")
        ranges.append(slice(first - 1, last))
    return ranges


@click.command("blame", short_help="Say which run wrote each line of a file.")
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option(
    "-L",
    "ranges",
    multiple=True,
    callback=_range,
    metavar="A,B",
    help="Show only lines A to B. A,+N shows N lines, and A alone shows the rest of the file.",
)
@click.option("--rev", metavar="REV", help="Read the file from this commit, and not from the disk.")
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each line of the file.")
@secrets_option
@trust_option
def command(
    file: Path, ranges: list[slice], rev: str | None, as_json: bool, with_secrets: bool, trust: Path | None
) -> None:
    """Show the run, the step and the verdict behind each line of a file.

    A line has a run only if a witness saw that run write it. Lines that a person wrote or changed have
    none. Exits 0 whatever the verdicts are, and 1 if the evidence of a run that changed the file was
    tampered with.

    \b
    Examples:
      firsthand blame calc.py
      firsthand blame calc.py -L 10,20 --rev main --json
      firsthand audit calc.py:2
    """
    from firsthand.auditing.auditor import Auditor
    from firsthand.git.blaming import Blamer
    from firsthand.git.files import has_lines, read_file
    from firsthand.git.masking import masked_lines, secrets_in
    from firsthand.git.places import Places
    from firsthand.git.repository import Repository
    from firsthand.git.runs import Runs
    from firsthand.sdk.ledger import connect

    repository = Repository.around(file)
    commit = repository.commit(rev) if repository and rev else None
    if rev is not None and commit is None:
        raise FirsthandError(f"{rev!r} names no commit" if repository else f"{file} is in no git repository")
    name = Places(repository).name(file)
    text = read_file(repository, name, commit)
    if not has_lines(text.data):
        raise FirsthandError(f"{file} is a binary file, so it has no lines")
    if any(each.start >= len(text.lines) for each in ranges):
        raise FirsthandError(f"{file} has only {len(text.lines)} lines")
    with connect() as ledger, progress("Reading runs") as advance:
        runs = Runs(Auditor(ledger, trust), advance)
        lines = Blamer(runs, repository).lines(name, commit)
    secrets = secrets_in((line.run for line in lines), os.environ, shown=with_secrets)
    texts = masked_lines([line.text for line in lines], secrets)
    wanted = {line.number for each in ranges or [slice(None)] for line in lines[each]}
    rows = [line.to_json() for line in lines if line.number in wanted]
    for row in rows:
        row |= secrets.mask_all({key: row[key] for key in ("name", "model", "tool")}) if row["run"] else {}
        row["text"] = texts[row["line"] - 1]
    if as_json:
        for row in rows:
            say_json(row)
    else:
        _print(rows)
    for remark in runs.remarks:
        tell(one_line(secrets.mask(remark)))
    sys.exit(Exit.FINDINGS if runs.tampered else Exit.HOLDS)


def _print(rows: Sequence[dict[str, Any]]) -> None:
    from firsthand.cli.printing import COLOURS, clipped

    labels = [_label(row) for row in rows]
    widths = [max(map(len, column)) for column in zip(*labels, strict=True)]
    digits = len(str(rows[-1]["line"])) if rows else 0
    for row, label in zip(rows, labels, strict=True):
        cells = [cell.ljust(width) for cell, width in zip(label, widths, strict=True) if width]
        say(f"{'  '.join(cells)}  {row['line']:>{digits}}) {row['text']}", colour=COLOURS.get(row["verdict"]))
    counts = Counter(row["run"] for row in rows)
    runs = {row["run"]: row for row in rows if row["run"]}
    say()
    for run, row in runs.items():
        about = (clipped(row[key], 60) for key in ("name", "harness", "model", "verdict") if row[key])
        say(f"{run[:12]}  {_lines(counts[run])}: {', '.join(about)}")
    say(f"{_lines(counts[None])} that no witnessed run wrote.")


def _label(row: dict[str, Any]) -> tuple[str, ...]:
    from firsthand.cli.printing import clipped

    if row["run"] is None:
        return "-", "", "", ""
    step = f"step {row['step']}" if row["step"] else ""
    return row["run"][:12], clipped(row["name"] or "", _NAME_WIDTH), step, row["verdict"]


def _lines(count: int) -> str:
    return f"{count} line{'' if count == 1 else 's'}"
