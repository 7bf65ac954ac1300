"""`firsthand attest`."""

import os
from pathlib import Path

import click

from firsthand.cli.output import one_line, progress, say, tell


@click.command("attest", short_help="Sign what the ledger says about a range of commits, into git notes.")
@click.argument("named", metavar="BASE..HEAD")
@click.option("--push", is_flag=True, help="Also send the notes, merged with those that the remote has.")
@click.option("--remote", metavar="REMOTE", help="Push to this remote and not to origin.")
@click.option(
    "--rules",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Audit with this rules file. Whoever checks the statement must give the same file.",
)
def command(named: str, push: bool, remote: str | None, rules: Path | None) -> None:
    """Write a signed statement about the range to the git note of HEAD, in refs/notes/firsthand.

    It has the digests of the changed files, the runs that wrote their lines, the verdicts, and how
    commands ended on HEAD's files. It has no prompt, output or command line. `firsthand check --trust`
    reads it with no ledger. A bad verdict is signed like a good one, and does not change the exit code.

    \b
    Examples:
      firsthand attest main..HEAD
      firsthand attest origin/main..HEAD --push
    """
    from firsthand.auditing.auditor import Auditor
    from firsthand.auditing.rules import RulesFile
    from firsthand.review.attesting import attest
    from firsthand.review.notes import REF, GitNotes
    from firsthand.review.ranges import Range
    from firsthand.sdk.ledger import connect
    from firsthand_reconciler.facts import counted
    from firsthand_reconciler.secrets import Secrets

    span, mask = Range.named(named, Path.cwd()), Secrets(os.environ).mask
    notes = GitNotes(span.repository)
    if remote and not push:
        raise click.UsageError("--remote goes with --push.")
    remote = remote or notes.usual_remote()
    if push and not remote:
        raise click.UsageError("This repository has no remote called origin. Name one with --remote.")
    with connect() as ledger, progress("Attesting") as advance:
        review, said = attest(span, Auditor(ledger, rules=RulesFile.read(rules) if rules else None), advance)
    for remark in review.remarks:
        tell(one_line(mask(remark)))
    about = f"{counted(len(said.files), 'changed file')} and {counted(len(said.runs), 'run')}"
    say(f"{said.signer.name} signed a statement about {about}. It is on {span.head[:12]} in {REF}.")
    for run in review.runs:
        say(one_line(f"  {run.run[:12]}  {run.verdict}  {run.name}".rstrip()))
    if push and remote:
        notes.push(remote)
        say(one_line(mask(f"Pushed the notes to {remote}.")))
