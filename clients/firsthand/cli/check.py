"""`firsthand check`."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from firsthand.cli.options import EXITS
from firsthand.cli.output import one_line, progress, say, say_json

if TYPE_CHECKING:
    from firsthand.auditing.rules import RulesFile
    from firsthand.review.ranges import Range
    from firsthand_reconciler.review.review import Review

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command("check", short_help="Say which runs wrote a range of commits, and whether its tests passed.")
@click.argument("named", metavar="BASE..HEAD")
@click.option("--tests", metavar="COMMAND", help="Require that this command passed on exactly HEAD's files.")
@click.option("--require-witnessed", is_flag=True, help="Exit 3 if a new line was written by no run.")
@click.option(
    "--trust",
    type=_FILE,
    metavar="FILE",
    help="Ask no ledger, and believe the statements in git notes that lead back to this trust file's keys.",
)
@click.option(
    "--rules",
    type=_FILE,
    metavar="FILE",
    help="Audit with this rules file. With --trust, accept verdicts that rest on it.",
)
@click.option(
    "--remote", metavar="REMOTE", help="With --trust, fetch the notes from this remote and not from origin."
)
@click.option("--no-fetch", is_flag=True, help="With --trust, read only the notes that are here already.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.option("--markdown", is_flag=True, help="Print the result as Markdown, for a pull request.")
def command(
    named: str,
    tests: str | None,
    require_witnessed: bool,
    trust: Path | None,
    rules: Path | None,
    remote: str | None,
    no_fetch: bool,
    as_json: bool,
    markdown: bool,
) -> None:
    """Say which runs wrote the lines that HEAD adds to BASE, with their verdicts.

    The exit code is the worst verdict's. With --tests it is 1 if the command last failed on HEAD's
    files, and 3 if it was never witnessed there. With --trust it is 3 unless statements from
    `firsthand attest` cover every changed file.

    \b
    Examples:
      firsthand check main..HEAD
      firsthand check main..HEAD --tests "pytest -q" --require-witnessed
      firsthand check origin/main..HEAD --trust trust.json --markdown
    """
    from firsthand.auditing.rules import RulesFile
    from firsthand.review.ranges import Range
    from firsthand_reconciler.secrets import Secrets

    if as_json and markdown:
        raise click.UsageError("Give --json or --markdown, not both.")
    if (remote or no_fetch) and not trust:
        raise click.UsageError("--remote and --no-fetch go with --trust.")
    span, rules_file = Range.named(named, Path.cwd()), RulesFile.read(rules) if rules else None
    if trust:
        remarks = () if no_fetch else _fetch(span, remote)
        review = _from_notes(span, tests, trust, rules_file)
        review = replace(review, remarks=(*remarks, *review.remarks))
    else:
        review = _from_ledger(span, tests, rules_file)
    review = replace(review, requires_witnessed=require_witnessed)
    _print(review.masked(Secrets(os.environ).mask), as_json, markdown)
    sys.exit(EXITS[review.verdict])


def _from_ledger(span: "Range", tests: str | None, rules: "RulesFile | None") -> "Review":
    from firsthand.auditing.auditor import Auditor
    from firsthand.review.witnessed import Witnessed
    from firsthand.sdk.choosing import NoLedgerError
    from firsthand.sdk.ledger import connect

    try:
        with connect() as ledger, progress("Checking") as advance:
            return Witnessed(span, Auditor(ledger, rules=rules), advance).review(tests)
    except NoLedgerError as error:
        raise NoLedgerError(f"{error}\nTo check from git notes with no ledger, give --trust FILE.") from error


def _fetch(span: "Range", remote: str | None) -> tuple[str, ...]:
    """A remark if it fails. The statements that are here are as good as ever."""
    from firsthand.git.repository import GitError
    from firsthand.review.notes import GitNotes

    notes = GitNotes(span.repository)
    try:
        if remote := remote or notes.usual_remote():
            notes.fetch(remote)
    except GitError as error:
        return (f"The notes could not be fetched from {remote}, so newer ones may be missing. {error}",)
    return ()


def _from_notes(span: "Range", tests: str | None, trust: Path, rules: "RulesFile | None") -> "Review":
    from firsthand.auditing.evidence.trust import read_trust
    from firsthand.review.attested import Attested

    return Attested(span, read_trust(trust), rules.rules.sha256 if rules else None).review(tests)


def _print(review: "Review", as_json: bool, markdown: bool) -> None:
    from firsthand_reconciler.report.terminal import COLOURS
    from firsthand_reconciler.review.showing import as_markdown, as_text

    if as_json:
        say_json(review.to_json(), indent=2)
    elif markdown:
        say("\n".join(as_markdown(review)))
    else:
        first, *rest = map(one_line, as_text(review))
        say(first, colour=COLOURS[review.verdict], bold=True)
        for line in rest:
            say(line)
