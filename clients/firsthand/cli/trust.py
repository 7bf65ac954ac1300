"""`firsthand trust`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from firsthand.cli.output import one_line, say, tell
from firsthand_proto.errors import FirsthandError

if TYPE_CHECKING:
    from firsthand_proto.trust import Trust

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.group()
def command() -> None:
    """Share and pin the keys that evidence is checked against.

    \b
    Examples:
      firsthand trust export -o trust.json
      firsthand trust import trust.json
      firsthand trust add-root authority.pem
    """


@command.command()
@click.option("-o", "--output", type=_FILE, help="Default: standard output.")
@click.option("--ca", "roots", type=_FILE, multiple=True, help="A time-stamping root to include.")
@click.option("--from-ledger", is_flag=True, help="Take the ledger's word for keys that this host lacks.")
def export(output: Path | None, roots: tuple[Path, ...], from_ledger: bool) -> None:
    """Write the trust file of this host's ledger. It holds no secret."""
    from firsthand.auditing.evidence.exporting import exportable_trust
    from firsthand.auditing.evidence.trust import TrustStore
    from firsthand.cli.files import check_outputs
    from firsthand.sdk.ledger import connect

    if str(output) == "-":
        output = None
    check_outputs({"-o": output}, roots)
    if (
        output
        and Path(os.environ.get("FIRSTHAND_TRUST", "")).resolve() == output.resolve()
        and not output.exists()
    ):
        del os.environ["FIRSTHAND_TRUST"]  # it names the file that is about to be made
    store = TrustStore(roots=roots)
    with connect() as ledger:
        trust = exportable_trust(ledger, store, from_ledger)
    if trust.source is None and store.contradicts(trust):
        raise FirsthandError(
            f"this host holds a shared ledger's keys, and {trust.origin} names others in their place. "
            "If you do mean another ledger, export its keys with another FIRSTHAND_HOME."
        )
    if trust.source is None:
        tell("these keys are the ledger's own word; confirm them with its owner before you rely on them")
    if output is None:
        say(trust.encode().decode().rstrip())
        return
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_bytes(trust.encode())
    _describe(f"Wrote {output}", trust)


@command.command("import")
@click.argument("file", type=_FILE)
@click.option("--replace", is_flag=True, help="Replace other keys that are pinned for the same ledger.")
def import_(file: Path, replace: bool) -> None:
    """Pin a ledger's keys on this host, so that --trust can be left out."""
    from firsthand.auditing.evidence.trust import TrustStore, read_trust

    trust = read_trust(file)
    TrustStore().pin(trust, replace)
    _describe("Pinned the keys", trust)


@command.command("add-root")
@click.argument("file", type=_FILE)
def add_root(file: Path) -> None:
    """Trust a time-stamping authority's root (PEM or DER) on this host, for every ledger."""
    from firsthand.auditing.evidence.trust import TrustStore, read_roots

    store = TrustStore()
    for root in read_roots(file):
        say(one_line(f"Added {store.add_root(root)}; remove that file to undo it."))


def _describe(done: str, trust: "Trust") -> None:
    say(one_line(f"{done} for ledger {trust.origin}."))
    say(f"  log key:             {trust.log_key.hex()}")
    say(f"  enrolment key:       {trust.enrolment_key.hex()}")
    say(f"  time-stamping roots: {len(trust.authority_roots)}")
