"""`firsthand anchor`"""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from firsthand.cli.output import Exit, one_line, say, say_json
from firsthand.cli.repeating import every_option, repeat

if TYPE_CHECKING:
    from firsthand.auditing.anchoring import Outcome
    from firsthand_ledger.anchors.memory import Anchored
    from firsthand_ledger.anchors.target import Target


@click.command("anchor")
@click.option(
    "--folder",
    "folders",
    multiple=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="A folder, made if it is missing.",
)
@click.option("--git", "repositories", multiple=True, metavar="REPO", help="A git repository: path or URL.")
@click.option(
    "--cosigner",
    "cosigners",
    multiple=True,
    nargs=2,
    metavar="URL KEY",
    help="A C2SP tlog-witness, and its verifier key.",
)
@every_option
@click.option("--list", "list_targets", is_flag=True, help="Show the remembered targets.")
@click.option("--forget", metavar="TARGET", help="Stop using a target. What it holds stays there.")
@click.option("--print-key", is_flag=True, help="Print the log's verifier key, which a cosigner needs.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON line for each target.")
def command(
    folders: tuple[Path, ...],
    repositories: tuple[str, ...],
    cosigners: tuple[tuple[str, str], ...],
    every: float | None,
    list_targets: bool,
    forget: str | None,
    print_key: bool,
    as_json: bool,
) -> None:
    """Publish the log's checkpoint where the ledger's operator cannot rewrite it.

    Targets are remembered: with none named, all of them are used, and `firsthand verify` holds the
    ledger against them. Each option for a target may be repeated.

    \b
    Examples:
      firsthand anchor --folder /mnt/write-once/anchors
      firsthand anchor --git git@example.com:audit/anchors.git --every 300

    Exits 1, and publishes nothing, if the log contradicts an anchor; 2 if a target failed.
    """
    from firsthand.auditing.anchoring import Publisher
    from firsthand.sdk.ledger import connect

    named = _targets(folders, repositories, cosigners)
    if sum(map(bool, (named or every, list_targets, forget, print_key))) > 1:
        raise click.UsageError("--list, --forget and --print-key each stand alone.")
    with connect() as ledger:
        publisher = Publisher(ledger)
        if print_key:
            key = publisher.verifier_key()
            _print({"origin": key.name, "key": str(key)}, str(key), as_json)
        elif forget:
            name = publisher.memory.forget(forget)
            _print({"forgotten": name}, f"Forgot {name}", as_json)
        elif list_targets:
            _list(publisher.memory.all(), as_json)
        elif targets := named or [anchored.reopen() for anchored in publisher.memory.all()]:
            repeat(lambda: _report(publisher.publish(targets), as_json), every)
        else:
            raise click.UsageError("Name a target with --folder, --git or --cosigner.")


def _targets(
    folders: tuple[Path, ...], repositories: tuple[str, ...], cosigners: tuple[tuple[str, str], ...]
) -> "list[Target]":
    from firsthand_ledger.anchors.cosigner import Cosigner
    from firsthand_ledger.anchors.folder import Folder
    from firsthand_ledger.anchors.git import GitRepository
    from firsthand_proto.note import NoteKey

    return [
        *(Folder(folder.expanduser().resolve()) for folder in folders),
        *map(GitRepository, repositories),
        *(Cosigner(url, NoteKey.parse(key)) for url, key in cosigners),
    ]


def _list(remembered: "list[Anchored]", as_json: bool) -> None:
    from firsthand_ledger.anchors.target import size_of
    from firsthand_proto.text import format_time

    for anchored in remembered:
        size, time = size_of(anchored.checkpoint.encode()), format_time(anchored.time_us)
        fields = {"target": anchored.target, "size": size, "time": time}
        _print(fields, f"{anchored.target}: {size} leaves, at {time}", as_json)


def _report(outcomes: "list[Outcome]", as_json: bool) -> Exit:
    for outcome in outcomes:
        if outcome.reason:
            reason = outcome.reason.removeprefix(f"{outcome.target}: ")
            _print(asdict(outcome), f"Not anchored in {outcome.target}: {reason}", as_json, "red")
        else:
            _print(asdict(outcome), f"Anchored {outcome.size} leaves in {outcome.target}", as_json)
    statuses = {outcome.status for outcome in outcomes}
    if "conflict" in statuses:
        return Exit.FINDINGS
    return Exit.COULD_NOT_CHECK if "failed" in statuses else Exit.HOLDS


def _print(fields: dict[str, object], sentence: str, as_json: bool, colour: str | None = None) -> None:
    if as_json:
        say_json({"version": 1, **fields})
    else:
        say(one_line(sentence), colour=colour)
