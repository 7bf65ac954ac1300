"""`firsthand show`."""

import os
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import click

from firsthand.cli.options import secrets_option, trust_option
from firsthand.cli.output import complain, one_line, say, say_json, tell
from firsthand.cli.references import to_run
from firsthand_proto.errors import FirsthandError

if TYPE_CHECKING:
    from firsthand.auditing.evidence import Loaded
    from firsthand_reconciler.report.listing import Entry, Selection
    from firsthand_reconciler.secrets import Secrets

_COLUMNS = ("time", "writer", "seq", "kind", "tool", "text")
_COLOURS = {"model": "yellow", "environment": "green", "auditor": "magenta"}
_WIDTH = 160


@click.command("show", short_help="Show what the witnesses saw of a run.")
@click.argument("reference", metavar="[RUN|BUNDLE]", default="last", callback=to_run)
@click.option("--writer", multiple=True, metavar="NAME", help="Only this writer, by name or standing.")
@click.option("--kind", multiple=True, metavar="KIND", help="Only this kind, such as tool_input or exec.")
@click.option("--text", "--grep", metavar="TEXT", help="Only units that hold this text, in any case.")
@click.option("--follow", "-f", is_flag=True, help="Go on printing until the run closes.")
@click.option("--full", is_flag=True, help="Print each text whole, not its first line's worth.")
@click.option("--events", is_flag=True, help="List the ledger's events instead of the units in them.")
@click.option("--event", metavar="WRITER:SEQ", help="Print one event in full, as a finding names it.")
@click.option("--json", "--jsonl", "as_json", is_flag=True, help="Print a line of JSON for each unit.")
@click.option("--tsv", is_flag=True, help="Print tab-separated rows, safe to open in a spreadsheet.")
@secrets_option
@trust_option
def command(
    reference: str,
    writer: tuple[str, ...],
    kind: tuple[str, ...],
    text: str | None,
    follow: bool,
    full: bool,
    events: bool,
    event: str | None,
    as_json: bool,
    tsv: bool,
    with_secrets: bool,
    trust: Path | None,
) -> None:
    """List a run's witnessed units, each once, in the order in which they were seen.

    The ledger's copy of the harness's own record is left out unless you name --writer harness.
    Secrets are masked.

    \b
    Examples:
      firsthand show last --kind tool_input
      firsthand show last --writer environment --text pytest
      firsthand show last --follow --json
      firsthand show run.zip --event model:12
    """
    from firsthand_reconciler.report.listing import Selection

    if as_json and tsv:
        raise click.UsageError("Choose one of --json and --tsv.")
    if event:
        _print_event(_load(reference, trust), event, as_json, with_secrets)
        return
    selection = Selection.of(writer, kind, text)
    if follow:
        entries = _follow(reference, events, selection, with_secrets)
    else:
        entries = _listed(_load(reference, trust), events, selection, with_secrets)
    _print_entries(entries, as_json, tsv, full)


def _load(reference: str, trust: Path | None) -> "Loaded":
    from firsthand.auditing.evidence import load

    loaded = load(reference, trust)
    if loaded.verification.problems:
        problem = one_line(loaded.verification.problems[0].message)
        complain(f"this evidence was tampered with; `firsthand audit` says how. {problem}")
    if loaded.verification.erasure:
        tell(one_line(loaded.verification.erasure.sentence))
    return loaded


def _listed(loaded: "Loaded", events: bool, selection: "Selection", with_secrets: bool) -> Iterator["Entry"]:
    from firsthand_reconciler.report import listing
    from firsthand_reconciler.secrets.runs import secrets_of

    evidence = loaded.evidence
    if events:
        entries = listing.event_entries(evidence.manifest, listing.in_time_order(evidence))
    else:
        entries = chain(listing.unit_entries(evidence), listing.record_entries(evidence, selection.writers))
    return _chosen(entries, selection, secrets_of(evidence, os.environ, shown=with_secrets))


def _follow(reference: str, events: bool, selection: "Selection", with_secrets: bool) -> Iterator["Entry"]:
    from firsthand.auditing.evidence import is_bundle
    from firsthand.sdk.ledger import connect
    from firsthand_reconciler.report import listing
    from firsthand_reconciler.secrets.runs import learning, secrets_of

    if is_bundle(reference):
        raise click.UsageError("A bundle does not grow. Leave out --follow.")
    with connect() as ledger:
        run = ledger.resolve(reference)
        read = listing.event_entries if events else listing.live_entries
        secrets = secrets_of(ledger.evidence(run.id), os.environ, shown=with_secrets)
        yield from _chosen(read(run.manifest, learning(ledger.follow(run.id), secrets)), selection, secrets)


def _chosen(entries: Iterable["Entry"], selection: "Selection", secrets: "Secrets") -> Iterator["Entry"]:
    """--text finds a secret by its value and by its mask."""
    for entry in entries:
        masked = secrets.mask_all(entry)
        if selection.admits(entry) or selection.admits(masked):
            yield masked


def _print_entries(entries: Iterable["Entry"], as_json: bool, tsv: bool, full: bool) -> None:
    from firsthand.cli.printing import clipped
    from firsthand_reconciler.report.tsv import tsv_row

    if tsv:
        say(tsv_row(_COLUMNS))
    fields = None
    for entry in entries:
        fields = entry.to_json()
        if as_json:
            say_json(fields)
        elif tsv:
            say(tsv_row(map(fields.get, _COLUMNS)))
        else:
            head = (
                f"{fields['time'][11:19]}  {f'{entry.writer} #{entry.seq}':<16} {clipped(entry.kind, 40):<14}"
            )
            text = (
                f"{fields['tool']} {entry.text}"
                if entry.kind == "tool_input" and "tool" in fields
                else entry.text
            )
            say(head if full else f"{head} {clipped(text, _WIDTH)}", colour=_COLOURS.get(entry.standing))
            for line in text.split("\n") if full else ():
                say(f"    {line}")
    if fields is None:
        tell("nothing to show. Without filters, --events lists all that the ledger holds of the run.")


def _print_event(loaded: "Loaded", name: str, as_json: bool, with_secrets: bool) -> None:
    from firsthand_reconciler.report.event import event_in_full
    from firsthand_reconciler.secrets.runs import secrets_of

    named = re.fullmatch(r"\s*([^\s:#]+)[\s:#]+(\d{1,18})\s*", name)
    if not named:
        raise click.BadParameter("write it like model:12", param_hint="--event")
    secrets = secrets_of(loaded.evidence, os.environ, shown=with_secrets)
    fields = event_in_full(loaded.evidence, named[1], int(named[2]), secrets)
    if fields is None:
        raise FirsthandError(f"the run has no event {name}. `firsthand show --events` lists those it has.")
    if as_json:
        say_json(fields)
        return
    for key, value in fields.items():
        if key not in ("text", "base64", "format"):
            say(one_line(f"{key}: {value}"))
    say()
    for line in fields["text"].split("\n"):
        say(f"    {line}")
