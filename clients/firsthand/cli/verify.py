"""`firsthand verify`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from firsthand.cli.output import Exit, one_line, progress, say, say_json
from firsthand.cli.references import to_run

if TYPE_CHECKING:
    from firsthand_proto.verify import Problem, Verification
    from firsthand_proto.verify.ledger import LedgerVerification

_MOST_SHOWN = {"problems": 100, "gaps": 20}
_OUTCOMES = {
    "verified": (Exit.HOLDS, "green", "Verified: {} is as its writers wrote it."),
    "tampered": (Exit.FINDINGS, "red", "Tampered: {} does not verify."),
    "incomplete": (Exit.INCOMPLETE, "yellow", "Incomplete: nothing is wrong with {}, but not all is proven."),
}
_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("ref", metavar="[BUNDLE|RUN]", required=False, callback=to_run)
@click.option(
    "--trust", type=_FILE, help="A trust file. Default: FIRSTHAND_TRUST, else this host's own keys."
)
@click.option("--ca", "roots", type=_FILE, multiple=True, help="A time-stamping root to trust as well.")
@click.option(
    "--anchor",
    "anchors",
    metavar="TARGET",
    multiple=True,
    help="An anchor folder, git repository, checkpoint file or bundle to hold the log against.",
)
@click.option("--strict", is_flag=True, help="For the whole ledger: exit 3 on open runs and unstamped time.")
@click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
def command(
    ref: str | None,
    trust: Path | None,
    roots: tuple[Path, ...],
    anchors: tuple[str, ...],
    strict: bool,
    as_json: bool,
) -> None:
    """Check a bundle offline, one run, or the whole ledger.

    This checks that the evidence is what its writers wrote. Whether the harness's record agrees with it
    is a question for `firsthand audit`. With a team's or a host's credentials, the whole ledger means
    the whole log and the runs that they may read.

    \b
    Examples:
      firsthand verify
      firsthand verify last
      firsthand verify run.zip --trust trust.json

    Exits 0 if it holds, 1 on tampering, 2 if it could not check, and 3 if something is unproven: an open
    run, a witness's gap, no time-stamp, no trusted keys, or a ledger that no receipt, anchor or monitor
    vouches for.
    """
    from firsthand.auditing.evidence.trust import TrustStore
    from firsthand.auditing.verifying import check

    if ref == "":
        raise click.UsageError("the argument is empty; leave it out to check the whole ledger")
    result = check(ref, TrustStore(trust, roots), anchors, strict, progress("Verifying runs"))
    code, colour, headline = _OUTCOMES[result.outcome]
    if as_json:
        say_json(result.to_json(), indent=2)
    else:
        _show(result, headline, colour)
    sys.exit(code)


def _show(result: "Verification | LedgerVerification", headline: str, colour: str) -> None:
    from firsthand_proto.verify import Verification

    if isinstance(result, Verification):
        subject = f"run {result.run}" if result.run else "the bundle"
        remarks = tuple(limit.message for limit in result.limits)
    else:
        subject, remarks = result.scope.subject, (*result.scope.sentences, *result.counts.sentences)
    say(one_line(headline.format(subject)), colour=colour, bold=True)
    _list("problems", result.problems)
    _list("gaps", result.gaps)
    if result.basis.ledger:
        say()
        for sentence in (*remarks, *result.basis.sentences):
            say(one_line(sentence))


def _list(title: str, problems: "Sequence[Problem]") -> None:
    if problems:
        say(f"\n{title.capitalize()}:", bold=True)
    for problem in problems[: _MOST_SHOWN[title]]:
        say(f"  {problem.kind}: {one_line(problem.message)}")
        if problem.where:
            say(f"    at {one_line(problem.where)}")
    if (more := len(problems) - _MOST_SHOWN[title]) > 0:
        say(f"  and {more:,} more, which --json lists")
