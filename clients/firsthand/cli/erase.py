"""`firsthand erase`."""

import click

from firsthand.cli.output import say, say_json, tell


@click.command()
@click.argument("run")
@click.option("--reason", required=True, help="Why. This is kept for ever, so put no secret in it.")
@click.option("--json", "as_json", is_flag=True, help="Print only JSON.")
def command(run: str, reason: str, as_json: bool) -> None:
    """Remove a run's payloads for good, and record who did it and why.

    Hashes, signatures and proofs stay, so the run still verifies. An audit of it says incomplete.

    \b
    Example:
      firsthand erase 3f9a61c2 --reason "a customer's address was in the prompt"
    """
    if not reason.strip():
        raise click.UsageError("give a reason: it is all that a later reader will have")

    from firsthand.audit.evidence.erasing import erase
    from firsthand.sdk.ledger import connect

    with connect() as ledger:
        erased = erase(ledger, run, reason)
    if as_json:
        say_json({"format": 1, "run": erased.run, "writer": erased.writer, "seq": erased.seq})
    else:
        say(f"Erased the payloads of run {erased.run}, on record as {erased.writer} event {erased.seq}.")
    tell("bundles, backups and the harness's own files are not erased; neither are the run's name and labels")
