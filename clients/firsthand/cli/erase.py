"""`firsthand erase`."""

import sys
from typing import TYPE_CHECKING

import click

from firsthand.cli.output import Exit, complain, progress, say, say_json, tell
from firsthand.cli.references import to_run_for_good

if TYPE_CHECKING:
    from firsthand.auditing.evidence.erasing import Erased
    from firsthand.sdk.ledger import Ledger
    from firsthand.sdk.reading import RunInfo


@click.command()
@click.argument("run", callback=to_run_for_good)
@click.option("--reason", required=True, help="Why. This is kept for ever, so put no secret in it.")
@click.option(
    "--with-resumed/--only",
    default=None,
    help="Whether to erase the runs that resumed it too, which repeat its text. A terminal is asked.",
)
@click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
def command(run: str, reason: str, with_resumed: bool | None, as_json: bool) -> None:
    """Remove a run's payloads for good, and record who did it and why.

    Hashes, signatures and proofs stay, so the run still verifies. An audit of it says incomplete.

    Exits 0 once the text is gone from the ledger's disk and this host's spool. If something is in the way,
    such as an open query, it says what and exits 3; run it again, or leave it to the ledger's next start.

    \b
    Example:
      firsthand erase 3f9a61c2 --reason "a customer's address was in the prompt"
    """
    if not reason.strip():
        raise click.UsageError("give a reason: it is all that a later reader will have")

    from firsthand.auditing.evidence.erasing import check_closed, resumers_of
    from firsthand.auditing.evidence.loading import resolve
    from firsthand.sdk.ledger import connect

    with connect() as ledger:
        info = resolve(ledger, run)
        check_closed(info)
        with progress("Looking for runs that resumed it"):
            resumers = resumers_of(ledger, info)
        for resumer in resumers:
            tell(f"run {resumer.id[:12]} resumed run {info.id[:12]}, and repeats its text")
        wanted = resumers if resumers and _wants_erased(with_resumed, as_json) else []
        erased = [_erase(ledger, each, reason, as_json) for each in (info, *wanted) if each.closed]
    left = [resumer for resumer in resumers if resumer.id not in {each.record.run for each in erased}]
    if as_json:
        resumed_by = [resumer.id for resumer in resumers]
        also = [each.to_json() for each in erased[1:]]
        say_json({"format": 1, **erased[0].to_json(), "resumed_by": resumed_by, "also_erased": also})
    for resumer in left:
        _advise(resumer)
    tell("bundles, backups and the harness's own files are not erased; neither are the run's name and labels")
    if any(each.obstacle for each in erased) or (wanted and left):
        sys.exit(Exit.INCOMPLETE)


def _erase(ledger: "Ledger", info: "RunInfo", reason: str, as_json: bool) -> "Erased":
    from firsthand.auditing.evidence.erasing import erase

    with progress("Erasing"):
        erased = erase(ledger, info, reason)
    if erased.obstacle:
        complain(
            f"the erasure of run {info.id[:12]} is on record but not finished, and its text may still be on "
            f"the disk: {erased.obstacle}. Once that is put right, run this again; the ledger also tries at "
            "its next start."
        )
    elif not as_json:
        record = erased.record
        say(f"Erased the payloads of run {record.run}, on record as {record.writer} event {record.seq}.")
    return erased


def _wants_erased(with_resumed: bool | None, as_json: bool) -> bool:
    can_ask = sys.stdin.isatty() and sys.stderr.isatty() and not as_json
    if with_resumed is not None or not can_ask:
        return bool(with_resumed)
    return click.confirm("Erase those runs too?", err=True)


def _advise(resumer: "RunInfo") -> None:
    short, when = resumer.id[:12], "" if resumer.closed else " once it has ended"
    tell(f"run {short} still holds the text. Erase it too{when}: firsthand erase {short} --reason REASON")
